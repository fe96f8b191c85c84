package backend

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/godbus/dbus/v5"

	"sermo/events"
	"sermo/executor/proc"
)

// run queues a job and waits for its result. The job never displaces another's.
func (u systemd) run(ctx context.Context, verb string) error {
	printed := u.printed()
	u.bus.with(u.unit, func(n *news) { n.results, n.killed, n.deaf = map[uint32]string{}, false, false })
	defer u.bus.with(u.unit, func(n *news) {
		if n.results = nil; n.killed {
			u.note("systemd sent SIGKILL to what was left of it")
		}
	})
	what := strings.ToLower(verb)
	var job dbus.ObjectPath
	if err := u.bus.call(ctx, verb+"Unit", u.unit, "fail").Store(&job); err != nil {
		return fmt.Errorf("cannot have systemd %s it: %w", what, err)
	}
	id, _ := strconv.ParseUint(path.Base(string(job)), 10, 32)
	result, err := u.await(ctx, uint32(id))
	switch {
	case err != nil && ctx.Err() != nil:
		return Explained(fmt.Sprintf("timed out waiting for systemd's %s job %d, which carries on", what, id), printed())
	case err != nil || result == "done":
		return err
	}
	status, _ := u.observe(ctx)
	why := strings.TrimSuffix(fmt.Sprintf("systemd's %s job ended as %q: %s", what, result, status.Ending), ": ")
	if strings.HasSuffix(why, "start-limit-hit") {
		why += "; wait, or run systemctl reset-failed " + u.unit
	}
	return Explained(why, printed())
}

