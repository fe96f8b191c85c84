// Package monitor notices what a service needs and asks for it. It is an ordinary
// client of the executor: it cannot act, and whether a request is too soon is
// for the gate to say.
package monitor

import (
	"context"
	"sync"

	"sermo/config"
	"sermo/events"
	"sermo/executor"
)

// Monitor keeps services running and evaluates their rules.
type Monitor struct {
	x *executor.Executor

	mu         sync.Mutex
	watches    map[string]*watch
	dependents map[string][]*watch // by the service that they need
}

// New returns a monitor that watches nothing yet.
func New(x *executor.Executor) *Monitor {
	m := &Monitor{x: x}
	x.Listen(m.notice)
	return m
}

// Watch makes cfg what is watched, until ctx ends. A service whose configuration
// has not changed keeps what its rules have seen.
func (m *Monitor) Watch(ctx context.Context, cfg *config.Config) {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.watches
	m.watches, m.dependents = map[string]*watch{}, map[string][]*watch{}
	for name, spec := range cfg.Services {
		w := old[name]
		if w != nil && w.spec.Equal(spec) {
			delete(old, name)
		} else {
			w = newWatch(ctx, m.x, spec)
		}
		m.watches[name] = w
		for _, need := range spec.Needs {
			m.dependents[need] = append(m.dependents[need], w)
		}
	}
	for _, w := range old {
		w.cancel()
	}
}

// notice wakes whichever watches an event may matter to.
func (m *Monitor) notice(e *events.Event) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch e.Type {
	case events.Unfrozen:
		for _, w := range m.watches {
			w.wake()
		}
	case events.Outcome, events.Observed, events.Recovered, events.Released, events.Reclaimed:
		if w := m.watches[e.Service]; w != nil {
			w.wake()
		}
		for _, w := range m.dependents[e.Service] {
			w.wake()
		}
	}
}
