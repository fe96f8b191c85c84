package executor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/executor/backend"
	"sermo/executor/gate"
	"sermo/executor/parallel"
	"sermo/executor/probe"
	"sermo/projector"
)

// DryRun returns the verdict that a request would get now. It runs the probes,
// and records and changes nothing.
func (x *Executor) DryRun(request *events.Event) (*events.Event, error) {
	if err := x.resolveTarget(request); err != nil {
		return nil, err
	}
	t, ctx, cancel := x.newTurn(request, func(string) {})
	defer cancel()
	if request.Service == "" {
		t.prepare(ctx, nil)
	}
	return t.judge(ctx, true), nil
}

// judge gathers the facts and asks the gate.
func (t *turn) judge(ctx context.Context, dry bool) *events.Event {
	if t.call != nil {
		return t.judgeCall(ctx, t.callAuthority())
	}
	f := gate.Facts{
		Request: t.request, ConfigDigest: t.digest, Service: t.spec, Broken: t.broken,
		Authority: t.serviceAuthority(t.request, t.spec),
	}
	if t.spec != nil && !f.Authority.Refuses() {
		t.gather(ctx, &f, dry)
	}
	t.View(func(s *projector.State) { f.Frozen = s.Frozen })
	f.History, f.Now, f.Late = t.History(t.request.Service), events.Now(), ctx.Err() != nil
	verdict := gate.Judge(f)
	t.clean(verdict, "")
	return verdict
}

// gather asks the host. The slow questions come first, so that the answers that
// change fastest are fresh when the action begins.
func (t *turn) gather(ctx context.Context, f *gate.Facts, dry bool) {
	action := t.request.Action
	if action.Serves() {
		f.Preflight = t.askPreflight(ctx, t.spec)
	}
	if needsApply(action, t.History(t.spec.Name).State) {
		f.Needs = t.needs(ctx, dry)
	}
	f.Guards = t.askGuards(ctx, t.spec, action)

	t.service = t.backend(t.spec)
	t.service.Waiting = t.waitFor
	traced := func() {}
	if t.spec.Unit != "" { // systemd answers both sets of questions in one go
		traced = parallel.Aside(func() { t.service.Trace(ctx, action) })
	}
	var err error
	t.before, err = t.observe(t.service)
	if traced(); err == nil && !dry {
		err = t.recordChange(t.spec.Name, t.before)
	}
	if err != nil {
		f.Obstacle = "cannot tell what state it is in: " + err.Error()
	} else {
		f.Obstacle = t.service.Obstacle(ctx, action, t.before)
	}
	if f.Obstacle == "" {
		if f.Touched, err = t.neighbours(ctx); err != nil && ctx.Err() == nil {
			f.Obstacle = "cannot tell what else it would affect: " + err.Error()
		}
	}
	f.State, f.Locks = t.before.State, t.activeLocks(t.locks.List(), t.spec.Name)
}

func (t *turn) askPreflight(ctx context.Context, spec *config.Service) map[string]probe.Answer {
	return t.ask(ctx, "preflight", probesOf(spec.CurrentPreflight()), t.subject(spec).Run)
}

func (t *turn) askGuards(ctx context.Context, spec *config.Service, actions ...events.Action) map[string]probe.Answer {
	guards := map[string]*config.Probe{}
	for name, guard := range spec.Guards {
		if slices.ContainsFunc(actions, guard.Covers) {
			guards[name] = guard.Probe()
		}
	}
	return t.ask(ctx, "guard", guards, t.subject(spec).Run)
}

// lookTimeout bounds a question to a back end.
const lookTimeout = 10 * time.Second

func (x *Executor) observe(service *backend.Service) (backend.Status, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookTimeout)
	defer cancel()
	return service.Observe(ctx)
}

func (x *Executor) subject(spec *config.Service) probe.Subject {
	return probe.Subject{Runs: spec.Runs, Family: x.host.Probes(), Members: x.backend(spec).Members}
}

// Probe asks one of a service's probes.
func (x *Executor) Probe(ctx context.Context, spec *config.Service, p *config.Probe) probe.Answer {
	return x.subject(spec).Run(ctx, p)
}

func probesOf(checks map[string]config.Check) map[string]*config.Probe {
	probes := make(map[string]*config.Probe, len(checks))
	for name, check := range checks {
		probes[name] = &check.Probe
	}
	return probes
}

// ask runs probes side by side.
func (t *turn) ask(ctx context.Context, kind string, probes map[string]*config.Probe, run func(context.Context, *config.Probe) probe.Answer) map[string]probe.Answer {
	answers, pending := map[string]probe.Answer{}, maps.Clone(probes)
	var mu sync.Mutex
	announce := func() {
		if len(pending) > 0 {
			t.waitFor(fmt.Sprintf(`%s "%s"`, kind, strings.Join(slices.Sorted(maps.Keys(pending)), `", "`)))
		}
	}
	announce()
	var waits []func()
	for name, p := range probes {
		waits = append(waits, parallel.Aside(func() {
			answer := run(ctx, p)
			mu.Lock()
			defer mu.Unlock()
			answers[name] = answer
			delete(pending, name)
			announce()
		}))
	}
	for _, wait := range waits {
		wait()
	}
	return answers
}

// needs finds out whether each needed service runs and passes its postflight.
func (t *turn) needs(ctx context.Context, dry bool) (needs []gate.Need) {
	for _, name := range t.spec.Needs {
		need := gate.Need{Service: name}
		if !dry || !t.wouldPull(t.request, name) {
			need.Problem = t.unready(ctx, name)
		} else if verdict, err := t.DryRun(pull(t.request, name)); err == nil && !verdict.IsApproved() {
			_, cause := gate.Refusal(verdict)
			need.Problem = "its start would be refused, " + cause
		}
		needs = append(needs, need)
	}
	return needs
}

func (t *turn) unready(ctx context.Context, name string) (problem string) {
	spec, err := t.Config().Service(name)
	if err != nil {
		return "its configuration is broken"
	}
	switch status, _ := t.observe(t.backend(spec)); {
	case status.State != events.Running && t.History(name).Hold.By != "":
		return "it was stopped on purpose; start it first"
	case status.State != events.Running:
		return "it is " + string(status.State)
	}
	answers := t.ask(ctx, name+"'s postflight", probesOf(spec.Postflight), t.subject(spec).Run)
	for _, check := range gate.Checks(events.CheckPostflight, spec.Postflight, answers) {
		if check.Fails() {
			return t.Clean(name, check.Title()+" fails: "+check.Detail)
		}
	}
	return ""
}

// postflight asks each probe until it passes, its timeout is up, or the service dies.
func (t *turn) postflight(ctx context.Context) []events.Check {
	if len(t.spec.Postflight) == 0 {
		return nil
	}
	ctx, cancel := t.service.WhileRunning(ctx)
	defer cancel()
	answers := t.ask(ctx, "postflight", probesOf(t.spec.Postflight), t.subject(t.spec).Await)
	return gate.Checks(events.CheckPostflight, t.spec.Postflight, answers)
}
