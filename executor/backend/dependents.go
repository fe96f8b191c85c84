package backend

import (
	"context"
	"slices"
	"strings"

	"sermo/config"
	"sermo/events"
	"sermo/executor/proc"
)

// dependents returns the running units or scripts that the init system would stop
// or restart along with the service. It asks once in a request.
func (s *Service) dependents(ctx context.Context, action events.Action) (_ []string, err error) {
	system, ok := s.driver.(initSystem)
	if ok && !s.traced && (action == events.Stop || action == events.Restart) {
		s.affected, err = system.trace(ctx, action)
		s.traced = err == nil
	}
	return s.affected, err
}

// Trace asks ahead of time what Reaches will need, which reports any failure.
func (s *Service) Trace(ctx context.Context, action events.Action) { _, _ = s.dependents(ctx, action) }

// Reach is what the init system would do to another unit or script on the way.
type Reach struct {
	Job    string
	Action events.Action
}

// Reaches traces an action through the init system's dependencies, so that no lock
// or guard can be got round by way of a neighbour. What a start pulls in takes several
// more questions, which are asked only if startMatters.
func (s *Service) Reaches(ctx context.Context, action events.Action, status Status, startMatters func() bool) (reaches []Reach, err error) {
	if status.State.Up() {
		var dependents []string
		dependents, err = s.dependents(ctx, action)
		for _, job := range dependents {
			reaches = append(reaches, Reach{job, action})
		}
	}
	if u, ok := s.driver.(systemd); ok && err == nil && (action == events.Start || action == events.Restart) && startMatters() {
		var pulled []Reach
		pulled, err = u.traceStart(ctx)
		reaches = append(reaches, pulled...)
	}
	return reaches, err
}

// traceStart returns the stopped units that a start pulls in, and the running ones
// that conflict with any of those.
func (u systemd) traceStart(ctx context.Context) (reaches []Reach, err error) {
	for queue, i := []Reach{{u.unit, events.Start}}, 0; i < len(queue); i++ {
		var state string
		var pulls [3][]string
		var foes [2][]string
		if err := u.bus.read(ctx, queue[i].Job, property{unitInterface, "ActiveState", &state}); err != nil {
			return nil, err
		}
		if i > 0 && isDown(state) != (queue[i].Action == events.Start) {
			continue // it is that way already
		} else if i > 0 {
			reaches = append(reaches, queue[i])
		}
		var starts, stops []string
		if queue[i].Action == events.Stop {
			stops, err = systemd{u.Service, u.bus, queue[i].Job}.trace(ctx, events.Stop)
		} else {
			err = u.bus.read(ctx, queue[i].Job, property{unitInterface, "Requires", &pulls[0]}, property{unitInterface, "Wants", &pulls[1]},
				property{unitInterface, "BindsTo", &pulls[2]}, property{unitInterface, "Conflicts", &foes[0]}, property{unitInterface, "ConflictedBy", &foes[1]})
			starts, stops = slices.Concat(pulls[:]...), slices.Concat(foes[:]...)
		}
		if err != nil {
			return nil, err
		}
		for n, unit := range slices.Concat(starts, stops) {
			next := Reach{unit, events.Start}
			if n >= len(starts) {
				next.Action = events.Stop
			}
			if !slices.Contains(queue, next) && !slices.Contains(everyUnitHas, unit) {
				queue = append(queue, next)
			}
		}
	}
	return reaches, nil
}

// everyUnitHas are the default dependencies, which on a running host are met.
var everyUnitHas = []string{"sysinit.target", "system.slice", "shutdown.target"}

// SpareDatabases prepares for a stop that another program may ask systemd for, so
// that it ends no database with SIGKILL.
func (s *Service) SpareDatabases(ctx context.Context) error {
	if u, ok := s.driver.(systemd); ok {
		return u.prepareStop(ctx, events.Restart)
	}
	return nil
}

// isDatabase goes by the configuration too, all of which the daemon has looked at.
func (h *Host) isDatabase(unit string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.services[unit] != nil && h.services[unit].IsDatabase() || config.IsDatabase(unit)
}

func (u systemd) trace(ctx context.Context, _ events.Action) (active []string, err error) {
	for queue, i := []string{u.unit}, 0; i < len(queue); i++ {
		var state string
		var lists [4][]string
		first := property{unitInterface, "ActiveState", &state}
		if i == 0 && u.isService() && u.unit == u.spec.Unit { // which spares a restart one more question
			first = property{serviceInterface, "KillMode", &u.killMode}
		}
		if err := u.bus.read(ctx, queue[i], first,
			property{unitInterface, "RequiredBy", &lists[0]}, property{unitInterface, "BoundBy", &lists[1]},
			property{unitInterface, "ConsistsOf", &lists[2]}, property{unitInterface, "PropagatesStopTo", &lists[3]}); err != nil {
			return nil, err
		}
		if i > 0 && !isDown(state) {
			active = append(active, queue[i])
		}
		for _, unit := range slices.Concat(lists[:]...) {
			if !slices.Contains(queue, unit) {
				queue = append(queue, unit)
			}
		}
	}
	slices.Sort(active)
	return active, nil
}

func (o openrc) trace(ctx context.Context, action events.Action) ([]string, error) {
	if action == events.Restart || !o.native() {
		return nil, nil
	}
	result, err := proc.Command{Argv: o.rcService("needsme", "--quiet"), Family: o.host.Probes()}.Run(ctx)
	return slices.DeleteFunc(strings.Fields(result.Output), func(name string) bool { return name == o.name || !(openrc{name: name}).marked("started") }), err
}
