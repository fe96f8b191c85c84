package member

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/oklog/ulid/v2"
	"golang.org/x/time/rate"

	"sermo/cmd/internal/fleet/hub"
	"sermo/events"
	"sermo/events/redact"
	"sermo/executor"
	"sermo/signer/approval"
	"sermo/signer/journal"
)

// Orders decides which orders a host takes, and takes each at most once: its id
// is in the log before anything is done, and a repeat is answered from the log.
type Orders struct {
	Executor *executor.Executor
	Journal  *journal.Journal
	// Do carries out a task with the id, source and actor of from. It returns the
	// outcome of a request, or else an event that says how the task ended.
	Do func(task hub.Task, from *events.Event) (*events.Event, []byte, error)
	// Describe makes a result of such an event.
	Describe func(*events.Event) *hub.Result

	underWay sync.Map // id to *job
}

type job struct {
	done   chan struct{}
	result *hub.Result
}

// maxLife is the furthest off that an order's expiry may be.
const maxLife = 15 * time.Minute

// declines keeps the hub from filling a host's disk with bad orders.
var declines = rate.NewLimiter(rate.Every(time.Minute), 20)

// Take returns the result of an order for the host of the given name, or nil if
// it is still under way after hub.Hold.
func (o *Orders) Take(host string, q hub.Question) *hub.Result {
	order, accepted, err := o.check(host, q)
	if err != nil {
		e := &events.Event{Type: events.Declined, Source: events.Fleet, Message: redact.Clean(err.Error())}
		if !o.Journal.Low() && declines.Allow() {
			_ = o.Executor.Record(e) // it is declined either way
		}
		return &hub.Result{Result: hub.Declined, Message: e.Message}
	}
	found, repeat := o.underWay.LoadOrStore(order.ID, &job{done: make(chan struct{})})
	j := found.(*job)
	if !repeat {
		go func() {
			j.result = o.once(order, accepted)
			j.result.Running = o.leftRunning(j.result)
			close(j.done)
			// What a capability found is in no event, so it waits here to be fetched.
			time.AfterFunc(10*hub.Hold, func() { o.underWay.Delete(order.ID) })
		}()
	}
	select {
	case <-j.done:
		return j.result
	case <-time.After(hub.Hold):
		return nil
	}
}

// check returns the order, and the event that records its acceptance.
func (o *Orders) check(host string, q hub.Question) (order hub.Order, accepted *events.Event, err error) {
	cfg := o.Executor.Config()
	if cfg.Fleet.Operators == "" {
		return order, nil, errors.New("this host takes no orders; list the operators' SSH keys in a file, and name it in fleet.operators")
	}
	keys, err := approval.ReadKeys(string(cfg.Fleet.Operators))
	if err != nil {
		return order, nil, err
	}
	key, name, err := keys.Check(q.Order, q.Signature)
	if err != nil {
		return order, nil, err
	}
	if order, err = hub.ParseOrder(q.Order); err != nil {
		return order, nil, err
	}
	switch left, retain := time.Until(order.Expires), cfg.Audit.Retain.D(); {
	case order.Host != host:
		err = fmt.Errorf("is for the host %q, and this is %q", order.Host, host)
	case order.Origin != o.Journal.Origin():
		err = errors.New("is for another log than this host's, which cannot tell whether it ran")
	case left <= 0:
		err = fmt.Errorf("expired %s ago by this host's clock", events.Span(-left))
	case left > maxLife:
		err = fmt.Errorf("expires in %s by this host's clock, and the limit is %s", events.Span(left), events.Span(maxLife))
	case retain > 0 && time.Since(ulid.MustParse(order.ID).Timestamp()) > retain:
		err = errors.New("is older than audit.retain, so this host cannot tell whether it ran")
	}
	if err != nil {
		return order, nil, fmt.Errorf("order %s %w", order.ID, err)
	}
	return order, &events.Event{
		Type: events.Ordered, Request: order.ID, Source: events.Fleet,
		Actor: events.FleetActor(cmp.Or(redact.Clean(name), key)),
		Fleet: &events.Remote{Key: key, Order: o.Executor.Clean("", string(q.Order)), Signature: q.Signature},
	}, nil
}

func (o *Orders) once(order hub.Order, accepted *events.Event) *hub.Result {
	failure := func(result events.Result, err error) *events.Event {
		return &events.Event{Result: result, Message: redact.Clean(err.Error())}
	}
	if !order.DryRun {
		ended, seen, err := o.history(order.ID)
		if err == nil && !seen {
			err = o.Executor.Record(accepted)
		}
		switch {
		case err != nil:
			return o.Describe(failure(events.Failed, err))
		case ended != nil:
			return o.Describe(ended)
		case seen:
			return o.Describe(failure(events.Interrupted, errors.New("the daemon ended after it took this order, which is never run again")))
		}
	}
	ended, output, err := o.Do(order.Task, &events.Event{Request: order.ID, Source: events.Fleet, Actor: accepted.Actor, Fleet: &events.Remote{Key: accepted.Fleet.Key}})
	if err != nil {
		ended = failure(events.Failed, err)
	}
	if ended.Type != events.Outcome && !order.DryRun {
		ended.Type, ended.Request, ended.Source = events.Answered, order.ID, events.Fleet
		_ = o.Executor.Record(ended) // without it, a repeat is told "interrupted"
	}
	result := o.Describe(ended)
	result.Output = output
	return result
}

// leftRunning returns the pid of each service that a request, or the steps of a
// plan, acted on and left running.
func (o *Orders) leftRunning(result *hub.Result) map[string]int {
	pids := map[string]int{}
	if result.State == events.Running {
		pids[result.Service] = result.PID
	}
	if result.Plan == nil {
		return pids
	}
	for _, step := range result.Plan.Progress {
		if step.Request == "" {
			break
		}
		if e, _, _ := o.history(step.Request); e != nil && e.State == events.Running {
			pids[e.Service] = e.PID
		} else if e != nil {
			delete(pids, e.Service)
		}
	}
	return pids
}

// history reports whether the log has the id, and returns the event that ended it.
func (o *Orders) history(id string) (ended *events.Event, seen bool, err error) {
	_, err = o.Journal.Find(journal.Query{Request: id}, func(line []byte) error {
		e, err := events.Decode(line)
		if seen = true; err == nil && (e.Type == events.Outcome || e.Type == events.Answered) {
			ended = e
		}
		return err
	})
	return ended, seen, err
}
