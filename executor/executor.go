// Package executor carries requests from `requested` to their outcome.
//
// Submit only appends to the journal. Everything else follows from Deliver, as
// events come back from the stream: each service's worker judges its requests in
// order, and acts on one only when its approved verdict has made that round
// trip, and so is on disk and signed. Read request.go for that path.
package executor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"sermo/config"
	"sermo/events"
	"sermo/executor/backend"
	"sermo/executor/lock"
	"sermo/executor/output"
	"sermo/executor/policy"
	"sermo/projector"
	"sermo/signer/journal"
)

// Executor is the one way to change a service.
type Executor struct {
	journal           *journal.Journal
	host              *backend.Host
	locks, ops        lock.Folder
	settings          atomic.Pointer[settings]
	reading, changing chan struct{} // slots for capabilities

	mu        sync.Mutex
	state     *projector.State
	applied   map[uint64]chan struct{} // closed when the event with that seq is folded in
	jobs      map[string]*Job          // open requests, by id
	workers   map[string]*worker
	listeners []func(*events.Event)
	closing   bool
	unsettled bool       // requests of the last daemon are still open
	working   int        // workers with something to do, and jobs
	rested    *sync.Cond // on mu; signalled when working reaches zero
}

type settings struct {
	config *config.Config
	policy *policy.Policy
}

// ErrClosing is the answer to new work while the daemon shuts down.
var ErrClosing = errors.New("sermod is shutting down")

// New returns an executor whose state is the replay of all of j. It does nothing
// until events are delivered to it and Recover has run.
func New(cfg *config.Config, p *policy.Policy, j *journal.Journal, state *projector.State) (*Executor, error) {
	x := &Executor{
		journal: j, state: state, locks: lock.Folder(cfg.Paths.Locks()), ops: lock.Folder(cfg.Paths.Ops()),
		applied: map[uint64]chan struct{}{}, jobs: map[string]*Job{}, workers: map[string]*worker{},
		reading: make(chan struct{}, 8), changing: make(chan struct{}, 8),
	}
	x.unsettled = len(state.Open) > 0
	x.rested = sync.NewCond(&x.mu)
	x.settings.Store(&settings{cfg, p})
	// Operation locks die with the daemon that held them.
	err := errors.Join(os.RemoveAll(cfg.Paths.Ops()), os.MkdirAll(cfg.Paths.Ops(), 0o755), os.MkdirAll(cfg.Paths.Locks(), 0o755))
	if err != nil {
		return nil, err
	}
	x.host, err = backend.NewHost(cfg.Paths, x.Look)
	return x, err
}

// Deliver takes the next event from the stream. It never blocks.
func (x *Executor) Deliver(e *events.Event) {
	x.mu.Lock()
	x.state.Apply(e)
	if job := x.jobs[e.Request]; job != nil {
		switch e.Type {
		case events.Requested:
			if e.Service == "" {
				go x.runCall(job, e)
			} else {
				x.enqueue(e.Service, func() { x.run(job, e) })
			}
		case events.Verdict:
			job.verdict <- e
		case events.Outcome:
			x.finish(job, e, nil)
		}
	}
	if waiter := x.applied[e.Seq]; waiter != nil {
		delete(x.applied, e.Seq)
		close(waiter)
	}
	listeners := x.listeners
	x.mu.Unlock()
	for _, listener := range listeners {
		listener(e)
	}
}

// Listen has f called with each event once it is part of the state. f must not block.
func (x *Executor) Listen(f func(*events.Event)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.listeners = append(x.listeners, f)
}

// Append is Record for events on which no later decision depends. It does not
// wait for the state.
func (x *Executor) Append(es ...*events.Event) error { return x.journal.Append(es...) }

// Record appends events in one commit, and returns once the state includes them.
func (x *Executor) Record(es ...*events.Event) error {
	if err := x.journal.Append(es...); err != nil {
		return err
	}
	x.Await(es[len(es)-1].Seq)
	return nil
}

// Await returns once the state includes the event with the given seq, which has
// been appended.
func (x *Executor) Await(seq uint64) {
	x.mu.Lock()
	if x.state.Seq >= seq {
		x.mu.Unlock()
		return
	}
	waiter := x.applied[seq]
	if waiter == nil {
		waiter = make(chan struct{})
		x.applied[seq] = waiter
	}
	x.mu.Unlock()
	<-waiter
}

// View calls f with the state, which f must neither change nor keep.
func (x *Executor) View(f func(*projector.State)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	f(x.state)
}

// History returns what the log says of a service, as of this boot.
func (x *Executor) History(service string) projector.Service {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.state.Service(service).In(events.BootID())
}

// SetAlert raises the named alert of a service, or with no service of the host,
// or ends it. Nothing is recorded if it already stands that way.
func (x *Executor) SetAlert(service, rule string, raised bool, message string) error {
	var stands bool
	x.View(func(s *projector.State) {
		if _, stands = s.Service(service).Alerts[rule]; service == "" {
			_, stands = s.Alerts[rule]
		}
	})
	if raised == stands {
		return nil
	}
	e := &events.Event{Type: events.Recovered, Service: service, Rule: rule, Message: x.Clean(service, message)}
	if raised {
		e.Type = events.Alert
	}
	return x.Record(e)
}

// Config returns the configuration in force.
func (x *Executor) Config() *config.Config { return x.settings.Load().config }

// Logs returns the services' output.
func (x *Executor) Logs() *output.Folder { return x.host.Logs }

// backend returns the means to act on a service.
func (x *Executor) backend(spec *config.Service) *backend.Service {
	history := x.History(spec.Name)
	return x.host.Service(spec, backend.Known{Main: history.Main, Orphans: history.Orphans})
}

// Resolve returns the name that a service is known by. A broken one has a name too.
func (x *Executor) Resolve(name string) (string, error) {
	spec, err := x.Config().Service(name)
	if errors.Is(err, config.ErrNoService) {
		return "", err
	}
	if spec != nil {
		name = spec.Name
	}
	return name, nil
}

// Idle reports whether the daemon could exit without anyone missing it.
func (x *Executor) Idle() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, service := range x.state.Services {
		for _, held := range service.Locks {
			if held.OwnerPID != 0 {
				return false // it has to be renewed, and released when its owner ends
			}
		}
	}
	return x.working == 0
}

// Close refuses new work and waits for what is under way, or for ctx.
func (x *Executor) Close(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { x.View(func(*projector.State) { x.rested.Broadcast() }) })()
	x.mu.Lock()
	defer x.mu.Unlock()
	for x.closing = true; x.working > 0; x.rested.Wait() {
		if ctx.Err() != nil {
			return fmt.Errorf("left %s unfinished", events.Count(len(x.jobs), "request"))
		}
	}
	x.host.Close()
	return nil
}
