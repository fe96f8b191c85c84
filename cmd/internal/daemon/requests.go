package daemon

import (
	"cmp"
	"errors"
	"time"

	"sermo/cmd/internal/api"
	"sermo/config"
	"sermo/events"
	"sermo/executor"
	"sermo/executor/lock"
	"sermo/executor/proc"
)

func (d *daemon) request(c *call) error {
	var r api.Request
	if err := errors.Join(c.decode(&r), optionalID(&r.ID)); err != nil {
		return err
	}
	if err := config.OneOf("action", string(r.Action), config.Strings(events.Actions)); err != nil {
		return badRequest(err)
	}
	request := &events.Event{
		Request: r.ID, Service: r.Service, Action: r.Action,
		Source: events.Manual, Actor: &c.Actor, Reason: r.Reason, Timeout: r.Timeout.D(),
	}
	if r.DryRun {
		called, err := d.dryRun(request, false)
		if err != nil {
			return err
		}
		return c.reply(called)
	}

	job, err := d.executor.Submit(request)
	if err != nil {
		return err
	}
	if r.Progress {
		showProgress(c, job)
	}
	outcome, err := job.Wait()
	if err != nil && c.started {
		return c.reply(explain(err))
	} else if err != nil {
		return err
	}
	return c.reply(outcome)
}

// showProgress says what the job is waiting for until it is done. A quick one
// says nothing.
func showProgress(c *call, job *executor.Job) {
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-job.Done():
			return
		case <-ticker.C:
			if c.reply(api.Progress{Waiting: job.Waiting()}) != nil || c.flush() != nil {
				return
			}
		}
	}
}

// lockEvent reads a call about a lock.
func lockEvent(c *call) (*events.Event, api.Lock, error) {
	var l api.Lock
	if err := c.decode(&l); err != nil {
		return nil, l, err
	}
	named := &events.Lock{Name: cmp.Or(l.Name, lock.DefaultName), TTL: l.TTL.D()}
	return &events.Event{Service: l.Service, Actor: &c.Actor, Reason: l.Reason, Lock: named}, l, badRequest(config.CheckName(named.Name))
}

func (d *daemon) lock(c *call) error {
	e, l, err := lockEvent(c)
	if err != nil {
		return err
	}
	if l.TTL == 0 {
		return badRequest(errors.New("a lock needs a ttl"))
	}
	if l.Owned {
		owner, err := proc.Stat(c.PID)
		if err != nil {
			return badRequest(errors.New("the daemon cannot see the calling process, so that cannot own a lock; take one with only --ttl"))
		}
		e.Lock.OwnerPID, e.Lock.OwnerStartTicks = owner.PID, owner.StartTicks
	}
	if err := d.executor.Lock(c.Context(), e); err != nil {
		return err
	}
	return c.reply(e)
}

func (d *daemon) release(c *call) error {
	e, _, err := lockEvent(c)
	if err == nil {
		err = d.executor.Release(e)
	}
	if err != nil {
		return err
	}
	return c.reply(e)
}

func (d *daemon) freeze(frozen bool) func(*call) error {
	return func(c *call) error {
		var f api.Reason
		if err := c.decode(&f); err != nil {
			return err
		}
		e, err := d.executor.Freeze(frozen, &c.Actor, f.Reason)
		if err != nil {
			return err
		}
		return c.reply(e)
	}
}