// await returns a job's result. A job outlasts a re-execution of systemd, but its
// signal may be lost; the state of the unit then has to tell how it went.
func (u systemd) await(ctx context.Context, id uint32) (result string, err error) {
	for {
		var next <-chan struct{}
		var missed bool
		u.bus.with(u.unit, func(n *news) { result, next, missed = n.results[id], n.next, n.deaf })
		if result != "" {
			return result, nil
		}
		if missed {
			s, err := u.state(ctx)
			u.bus.with(u.unit, func(n *news) { result = n.results[id] })
			if err != nil || result == "" && s.job.ID != id {
				return "done", err
			}
		}
		select {
		case <-next:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

func (u systemd) start(ctx context.Context) error {
	if err := u.run(ctx, "Start"); err != nil {
		return err
	}
	return u.settle(ctx)
}

// settle makes up for a start job that is done as soon as systemd has forked, or
// has found that a condition does not hold.
func (u systemd) settle(ctx context.Context) error {
	held := true
	s, err := u.state(ctx) // now, while the process is busy starting
	if err != nil {
		return err
	}
	info, err := proc.Stat(int(s.pid))
	if err != nil {
		if err := u.read(ctx, property{unitInterface, "ConditionResult", &held}); err != nil || held || s.kind == "oneshot" {
			return err
		}
		return fmt.Errorf("systemd did not start it; systemctl status %s says why", u.unit)
	}
	if u.main.adopt(info.Process, proc.Family{}) == nil && slices.Contains([]string{"simple", "exec", "idle"}, s.kind) {
		if main := u.main.running(); main != nil {
			settleAfterExec(ctx, main)
		}
	}
	return nil
}

// settleAfterExec first waits for systemd's child to become the program, or fail to.
func settleAfterExec(ctx context.Context, main *proc.Handle) {
	ctx, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	became := func() bool {
		exe, _ := proc.Exe(main.PID)
		return !slices.Contains([]string{"systemd", "systemd-executor"}, path.Base(exe))
	}
	if !became() {
		_ = until(ctx, func() bool { main.Settle(settleLimit); return became() })
	}
	main.Settle(settleLimit)
}

func (u systemd) stop(ctx context.Context) error {
	main := u.main.running()
	err := u.prepareStop(ctx, events.Stop)
	if err == nil {
		err = u.run(ctx, "Stop")
	}
	if ctx.Err() != nil && main != nil && !main.Exited() {
		return nil // Service.stop lists it
	}
	var triggers []string
	_ = u.read(ctx, property{unitInterface, "TriggeredBy", &triggers})
	for _, trigger := range triggers {
		var state string
		if u.bus.read(ctx, trigger, property{unitInterface, "ActiveState", &state}) == nil && !isDown(state) {
			u.note("%s is active and can start it again; stop that too", trigger)
		}
	}
	return err
}

// restart is one job, or the units that require this one would stay stopped. So
// sermo cannot look for leftovers in the middle, and systemd has to hold the start
// back. It either kills all that is left, or under SendSIGKILL=no starts nothing
// while the cgroup has a process. Only a main process that KillMode=process or
// none lets live needs a condition of sermo's own.
func (u systemd) restart(ctx context.Context, before Status) error {
	if i := slices.IndexFunc(u.known.Orphans, func(o events.Orphan) bool { return o.Process != before.Main && proc.Alive(o.Process) }); i >= 0 {
		return orphansError(nothingStarts, []events.Process{u.known.Orphans[i].Process})
	}
	if before.State == events.Paused {
		if err := u.freeze(ctx, false); err != nil {
			return err
		}
	}
	if err := u.prepareStop(ctx, events.Restart); err != nil {
		return err
	}
	var err error
	k := killing{mode: u.killMode}
	if k.spares() {
		if k, err = u.killing(ctx); err != nil {
			return err
		}
	}
	if before.Main.PID != 0 && k.spares() && (!k.sigkill || k.mode == "none") {
		if err := u.setDropIn(ctx, "restart", fmt.Sprintf("[Unit]\nAssertPathExists=!/proc/%d\n", before.Main.PID)); err != nil {
			return fmt.Errorf("cannot keep systemd from starting it twice: %w", err)
		}
		defer func() { go u.liftAssertion(before.Main) }()
	}
	u.Waiting("systemd to restart it")
	if err = u.run(ctx, "Restart"); err == nil {
		return u.settle(ctx)
	}
	return u.afterFailedRestart(ctx, before, err)
}

// liftAssertion waits for the old process, since the job may outlast the request.
func (u systemd) liftAssertion(old events.Process) {
	if h, err := proc.Open(old, nil); err == nil {
		defer h.Close()
		h.Wait(u.bus.life)
	}
	_ = u.setDropIn(u.bus.life, "restart", "")
}

// afterFailedRestart deals with leftovers, if they are what kept the unit from starting.
func (u systemd) afterFailedRestart(ctx context.Context, before Status, failure error) error {
	var seen []proc.Info
	if proc.Alive(before.Main) {
		seen = []proc.Info{{Process: before.Main}}
	}
	if ctx.Err() != nil {
		if seen == nil {
			return failure
		}
		return orphansError(failure.Error(), []events.Process{before.Main})
	}
	s, err := u.state(ctx)
	if err != nil || s.active == "active" {
		return failure
	}
	if left, _ := u.leftovers(ctx, seen); len(left) == 0 {
		return failure
	}
	if err := u.sweep(ctx, seen); err != nil {
		return err
	}
	return u.start(ctx)
}

// prepareStop sees to it that no database gets systemd's SIGKILL, be it this unit
// or one that goes down with it.
func (u systemd) prepareStop(ctx context.Context, action events.Action) error {
	dependents, err := u.dependents(ctx, action)
	if err != nil {
		return err
	}
	if len(dependents) > 0 {
		u.note("systemd %ss %s with it", action, strings.Join(dependents, ", "))
	}
	databases := slices.DeleteFunc(slices.Clone(dependents), func(unit string) bool { return !u.host.isDatabase(unit) })
	if u.spec.IsDatabase() {
		databases = append(databases, u.unit)
	}
	for _, unit := range databases {
		if err := (systemd{u.Service, u.bus, unit}).forbidKill(ctx); err != nil {
			return fmt.Errorf("cannot keep systemd from killing %s, so it was not stopped: %w", unit, err)
		}
	}
	return nil
}

// forbidKill's drop-in stays, because the stop may outlast the request or the daemon.
func (u systemd) forbidKill(ctx context.Context) error {
	k, err := u.killing(ctx)
	if err == nil && k.sigkill {
		if err = u.setDropIn(ctx, "database", "[Service]\nSendSIGKILL=no\n"); err == nil {
			k, err = u.killing(ctx)
		}
	}
	if err == nil && (k.sigkill || slices.Contains(k.signals[:], int32(syscall.SIGKILL))) {
		return fmt.Errorf("its unit insists on SIGKILL; see systemctl cat %s", u.unit)
	}
	return err
}

func (u systemd) reload(ctx context.Context) error { return u.run(ctx, "Reload") }

func (u systemd) freeze(ctx context.Context, frozen bool) error {
	method := "ThawUnit"
	if frozen {
		method = "FreezeUnit"
	}
	if err := u.bus.call(ctx, method, u.unit).Err; err != nil {
		return fmt.Errorf("cannot use systemd's freezer, which needs systemd 246 and cgroup v2: %w", err)
	}
	return nil
}
