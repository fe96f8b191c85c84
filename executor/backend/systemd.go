package backend

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"

	"sermo/events"
	"sermo/executor/proc"
)

// systemd is the `unit` back end. This file looks at a unit, and job.go acts on it.
type systemd struct {
	*Service
	bus  *bus
	unit string
}

// unitState is a unit at one moment.
type unitState struct {
	id, active, sub, freezer string
	job                      struct {
		ID   uint32
		Path dbus.ObjectPath
	}
	pid  uint32
	kind string          // its Type=
	next <-chan struct{} // closed once this is out of date
}

func (u systemd) isService() bool { return strings.HasSuffix(u.unit, ".service") }

// read leaves out what only a service has, if the unit is a socket or a timer.
func (u systemd) read(ctx context.Context, properties ...property) error {
	return u.bus.read(ctx, u.unit, slices.DeleteFunc(properties, func(p property) bool { return p.of == serviceInterface && !u.isService() })...)
}

// state reads again if the unit changed between one property and the next. For
// an active unit of which no signal has come since, it asks only about the freezer,
// which sends none. The answer arrives after any signal that was on its way.
func (u systemd) state(ctx context.Context) (s unitState, err error) {
	u.bus.with(u.unit, func(n *news) { s = n.state })
	if s.active == "active" && s.current() {
		err = u.read(ctx, property{unitInterface, "ActiveState", &s.active}, property{unitInterface, "FreezerState", &s.freezer})
		if err != nil || s.active == "active" && s.current() {
			return s, err
		}
	}
	for first := true; err == nil && (first || !s.current()); first = false {
		u.bus.with(u.unit, func(n *news) { s.next = n.next })
		err = u.read(ctx,
			property{unitInterface, "Id", &s.id}, property{unitInterface, "ActiveState", &s.active},
			property{unitInterface, "SubState", &s.sub}, property{unitInterface, "FreezerState", &s.freezer},
			property{unitInterface, "Job", &s.job}, property{serviceInterface, "MainPID", &s.pid},
			property{serviceInterface, "Type", &s.kind})
	}
	if err == nil {
		u.bus.with(u.unit, func(n *news) { n.state = s })
	}
	return s, err
}

func (s unitState) current() bool {
	select {
	case <-s.next:
		return false
	default:
		return true
	}
}

func (s unitState) pending() string {
	switch {
	case strings.HasPrefix(s.sub, "auto-restart"), strings.HasSuffix(s.sub, "-before-auto-restart"):
		return "systemd is about to restart it"
	case s.active != "active" && !isDown(s.active):
		return fmt.Sprintf("systemd has it %s (%s)", s.active, s.sub)
	case s.job.ID != 0:
		return fmt.Sprintf("systemd has job %d queued for it", s.job.ID)
	}
	return ""
}

// reapLimit is how long systemd is given to notice that a main process has ended.
// It never does if the process is not its child.
const reapLimit = 250 * time.Millisecond

func (u systemd) observe(ctx context.Context) (Status, error) {
	s, err := u.state(ctx)
	if err != nil {
		return Status{}, err
	}
	if s.id != u.unit { // its locks and its signals go by that name
		return Status{}, fmt.Errorf("systemd knows %s as %s; use that name, or run systemctl daemon-reload", u.unit, s.id)
	}
	status := Status{State: events.Stopped, Pending: s.pending()}
	if info, err := proc.Stat(int(s.pid)); err == nil && u.main.adopt(info.Process, proc.Family{}) == nil {
		status.Main = info.Process
	} else if s.pid != 0 && status.Pending == "" {
		select {
		case <-s.next:
			return u.observe(ctx)
		case <-time.After(reapLimit):
		}
	}
	if s.active != "active" && s.active != "reloading" && status.Main.PID == 0 {
		return u.explainStop(ctx, status)
	}
	u.bus.with(u.unit, func(n *news) { n.seenUp = true })
	// systemd goes on calling a unit frozen that was killed in that state and started again.
	if status.State = events.Running; strings.HasPrefix(s.freezer, "fr") && (status.Main.PID == 0 || proc.CgroupOf(status.Main.PID).Frozen()) {
		status.State = events.Paused
	}
	return status, nil
}

