package executor

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"sermo/events"
	"sermo/executor/backend"
	"sermo/executor/proc"
	"sermo/projector"
)

// Look has the service's worker bring the log up to date with the host, between
// two requests. It does not wait for that.
func (x *Executor) Look(service string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	w := x.worker(service)
	if w.looking || x.closing {
		return
	}
	w.looking = true
	x.enqueue(service, func() {
		x.mu.Lock()
		w.looking = false
		x.mu.Unlock()
		if err := x.look(service); err != nil {
			slog.Warn("cannot record a change", "service", service, "cause", err)
			time.AfterFunc(5*time.Second, func() { x.Look(service) })
		}
	})
}

// look records what has changed without a request: the main process, stale locks
// and orphans that have gone. It runs on the service's worker.
func (x *Executor) look(service string) error {
	return errors.Join(x.lookAtMain(service), x.tend(service))
}

// tend is the part of look that does not ask the back end.
func (x *Executor) tend(service string) error {
	err := errors.Join(x.tendLocks(service), x.tendOrphans(service))
	x.watch(service)
	x.recoverService(service)
	return err
}

func (x *Executor) lookAtMain(service string) error {
	spec, _ := x.Config().Service(service)
	if spec == nil {
		return nil
	}
	status, err := x.observe(x.backend(spec))
	if err != nil {
		return nil //nolint:nilerr // not knowing is no change, and the gate refuses on it
	}
	return x.recordChange(service, status)
}

func (x *Executor) recordChange(service string, status backend.Status) error {
	history := x.History(service)
	if status.Pending != "" || status.State == history.State && status.Main == history.Main {
		return nil
	}
	e := &events.Event{Type: events.Observed, Service: service, State: status.State, Process: status.Main, Message: status.Ending}
	if status.OnPurpose {
		e.Action = events.Stop
	}
	if e.Message == "" && history.State.Up() && history.Main.PID != 0 && status.Main != history.Main {
		e.Message = fmt.Sprintf("pid %d ended", history.Main.PID)
	}
	return x.Record(e)
}

func (x *Executor) tendOrphans(service string) error {
	history := x.History(service)
	if _, raised := history.Alerts[projector.OrphansAlert]; !raised ||
		slices.ContainsFunc(history.Orphans, func(o events.Orphan) bool { return proc.Alive(o.Process) }) {
		return nil
	}
	return x.SetAlert(service, projector.OrphansAlert, false, "the processes that were left have ended")
}

// watch arranges the next look: when an orphan or a lock's owner ends, or a lock
// is due to expire or be renewed.
func (x *Executor) watch(service string) {
	x.mu.Lock()
	w := x.worker(service)
	x.mu.Unlock()
	history, now, again := x.History(service), events.Now(), func() { x.Look(service) }
	if w.timer != nil {
		w.timer.Stop()
	}
	var awaited []events.Process
	var due []time.Duration
	for _, orphan := range history.Orphans {
		awaited = append(awaited, orphan.Process)
	}
	for _, held := range history.Locks {
		if due = append(due, untilDue(held, now)); held.OwnerPID != 0 {
			awaited = append(awaited, held.Owner())
		}
	}
	if len(due) > 0 {
		w.timer = time.AfterFunc(max(slices.Min(due), 10*time.Millisecond), again)
	}

	before := w.watched
	w.watched = nil
	for _, p := range awaited {
		if w.watched == nil {
			w.watched = map[events.Process]*proc.Handle{}
		}
		h, known := before[p]
		if delete(before, p); !known {
			if h, _ = proc.Open(p, again); h == nil {
				again() // it has just ended
			}
		}
		w.watched[p] = h
	}
	for _, h := range before {
		if h != nil {
			h.Close()
		}
	}
}

// lookAtAll looks at each service that is configured or in the log, and waits.
func (x *Executor) lookAtAll() {
	names := x.Config().Names()
	x.View(func(s *projector.State) { names = slices.AppendSeq(names, maps.Keys(s.Services)) })
	slices.Sort(names)
	var group errgroup.Group
	group.SetLimit(64)
	for _, name := range slices.Compact(names) {
		if x.History(name).Busy > 0 {
			x.Look(name)
			continue
		}
		group.Go(func() error { return x.inTurn(name, func() error { return x.look(name) }) })
	}
	if err := group.Wait(); err != nil {
		slog.Warn("cannot record a change", "cause", err)
	}
}
