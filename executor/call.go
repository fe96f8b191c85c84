package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sermo/config"
	"sermo/events"
	"sermo/events/redact"
	"sermo/executor/capability"
	"sermo/executor/gate"
	"sermo/executor/proc"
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

// runCall is run for a capability. Changes go one at a time, and each takes the
// turn of every service that it touches, so that no lock is granted meanwhile.
func (x *Executor) runCall(job *Job, request *events.Event) {
	slots := x.changing
	if c := capabilityNamed(string(request.Action)); c != nil && c.Tier == events.TierRead {
		slots = x.reading
	}
	slots <- struct{}{}
	defer func() { <-slots }()
	t, ctx, cancel := x.newTurn(request, job.waitFor)
	defer cancel()
	if closing := t.unlessPanic(func() []*events.Event { t.prepare(ctx, job.manifest); return nil }); closing != nil {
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
	if guarded(t.request) || t.call.Name != "package_upgrade" {
		a.Protected = t.call.prepared.Protected
	}
	return a
}

func (t *turn) judgeCall(ctx context.Context) *events.Event {
	f := gate.CallFacts{Changes: t.call.Tier != events.TierRead}
	f.Request, f.ConfigDigest, f.Authority = t.request, t.digest, t.callAuthority()
	if t.call.problem != nil {
		f.Obstacle = t.call.problem.Error()
	}
	for _, name := range t.held {
		var touched gate.Facts
		if touched.Service, touched.Broken = t.Config().Service(name); touched.Service != nil && !f.Authority.Refuses() {
			touched.Guards = t.askGuards(ctx, touched.Service, gate.Touches...)
			for guard, answer := range touched.Guards {
				answer.Detail = t.Clean(name, answer.Detail)
				touched.Guards[guard] = answer
			}
			touched.Locks = t.activeLocks(t.locks.List(), name)
		}
		if !f.Authority.Refuses() {
			f.Touched = append(f.Touched, touched)
		}
	}
	t.View(func(s *projector.State) { f.Frozen = s.Frozen })
	verdict := gate.JudgeCall(f)
	t.clean(verdict, "")
	return verdict
}

func (t *turn) actCall(ctx context.Context, job *Job) []*events.Event {
	t.waitFor(t.call.Name + " to finish")
	result, err := t.call.Run(ctx, t.capabilityHost(), t.request.Args, t.call.prepared.Manifest)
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
		return Assessment{Authority: x.serviceAuthority(request, t.spec), Preview: x.previewAction(request)}, nil
	}
	x.reading <- struct{}{}
	defer func() { <-x.reading }()
	if t.prepare(ctx, nil); t.call.problem != nil {
		return Assessment{}, fmt.Errorf("%w: %s", ErrBadCall, redact.Clean(t.call.problem.Error()))
	}
	return Assessment{t.callAuthority(), t.call.prepared.Preview, t.call.prepared.Manifest}, nil
}

func (x *Executor) previewAction(request *events.Event) events.Preview {
	status := x.status(request.Service, x.locks.List(), events.Now(), true)
	p := events.Preview{Summary: fmt.Sprintf("%s %s, which is %s", request.Action, request.Service, status.State)}
	if status.PID != 0 {
		p.Summary += fmt.Sprintf(" (pid %d)", status.PID)
	}
	switch undo, _ := Undo(request.Action, status.State); {
	case undo != "":
		p.Undo = fmt.Sprintf("%s it again, if it is still %s when this runs", undo, status.State)
	case request.Action == events.Start, request.Action == events.Stop:
		p.Undo = "none is needed, since this would change nothing"
	}
	return p
}

// Undo returns the action that brings a service back to the state that it was in
// before another. There is none for a restart or reload of what ran already:
// the old process is gone, and stopping the new one would restore nothing.
func Undo(action events.Action, before events.State) (undo events.Action, ok bool) {
	switch {
	case action == events.Stop && before.Up():
		return events.Start, true
	case (action == events.Start || action == events.Restart) && before == events.Stopped:
		return events.Stop, true
	}
	return "", false
}

// capabilityHost is what capabilities may know of the daemon.
func (x *Executor) capabilityHost() capability.Host {
	cfg := x.Config()
	return capability.Host{
		Paths: cfg.Paths, Config: cfg.File, AllowUnconfined: cfg.Sandbox.AllowUnconfined,
		Status: func(service string) (any, error) { return x.Status(service) },
		Logs: func(service string, lines int) (string, error) {
			var text strings.Builder
			log := x.Logs().Log(service)
			if spec := cfg.Services[service]; spec == nil || spec.Unit != "" {
				return x.unitLog(service, lines)
			}
			const most = 256 << 10
			err := log.Copy(context.Background(), &text, max(log.Back(lines), log.End()-most), false)
			return x.secrets(service).Strip(text.String()), err
		},
		Services: func() (all []capability.Service) {
			for _, name := range x.services() {
				if spec, _ := cfg.Service(name); spec != nil {
					all = append(all, x.describe(spec))
				}
			}
			return all
		},
	}
}

// unitLog asks systemd for what one of its units has printed.
func (x *Executor) unitLog(service string, lines int) (string, error) {
	spec, err := x.Config().Service(service)
	if err != nil || spec.Unit == "" {
		return "", cmp.Or(err, errors.New("sermo does not have its output"))
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookTimeout)
	defer cancel()
	argv := config.Argv{"journalctl", "--no-pager", "--quiet", "--unit=" + spec.Unit, fmt.Sprint("--lines=", lines)}
	result, err := proc.Command{Argv: argv, Family: x.host.Probes()}.Run(ctx)
	return x.secrets(service).Strip(result.Output), err
}

func (x *Executor) describe(spec *config.Service) capability.Service {
	s := capability.Service{
		Name: spec.Name, Unit: spec.Unit, Main: x.History(spec.Name).Main, Stop: spec.Stop, Protected: spec.Protected(),
		Exes: spec.Programs(),
	}
	s.Members = func() []proc.Info {
		ctx, cancel := context.WithTimeout(context.Background(), lookTimeout)
		defer cancel()
		members, _ := x.backend(spec).Members(ctx)
		return members
	}
	return s
}
