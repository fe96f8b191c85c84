package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sermo/config"
	"sermo/events"
	"sermo/events/redact"
	"sermo/executor/backend"
	"sermo/executor/capability"
	"sermo/executor/gate"
	"sermo/projector"
)

// ErrBadCall wraps what is wrong with a capability's name or arguments.
var ErrBadCall = errors.New("cannot call that")

// Request returns the request that calls a capability, which for an action on a
// service is the ordinary one. The caller adds its source and actor.
func (x *Executor) Request(name string, args events.Args) (*events.Event, *capability.Capability, error) {
	c, err := capability.Find(name)
	if err == nil {
		args, err = c.Check(args)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrBadCall, err)
	}
	if service, ok := args["service"]; ok {
		if args["service"], err = x.Resolve(service); err != nil {
			return nil, nil, err
		}
	}
	if c.Action != "" {
		return &events.Event{Service: args["service"], Action: c.Action}, c, nil
	}
	return &events.Event{Action: events.Action(c.Name), Args: args}, c, nil
}

// call is the part of a turn that is particular to a capability.
type call struct {
	*capability.Capability
	prepared *capability.Prepared // nil if that failed
	problem  error
}

// prepare works out what the call would touch. With the manifest of an approved
// step, it only checks that this is still what it was.
func (t *turn) prepare(ctx context.Context, manifest []byte) {
	c := &call{Capability: capabilityNamed(string(t.request.Action))}
	switch {
	case c.Capability == nil:
		c.Capability, c.problem = &capability.Capability{}, fmt.Errorf("there is no capability %q", t.request.Action)
	case manifest == nil:
		c.prepared, c.problem = c.Prepare(ctx, t.capabilityHost(), t.request.Args)
	default:
		if c.prepared, c.problem = c.Recheck(ctx, t.capabilityHost(), t.request.Args, manifest); c.problem == nil {
			c.prepared.Manifest = manifest
		}
	}
	if c.problem != nil {
		c.prepared = &capability.Prepared{}
	}
	t.call, t.held = c, slices.Compact(slices.Sorted(slices.Values(c.prepared.Services)))
}

// runCall is run for a capability. It takes the turn of every service that it
// touches, in order of name, so that no lock is granted meanwhile.
func (x *Executor) runCall(job *Job, request *events.Event) {
	slots := x.changing
	if c := capabilityNamed(string(request.Action)); c != nil && c.Tier == events.TierRead {
		slots = x.reading
	}
	slots <- struct{}{}
	defer func() { <-slots }()
	t, ctx, cancel := x.newTurn(request, job.waitFor)
	defer cancel()
	if closing := t.unlessPanic(func() []*events.Event {
		t.prepare(ctx, job.manifest)
		if authority := t.callAuthority(); authority.Refuses() { // and so is not to hold up any service
			return t.refuse(t.judgeCall(ctx, authority))
		}
		return nil
	}); closing != nil {
		x.mustRecord(closing...)
		return
	}
	release := make(chan struct{})
	defer close(release)
	for _, service := range t.held {
		taken := make(chan struct{})
		x.View(func(*projector.State) { x.enqueue(service, func() { close(taken); <-release }) })
		<-taken
	}
	x.mustRecord(t.decideAndAct(ctx, job)...)
}

// callAuthority is authority for a prepared call. What is protected is out of
// everyone's reach but a package that an operator asks for by name.
func (t *turn) callAuthority() gate.Authority {
	args := t.request.Args
	if t.call.prepared.Resolved != nil {
		args = t.call.prepared.Resolved
	}
	a := t.authority(t.request, args)
	if guarded(t.request) || t.call.Name != upgrade {
		a.Protected = t.call.prepared.Protected
	}
	return a
}

func (t *turn) judgeCall(ctx context.Context, authority gate.Authority) *events.Event {
	f := gate.Facts{Request: t.request, ConfigDigest: t.digest, Authority: authority}
	if t.call.problem != nil {
		f.Obstacle = t.call.problem.Error()
	}
	if !authority.Refuses() {
		for _, name := range t.held {
			f.Touched = append(f.Touched, t.touch(ctx, name, events.Stop, events.Restart)...)
		}
	}
	t.View(func(s *projector.State) { f.Frozen = s.Frozen })
	verdict := gate.JudgeCall(f, t.call.Tier != events.TierRead)
	t.clean(verdict, "")
	return verdict
}

func (t *turn) actCall(ctx context.Context, job *Job) []*events.Event {
	t.waitFor(t.call.Name + " to finish")
	var result capability.Result
	var err error
	if t.call.Name == upgrade {
		result, err = t.upgrade(ctx)
	} else {
		result, err = t.call.Run(ctx, t.capabilityHost(), t.request.Args, t.call.prepared.Manifest)
	}
	outcome := t.request.Reply(events.Outcome)
	outcome.Result, outcome.Sandbox, job.output = events.OK, &result.Sandbox, result.Output
	if err != nil {
		outcome.Result, result.Summary = events.Failed, strings.TrimSpace(err.Error()+"\n"+result.Summary)
	}
	t.clean(outcome, result.Summary)
	return []*events.Event{outcome}
}

// Assessment is what can be said of a request before it is made.
type Assessment struct {
	gate.Authority
	Preview  events.Preview
	Manifest []byte // the whole list of what it would touch
}

// Assess previews a request from Request, and asks policy about it. It leaves out
// locks and guards, which may have changed by the time that it runs.
func (x *Executor) Assess(request *events.Event) (Assessment, error) {
	t, ctx, cancel := x.newTurn(request, func(string) {})
	defer cancel()
	if request.Service != "" {
		if t.spec == nil {
			return Assessment{}, t.broken
		}
		return x.assessAction(ctx, request, t.spec)
	}
	x.reading <- struct{}{}
	defer func() { <-x.reading }()
	if t.prepare(ctx, nil); t.call.problem != nil {
		return Assessment{}, fmt.Errorf("%w: %s", ErrBadCall, redact.Clean(t.call.problem.Error()))
	}
	return Assessment{t.callAuthority(), t.call.prepared.Preview, t.call.prepared.Manifest}, nil
}

// assessAction words its preview so that it stays true, whatever earlier steps or
// the time until approval do to the service.
func (x *Executor) assessAction(ctx context.Context, request *events.Event, spec *config.Service) (Assessment, error) {
	if obstacle := x.backend(spec).Obstacle(ctx, request.Action, backend.Status{}); request.Action == events.Reload && obstacle != "" {
		return Assessment{}, fmt.Errorf("%w: %s", ErrBadCall, obstacle)
	}
	status := x.status(request.Service, x.locks.List(), events.Now(), true)
	p := events.Preview{Summary: fmt.Sprintf("%s %s, which for now is %s", request.Action, request.Service, status.State)}
	if status.PID != 0 {
		p.Summary += fmt.Sprintf(" (pid %d)", status.PID)
	}
	switch request.Action {
	case events.Start:
		p.Undo = "stop it again, if it is this step that starts it"
	case events.Stop:
		p.Undo = "start it again, if it is this step that stops it"
	case events.Restart:
		p.Summary += "; only if it is stopped by then can this be undone, by a stop"
	}
	return Assessment{Authority: x.serviceAuthority(request, spec), Preview: p}, nil
}
