package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"sermo/config"
	"sermo/events"
	"sermo/executor/proc"
)

// script is the back end for a program that detaches and writes a pidfile.
type script struct{ direct }

func (c script) observe(ctx context.Context) (Status, error) {
	if err := c.identify(); err != nil {
		return Status{}, err
	}
	return c.direct.observe(ctx)
}

// identify looks for the main process. The pidfile only says where to look: the
// process has to match the identity.
func (s *Service) identify() error {
	matcher := proc.MatcherFor(s.spec.Identity)
	known := s.main.running()
	named, err := proc.Stat(readPidfile(s.spec.Pidfile))
	if err == nil && (known == nil || known.Process != named.Process) && matcher.Matches(named.PID) && s.couldBeOurs(named, known) {
		if err := s.main.adopt(named.Process, s.family); !errors.Is(err, proc.ErrGone) {
			return err
		}
	}
	if s.main.running() != nil {
		return nil
	}
	return s.checkNoStray(matcher)
}

// couldBeOurs rules out a look-alike that has come by a stale pidfile's pid: one
// that is another service's, or started after the file was written. While a main
// process is known, only a successor from its own family can take its place.
func (s *Service) couldBeOurs(named proc.Info, known *proc.Handle) bool {
	members, _ := s.main.members(s.family)
	if slices.ContainsFunc(members, func(m proc.Info) bool { return m.Process == named.Process }) {
		return known == nil || named.Parent != known.PID && named.StartTicks >= known.StartTicks
	}
	return known == nil && !s.host.belongsToAnother(named, s) && olderThan(named.Process, s.spec.Pidfile)
}

// olderThan reports whether p had started when the file was last written.
func olderThan(p events.Process, file config.Path) bool {
	info, err := os.Stat(string(file))
	now := events.Now()
	const slack = 100 * proc.Tick
	return err == nil && now.Time.Sub(info.ModTime()) <= proc.Age(p, now)+slack
}

// checkNoStray refuses to call the service stopped while a process that matches
// its identity runs unaccounted for. Starting it could make a duplicate, and
// taking that process for it could stop a stranger.
func (s *Service) checkNoStray(matcher proc.Matcher) error {
	table, err := proc.Table()
	if err != nil {
		return err
	}
	members, err := s.leftovers(context.Background(), nil)
	for _, info := range table {
		if matcher.MatchesMain(info.PID) && !slices.Contains(members, info.Process) && !s.host.belongsToAnother(info, s) && proc.Alive(info.Process) {
			return fmt.Errorf("pid %d matches its identity, but %s does not name it; if that is the service, write its pid there, and otherwise end it", info.PID, s.spec.Pidfile)
		}
	}
	return err
}

// belongsToAnother reports whether a process is accounted for by something other
// than s: a family of sermo's, or the main process of another service.
func (h *Host) belongsToAnother(info proc.Info, s *Service) bool {
	if mark := proc.Mark(info.Process); mark != "" {
		return mark != s.family.Mark
	}
	if cgroup := proc.CgroupOf(info.PID); h.family.Cgroup.Contains(cgroup) {
		return !s.family.Cgroup.Contains(cgroup)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range h.trackers {
		if main := t.running(); t != s.main && main != nil && (main.PID == info.PID || main.PID == info.Parent) {
			return true
		}
	}
	return false
}

// readPidfile returns the number on the file's first line, or 0.
func readPidfile(path config.Path) int {
	f, err := os.OpenFile(string(path), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return 0
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(f, 64))
	line, _, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF")), "\n")
	pid, _ := strconv.Atoi(strings.TrimSpace(line))
	return pid
}

func (c script) start(ctx context.Context) error {
	printed := c.Printed()
	if err := c.control(ctx, c.spec.Script.Start); err != nil {
		return err
	}
	c.Waiting(fmt.Sprintf("%s to name a process of %s", c.spec.Pidfile, c.spec.Identity.Exe))
	err := until(ctx, func() bool {
		members, _ := c.members(ctx) // first, so that one that has just started is not missed
		return c.identify() == nil && (c.main.running() != nil || len(members) == 0)
	})
	if _, missing := os.Stat(string(c.spec.Pidfile)); missing != nil && c.main.running() == nil {
		return Explained(fmt.Sprintf("%s succeeded, but wrote no pidfile: %s", c.spec.Script.Start[0], missing), printed())
	}
	if err != nil || c.main.running() == nil {
		return Explained(fmt.Sprintf("%s succeeded, but %s names no process of %s run by %s",
			c.spec.Script.Start[0], c.spec.Pidfile, c.spec.Identity.Exe, c.spec.Identity.User), printed())
	}
	return nil
}

func (c script) stop(ctx context.Context) error {
	if c.spec.Script.Stop == nil {
		return c.direct.stop(ctx)
	}
	// A stop script signals whatever the pidfile names.
	if main := c.main.running(); main != nil && readPidfile(c.spec.Pidfile) != main.PID {
		c.note("%s was stale, so pid %d got %s in place of the stop command", c.spec.Pidfile, main.PID, c.spec.Stop.Signal)
		return c.direct.stop(ctx)
	}
	return c.control(ctx, c.spec.Script.Stop)
}

func (c script) canReload(context.Context) bool { return c.spec.Script.Reload != nil }

func (c script) reload(ctx context.Context) error { return c.control(ctx, c.spec.Script.Reload) }
