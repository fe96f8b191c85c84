package backend

import (
	"context"
	"fmt"
	"slices"
	"strings"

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

// lockedDependent keeps a lock from being got round by way of something that the
// locked service requires.
func (s *Service) lockedDependent(ctx context.Context, action events.Action) (obstacle string) {
	dependents, err := s.dependents(ctx, action)
	if err != nil {
		return "cannot tell what depends on it: " + err.Error()
	}
	for _, dependent := range dependents {
		service := s.host.serviceOf(dependent)
		for _, held := range s.host.locks.List().Of(service) {
			if held.Stale(events.Now()) == "" {
				return fmt.Sprintf("that would also %s %s, on which lock %q is held", action, service, held.Name)
			}
		}
	}
	return ""
}

// serviceOf returns the name that a unit or script goes by. The daemon has looked
// at every configured service, so any other goes by its own.
func (h *Host) serviceOf(job string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if service, ok := h.services[job]; ok {
		return service
	}
	return strings.TrimSuffix(job, ".service")
}

func (u systemd) trace(ctx context.Context, _ events.Action) (active []string, err error) {
	for queue, i := []string{u.unit}, 0; i < len(queue); i++ {
		var state string
		var lists [4][]string
		if err := u.bus.read(ctx, queue[i], property{unitInterface, "ActiveState", &state},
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
