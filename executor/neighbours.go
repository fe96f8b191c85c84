package executor

import (
	"context"
	"errors"
	"slices"

	"sermo/config"
	"sermo/events"
	"sermo/executor/gate"
	"sermo/executor/initscript"
	"sermo/executor/probe"
	"sermo/projector"
)

// neighbours gathers the facts on each service that the init system would act on
// along with the request's own.
func (t *turn) neighbours(ctx context.Context) (touched []gate.Touch, err error) {
	reaches, err := t.service.Reaches(ctx, t.request.Action, t.before, t.anyCouldObject)
	for _, reach := range reaches {
		for _, touch := range t.touch(ctx, reach.Job, reach.Action) {
			if reach.Action != events.Start {
				touch.Authority.Protected = protected(t.request, touch.Service)
			}
			touched = append(touched, touch)
		}
	}
	return touched, err
}

// anyCouldObject spares a start the tracing of all that it pulls in, if nothing that
// it reaches could refuse it. What a stop or restart is passed on to is always traced.
func (t *turn) anyCouldObject() (could bool) {
	cfg := t.Config()
	t.View(func(s *projector.State) {
		for _, service := range s.Services {
			could = could || service.Locks != nil
		}
	})
	for _, spec := range cfg.Services {
		could = could || spec.Name != t.spec.Name && len(spec.Guards) > 0
	}
	return could || guarded(t.request) || len(cfg.Broken) > 0 || !t.locks.List().Empty()
}

// touch gathers the facts on something else that the request would act on, if
// that is a service.
func (t *turn) touch(ctx context.Context, name string, actions ...events.Action) []gate.Touch {
	touch := gate.Touch{Actions: actions}
	touch.Service, touch.Broken = t.Config().Service(name)
	if errors.Is(touch.Broken, config.ErrNoService) {
		return nil
	}
	if touch.Service != nil {
		spec := touch.Service.Current(initscript.Read)
		if slices.Equal(actions, []events.Action{events.Restart}) { // it is sure to go down, and has to come back
			touch.Preflight = cleaned(spec, t.askPreflight(ctx, spec))
		}
		touch.Guards = cleaned(spec, t.askGuards(ctx, spec, actions...))
		touch.Locks = t.activeLocks(t.locks.List(), spec.Name)
	}
	return []gate.Touch{touch}
}

// cleaned takes another service's secrets out of its probes' answers.
func cleaned(spec *config.Service, answers map[string]probe.Answer) map[string]probe.Answer {
	for name, answer := range answers {
		answer.Detail = clean(spec, answer.Detail)
		answers[name] = answer
	}
	return answers
}