// How a main process ended, as in waitid(2).
const (
	exited = 1
	killed = 2
	dumped = 3
)

// explainStop says how the unit came to be down, and whether somebody wanted that.
func (u systemd) explainStop(ctx context.Context, status Status) (Status, error) {
	var pid uint32
	var how, code int32
	load, kind, result := "", "", "success"
	err := u.read(ctx, property{unitInterface, "LoadState", &load},
		property{serviceInterface, "Result", &result}, property{serviceInterface, "Type", &kind},
		property{serviceInterface, "ExecMainPID", &pid}, property{serviceInterface, "ExecMainCode", &how},
		property{serviceInterface, "ExecMainStatus", &code})
	var reasons []string
	switch how {
	case exited:
		reasons = append(reasons, fmt.Sprintf("pid %d exited with status %d", pid, code))
	case killed, dumped:
		reasons = append(reasons, fmt.Sprintf("pid %d was killed by %s", pid, unix.SignalName(syscall.Signal(code))))
	}
	if result != "success" {
		reasons = append(reasons, "systemd's result is "+result)
	}
	if status.Finished = kind == "oneshot" && result == "success"; status.Finished {
		reasons = []string{"it is a one-shot job, and has run to its end"}
	}
	status.Ending = strings.Join(reasons, "; ")
	// With no signals to go by, a clean end is taken for a wanted one: to start
	// what somebody stopped is the worse mistake.
	clean := result == "success" && how != dumped && (how != killed || syscall.Signal(code) != syscall.SIGKILL)
	u.bus.with(u.unit, func(n *news) {
		if status.OnPurpose = n.asked || !n.seenUp && clean; load == "not-found" && !n.seenUp { // a transient unit goes with its stop
			err = fmt.Errorf("systemd has no unit %s; install it, or see systemctl list-unit-files", u.unit)
		}
	})
	return status, err
}

func (u systemd) members(ctx context.Context) (members []proc.Info, err error) {
	conn, err := u.bus.connect(ctx)
	if err != nil || !u.isService() {
		return nil, err
	}
	var listed []struct {
		Cgroup  string
		PID     uint32
		Command string
	}
	err = conn.Object(systemdName, unitPath(u.unit)).CallWithContext(ctx, serviceInterface+".GetProcesses", 0).Store(&listed)
	for _, p := range listed {
		if info, err := proc.Stat(int(p.PID)); err == nil {
			members = append(members, info)
		}
	}
	return members, err
}

// killing is how systemd ends a unit's processes; see systemd.kill(5).
type killing struct {
	mode    string
	sigkill bool
	signals [2]int32 // for a stop, and for a restart
}

func (u systemd) killing(ctx context.Context) (k killing, err error) {
	err = u.read(ctx, property{serviceInterface, "KillMode", &k.mode}, property{serviceInterface, "SendSIGKILL", &k.sigkill},
		property{serviceInterface, "KillSignal", &k.signals[0]}, property{serviceInterface, "RestartKillSignal", &k.signals[1]})
	return k, err
}

// spares reports whether the unit leaves processes behind on purpose.
func (k killing) spares() bool { return k.mode == "process" || k.mode == "none" }

// remains lists what a stop has left. A unit that is up has left nothing: its
// socket or timer may have started it again by now.
func (u systemd) remains(ctx context.Context) (left []proc.Info, err error) {
	var state string
	var k killing
	if left, err = u.members(ctx); err == nil {
		err = u.read(ctx, property{unitInterface, "ActiveState", &state}, property{serviceInterface, "KillMode", &k.mode})
	}
	switch {
	case err != nil, !isDown(state) && state != "deactivating":
		return nil, err
	case k.spares() || u.spec.Spares:
		return u.mainAlone(), nil
	}
	return left, nil
}

