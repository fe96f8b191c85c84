package backend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/executor/proc"
)

// OrphansError lists the processes that outlived a stop. Nothing may be started
// while one of them lives.
type OrphansError struct {
	Why     string
	Orphans []events.Orphan
}

// maxListed bounds an event. The rest are found again once these are gone.
const maxListed = 100

func (e *OrphansError) Error() string {
	var b strings.Builder
	b.WriteString(e.Why)
	for _, o := range e.Orphans {
		fmt.Fprintf(&b, "\npid %d, uid %d: %s", o.PID, o.UID, o.Exe)
	}
	return b.String()
}

// orphans returns an OrphansError of all that lives, or nil if nothing does.
func (s *Service) orphans(ctx context.Context, why string, seen []proc.Info) error {
	left, err := s.leftovers(ctx, seen)
	if err != nil || len(left) == 0 {
		return err
	}
	return orphansError(why, left)
}

const nothingStarts = "these processes are left, and nothing will be started while one lives"

func orphansError(why string, left []events.Process) error {
	failure := &OrphansError{Why: why}
	for _, p := range left[:min(len(left), maxListed)] {
		failure.Orphans = append(failure.Orphans, proc.Describe(p))
	}
	return failure
}

// mortals lists the processes that have to end with the service. Those that it
// leaves on purpose, such as ssh sessions and containers, are not among them.
func (s *Service) mortals(ctx context.Context) ([]proc.Info, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second) // also once the request has timed out
	defer cancel()
	if unit, ok := s.driver.(systemd); ok {
		return unit.remains(ctx)
	}
	if !s.spec.Spares {
		return s.driver.members(ctx)
	}
	return s.mainAlone(), nil
}

func (s *Service) mainAlone() []proc.Info {
	if main := s.main.running(); main != nil {
		return []proc.Info{{Process: main.Process}}
	}
	return nil
}

// leftovers returns the service's processes, with those that were seen before or
// recorded as orphans and still live.
func (s *Service) leftovers(ctx context.Context, seen []proc.Info) ([]events.Process, error) {
	members, err := s.mortals(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot list its processes: %w", err)
	}
	var left []events.Process
	listed := map[events.Process]bool{}
	add := func(p events.Process) {
		if !listed[p] && proc.Alive(p) {
			listed[p], left = true, append(left, p)
		}
	}
	for _, info := range slices.Concat(members, seen) {
		add(info.Process)
	}
	for _, orphan := range s.known.Orphans {
		add(orphan.Process)
	}
	return left, nil
}

func (s *Service) killable() proc.Matcher {
	if only := s.spec.Stop.KillOnlyIf; only != nil {
		return proc.NewMatcher(only.ExeAny, only.Users)
	}
	return proc.Matcher{}
}

func (s *Service) stop(ctx context.Context, before Status) error {
	return s.stopBy(ctx, before, s.driver.stop)
}

// stopBy ends the main process, and only then turns to what it left.
func (s *Service) stopBy(ctx context.Context, before Status, ask func(context.Context) error) error {
	if !before.State.Up() {
		s.note("it was already stopped")
		return s.sweep(ctx, nil)
	}
	var seen []proc.Info
	if !s.main.inCgroup() { // ancestry is lost once the parent is gone
		seen, _ = s.mortals(ctx)
	}
	main, seen := s.main.running(), append(seen, s.mainAlone()...)
	if before.State == events.Paused {
		if err := s.driver.freeze(ctx, false); err != nil {
			return err
		}
	}
	s.Waiting("it to stop")
	if err := ask(ctx); err != nil {
		return err
	}
	if main != nil && !s.outlast(ctx, fmt.Sprint("pid ", main.PID), main) {
		why := fmt.Sprintf("pid %d did not exit within its grace of %s", main.PID, events.Span(s.spec.Stop.Grace.D()))
		switch {
		case ctx.Err() != nil:
			return s.orphans(ctx, fmt.Sprintf("timed out waiting for pid %d to exit", main.PID), seen)
		case !s.spec.Stop.ForceKill:
			return s.orphans(ctx, why+", and force_kill is off", seen)
		case !s.killable().MatchesMain(main.PID):
			return s.orphans(ctx, why+", and does not match kill_only_if", seen)
		}
		s.note("%s, and got SIGKILL", why)
		if err := main.Signal(syscall.SIGKILL); err != nil {
			return err
		}
		s.outlast(ctx, "the killed process", main)
	}
	return s.sweep(ctx, seen)
}

// outlast waits out the grace period, and returns true the moment all have exited.
func (s *Service) outlast(ctx context.Context, what string, handles ...*proc.Handle) bool {
	s.Waiting(fmt.Sprintf("%s to exit (grace %s)", what, events.Span(s.spec.Stop.Grace.D())))
	ctx, cancel := context.WithTimeout(ctx, s.spec.Stop.Grace.D())
	defer cancel()
	return !slices.ContainsFunc(handles, func(h *proc.Handle) bool { return !h.Wait(ctx) })
}

// sweep deals with leftovers. Those that match kill_only_if get the stop signal
// and, under force_kill, SIGKILL after the grace. The rest are only waited for.
func (s *Service) sweep(ctx context.Context, seen []proc.Info) error {
	if s.family.Cgroup.Frozen() { // its main process was killed while paused
		if err := s.family.Cgroup.Freeze(ctx, false); err != nil {
			return err
		}
	}
	signal := signalOf(s.spec.Stop.Signal)
	for range 8 { // each round finds those that were forked during the one before
		left, err := s.leftovers(ctx, seen)
		if err != nil {
			return err
		}
		if len(left) == 0 {
			s.main.forget()
			return nil
		}
		gone, err := s.signalAndWait(ctx, left, signal)
		if err != nil {
			return err
		}
		if gone {
			continue
		}
		if !s.spec.Stop.ForceKill || signal == syscall.SIGKILL || ctx.Err() != nil {
			break
		}
		signal = syscall.SIGKILL
	}
	return s.orphans(ctx, nothingStarts, seen)
}

// signalAndWait reports whether all of left are gone afterwards.
func (s *Service) signalAndWait(ctx context.Context, left []events.Process, signal syscall.Signal) (gone bool, err error) {
	killable, signalled := s.killable(), 0
	var awaited []*proc.Handle
	for _, p := range left {
		h, err := proc.Open(p, nil) // before the check, so that the signal goes to what was checked
		if errors.Is(err, proc.ErrGone) {
			continue
		} else if err != nil {
			return false, err
		}
		defer h.Close()
		if killable.Matches(p.PID) && h.Signal(signal) == nil {
			signalled++
		} else if signal == syscall.SIGKILL || s.isOrphan(p) {
			continue // it has had its grace
		}
		awaited = append(awaited, h)
	}
	if signalled > 0 {
		s.note("sent %s to %s", config.Signal(signal), events.Count(signalled, "leftover"))
	}
	s.outlast(ctx, events.Count(len(awaited), "leftover"), awaited...)
	return !slices.ContainsFunc(left, proc.Alive), nil
}

func (s *Service) isOrphan(p events.Process) bool {
	return slices.ContainsFunc(s.known.Orphans, func(o events.Orphan) bool { return o.Process == p })
}
