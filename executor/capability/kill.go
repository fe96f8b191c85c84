package capability

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/events"
	"sermo/executor/proc"
	"sermo/executor/sandbox"
)

// victim is the one process that process_kill may signal.
type victim struct {
	events.Process
	Boot string `json:"boot"`
	Exe  string `json:"exe"`
	User string `json:"user"`
}

func (v *victim) String() string { return fmt.Sprintf("pid %d, %q, user %q", v.PID, v.Exe, v.User) }

func aimAtProcess(k *call) error {
	pid := k.number("pid")
	info, err := proc.Stat(pid)
	if err != nil {
		return fmt.Errorf("cannot find pid %d: %w", pid, err)
	}
	if was := k.approved; was != nil && (was.Process == nil || was.Process.Process != info.Process || was.Process.Boot != events.BootID()) {
		return stale("pid %d is another process now", pid)
	}
	k.target.Process = &victim{Process: info.Process, Boot: events.BootID()}
	if reason := neverSignalled(info); reason != "" {
		k.bar(reason)
		return nil
	}
	h, err := proc.Open(info.Process, nil) // before the checks, and a thread's id is refused here
	if err != nil {
		return fmt.Errorf("cannot find pid %d: %w", pid, err)
	}
	defer h.Close()
	exe, err := k.resolve("exe")
	if err != nil {
		return err
	}
	user, err := userName(k.Resolved["user"])
	if err != nil {
		return err
	}
	k.Resolved["user"], k.target.Process.Exe, k.target.Process.User = user, exe, user

	owners := slices.DeleteFunc(slices.Clone(k.services()), func(s Service) bool { return !s.owns(info.Process) })
	matches := func(m proc.Matcher) bool {
		isMain := slices.ContainsFunc(owners, func(s Service) bool { return s.Main == info.Process })
		return m.Matches(pid) || isMain && m.MatchesMain(pid)
	}
	if !matches(proc.NewMatcher([]config.Exe{config.Exe(exe)}, []config.User{config.User(user)})) || h.Exited() {
		is := proc.Describe(info.Process)
		return fmt.Errorf("cannot signal pid %d: it runs %q as uid %d, not %q as %s\nprocess_list shows each process's exe and user", pid, is.Exe, is.UID, exe, user)
	}
	k.guardProcess(pid, exe)
	for _, s := range owners {
		k.touches(s)
		switch only := s.Stop.KillOnlyIf; {
		case k.Resolved["signal"] != "KILL":
		case !s.Stop.ForceKill || only == nil:
			return fmt.Errorf("cannot send SIGKILL to pid %d: it belongs to %s, whose force_kill is off", pid, s.Name)
		case !matches(proc.NewMatcher(only.ExeAny, only.Users)):
			return fmt.Errorf("cannot send SIGKILL to pid %d: it belongs to %s, and does not match its kill_only_if", pid, s.Name)
		}
	}
	return nil
}

func (s Service) owns(p events.Process) bool {
	return s.Main == p || s.Members != nil && slices.ContainsFunc(s.Members(), func(member proc.Info) bool { return member.Process == p })
}

func previewKill(k *call) error {
	k.Preview.Summary = fmt.Sprintf("send SIG%s to %s", k.Resolved["signal"], k.target.Process)
	if len(k.Services) > 0 {
		k.Preview.Summary += ", of the service " + strings.Join(k.Services, " and ")
	}
	return nil
}

func withSignals(k *call) (report, error) { return k.inChild(sandbox.Policy{Signals: true}) }

// kill signals the process whose program and user the daemon has just checked. It
// knows it by pid and start ticks, read again once the pidfd is open.
func kill(k *call) (report, error) {
	v, name := k.approved.Process, "SIG"+k.Resolved["signal"]
	h, err := proc.Open(v.Process, nil)
	if err != nil {
		return report{}, fmt.Errorf("cannot signal pid %d: %w", v.PID, err)
	}
	defer h.Close()
	if err := h.Signal(unix.SignalNum(name)); err != nil {
		return report{}, err
	}
	ctx, cancel := context.WithTimeout(k.ctx, time.Duration(k.number("wait_seconds"))*time.Second)
	defer cancel()
	gone := h.Wait(ctx)
	done := report{fmt.Sprintf("sent %s to %s", name, v), marshal(struct {
		PID    int    `json:"pid"`
		Signal string `json:"signal"`
		Exited bool   `json:"exited"`
	}{v.PID, name, gone})}
	if !gone {
		return done, errors.New(done.Summary + ", but it still runs")
	}
	done.Summary += ", and it exited"
	return done, nil
}
