package executor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/executor/lock"
	"sermo/projector"
)

// Errors of Lock and Release that callers act on.
var (
	ErrLocked    = errors.New("cannot take the lock")
	ErrNotLocked = errors.New("no such lock is held")
)

// Lock takes the named lock that e describes. It waits for the service's turn,
// so it is never granted in the middle of an action.
func (x *Executor) Lock(ctx context.Context, e *events.Event) (err error) {
	if e.Service, err = x.Resolve(e.Service); err != nil {
		return err
	}
	return x.inTurn(e.Service, func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if spec, _ := x.Config().Service(e.Service); spec != nil {
			if status, _ := x.observe(x.backend(spec)); status.Pending != "" { // an action too, if not sermo's own
				return fmt.Errorf("%w: %s; try again when that has finished", ErrLocked, status.Pending)
			}
		}
		return x.grant(e)
	})
}

// grant takes a lock. The caller has the service's turn.
func (x *Executor) grant(e *events.Event) error {
	e.Type, e.Reason = events.Locked, x.Clean(e.Service, e.Reason)
	if err := x.tendLocks(e.Service); err != nil {
		return err
	}
	held := x.heldLocks(x.locks.List(), e.Service)
	if _, taken := held[e.Lock.Name]; taken {
		return fmt.Errorf("%w: %q is already held on %s; wait for it, release it, or choose another --name", ErrLocked, e.Lock.Name, e.Service)
	}
	if apt := held[upgrade].OwnerPID; apt != 0 {
		return fmt.Errorf("%w: pid %d is upgrading %s; try again when that has finished", ErrLocked, apt, e.Service)
	}
	if spec, _ := x.Config().Service(e.Service); spec != nil {
		e.Lock.Unit = spec.Unit + spec.OpenRC
	}
	if err := x.locks.Create(e.Service, projector.Lock{Lock: *e.Lock, Since: events.Now(), By: e.Actor, Reason: e.Reason}); err != nil {
		return fmt.Errorf("cannot create the lock: %w", err)
	}
	if err := x.Record(e); err != nil {
		return errors.Join(err, x.locks.Remove(e.Service, e.Lock.Name))
	}
	x.watch(e.Service)
	return nil
}

// Release gives up the lock that e names, whoever took it.
func (x *Executor) Release(e *events.Event) (err error) {
	if e.Service, err = x.Resolve(e.Service); err != nil {
		return err
	}
	e.Type, e.Reason = events.Released, x.Clean(e.Service, e.Reason)
	return x.inTurn(e.Service, func() error {
		if err := x.tendLocks(e.Service); err != nil {
			return err
		}
		all := x.heldLocks(x.locks.List(), e.Service)
		held, ok := all[e.Lock.Name]
		if !ok {
			return fmt.Errorf("%w on %s: %w", ErrNotLocked, e.Service, config.OneOf("lock", e.Lock.Name, slices.Sorted(maps.Keys(all))))
		}
		e.Lock = &held.Lock.Lock
		defer x.watch(e.Service)
		return x.dropLock(e)
	})
}

// dropLock ends a lock, which blocks until e is recorded. If the log holds it the
// file goes first, so that whoever hears of e finds no trace of it.
func (x *Executor) dropLock(e *events.Event) error {
	if _, logged := x.History(e.Service).Locks[e.Lock.Name]; logged {
		_ = x.locks.Remove(e.Service, e.Lock.Name) // a failure shows below
	}
	if err := x.Record(e); err != nil {
		return err
	}
	return x.locks.Remove(e.Service, e.Lock.Name)
}

// heldLocks joins the locks in the log with those in the folder. One in either
// place blocks, so neither deleting a file nor a reboot releases anything.
func (x *Executor) heldLocks(files lock.Listing, service string) map[string]lock.Lock {
	inFolder, inLog := files.Of(service), x.History(service).Locks
	if len(inFolder)+len(inLog) == 0 {
		return nil
	}
	held := map[string]lock.Lock{}
	for _, file := range inFolder {
		held[file.Name] = file
	}
	for name, logged := range inLog {
		held[name] = lock.Lock{Lock: logged}
	}
	return held
}

// activeLocks returns the locks that block now, in order of name.
func (x *Executor) activeLocks(files lock.Listing, service string) (active []projector.LockStatus) {
	for _, held := range x.heldLocks(files, service) {
		now := events.Now()
		if held.Stale(now) != "" {
			continue
		}
		status := projector.LockStatus{Name: held.Name, OwnerPID: held.OwnerPID, By: held.By, Reason: held.Reason}
		if held.Err != nil {
			status.Problem = held.Err.Error() + "; sermo release removes it"
		} else {
			status.Left = max(0, held.Left(now))
		}
		active = append(active, status)
	}
	slices.SortFunc(active, func(a, b projector.LockStatus) int { return strings.Compare(a.Name, b.Name) })
	return active
}

// tendLocks reclaims stale locks and renews those whose owner runs, each with an event.
func (x *Executor) tendLocks(service string) (err error) {
	for _, held := range x.heldLocks(x.locks.List(), service) {
		now := events.Now()
		e := &events.Event{Type: events.Reclaimed, Service: service, Lock: &held.Lock.Lock, Message: held.Stale(now)}
		switch {
		case e.Message != "":
			err = errors.Join(err, x.dropLock(e))
		case held.OwnerPID != 0 && untilDue(held.Lock, now) <= 0:
			e.Type, held.Since = events.Renewed, now
			err = errors.Join(err, x.Record(e))
			_ = x.locks.Renew(service, held.Lock) // the log is enough
		}
	}
	return err
}

// untilDue returns the time until a lock expires or, if it has an owner, until
// it is renewed: halfway through its TTL, but no more than once a second.
func untilDue(held projector.Lock, now events.Moment) time.Duration {
	if held.OwnerPID == 0 {
		return held.Left(now)
	}
	return max(held.TTL/2, time.Second) - now.Since(held.Since)
}

// Freeze throws the kill switch, or takes it back.
func (x *Executor) Freeze(frozen bool, by *events.Actor, reason string) (*events.Event, error) {
	e := &events.Event{Type: events.Unfrozen, Actor: by, Reason: x.Clean("", reason)}
	if frozen {
		e.Type = events.Frozen
	}
	return e, x.Record(e)
}