// obstacle keeps the preflight from passing a unit that systemd would not run, and
// the daemon from ending or freezing itself, after which it could record no outcome.
func (u systemd) obstacle(ctx context.Context, action events.Action, status Status) string {
	if action == events.Restart && u.spec.ChecksItsUnit() {
		if changed, err := u.changedOnDisk(ctx); err != nil {
			return err.Error()
		} else if changed {
			return "its unit has changed since systemd read it, so the preflight cannot tell what would start; run systemctl daemon-reload"
		}
	}
	if action == events.Start || action == events.Resume || !slices.Contains(strings.Split(string(proc.CgroupOf(os.Getpid())), "/"), u.unit) {
		return ""
	}
	if k, _ := u.killing(ctx); status.Main.PID != os.Getpid() && (action == events.Reload || k.spares() && action != events.Pause) {
		return ""
	}
	return fmt.Sprintf("sermod itself runs in %s; use systemctl for that", u.unit)
}

// setElsewhere refuses a start whose command would get words that the preflight did not.
func (u systemd) setElsewhere(ctx context.Context) string {
	empty := u.spec.CheckedAsEmpty()
	if empty == nil {
		return ""
	}
	var env []string
	if err := u.bus.read(ctx, itself, property{managerInterface, "Environment", &env}); err != nil {
		return err.Error()
	}
	for _, assignment := range env {
		if name, value, _ := strings.Cut(assignment, "="); value != "" && slices.Contains(empty, name) {
			return fmt.Sprintf("$%s comes from systemctl set-environment, which the preflight does not follow; set it in the unit, or unset it", name)
		}
	}
	return ""
}

// changedOnDisk looks for itself too, since systemd overlooks a new folder of drop-ins.
func (u systemd) changedOnDisk(ctx context.Context) (changed bool, err error) {
	var loaded []string
	err = u.read(ctx, property{unitInterface, "NeedDaemonReload", &changed}, property{unitInterface, "DropInPaths", &loaded})
	for _, name := range u.spec.CheckedDropIns() {
		changed = changed || !slices.ContainsFunc(loaded, func(path string) bool { return filepath.Base(path) == name })
	}
	return changed, err
}

func (u systemd) canReload(ctx context.Context) (can bool) {
	_ = u.read(ctx, property{unitInterface, "CanReload", &can})
	return can
}

// printed takes the unit's output, and what systemd said of it, from the journal.
func (u systemd) printed() func() string {
	since := fmt.Sprintf("--since=@%.6f", float64(time.Now().UnixMicro())/1e6)
	return func() string {
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		defer cancel()
		journalctl := func(args ...string) (proc.Result, error) {
			return proc.Command{Argv: append([]string{"journalctl"}, args...), Family: u.host.Probes()}.Run(ctx)
		}
		_, _ = journalctl("--sync")
		// Not --unit, which misses the last words of a process that was gone when journald read them.
		pid := uint32(0)
		_ = u.read(ctx, property{serviceInterface, "ExecMainPID", &pid})
		// Nor --lines, which after --since gives the first ones.
		result, _ := journalctl(since, "--output=cat", "--quiet",
			"_SYSTEMD_UNIT="+u.unit, "+", "UNIT="+u.unit, "_UID=0", "+", fmt.Sprint("_PID=", pid))
		lines := strings.Split(result.Output, "\n")
		return strings.Join(lines[max(0, len(lines)-20):], "\n")
	}
}

// setDropIn gives a unit more settings until the next boot, or with none takes
// them away again.
func (u systemd) setDropIn(ctx context.Context, name, settings string) (err error) {
	file := filepath.Join("/run/systemd/system", u.unit+".d", "zz-sermo-"+name+".conf")
	if settings == "" {
		err = os.Remove(file)
	} else {
		err = errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(settings), 0o644))
	}
	if err != nil {
		return err
	}
	return u.bus.call(ctx, "Reload").Err
}
