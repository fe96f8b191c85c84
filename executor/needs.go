package executor

import (
	"slices"

	"sermo/events"
)

// startNeeds brings up what a start or restart needs, outside the workers. It
// starts nothing that was stopped on purpose, and nothing on behalf of a rule.
// Whether the needs are ready in the end is for the gate to say.
func (x *Executor) startNeeds(job *Job) {
	request := job.request
	spec, _ := x.Config().Service(request.Service)
	if spec == nil || !needsApply(request.Action, x.History(request.Service).State) {
		return
	}
	for _, need := range spec.Needs {
		job.waitFor(need + " to be ready")
		x.mu.Lock()
		pulling := &x.worker(need).pulling
		x.mu.Unlock()
		pulling.Lock()
		_ = x.inTurn(need, func() error { return x.look(need) }) // behind its open requests
		if x.wouldPull(request, need) && !x.doomed(*request) {
			_, _ = x.Do(pull(request, need))
		}
		pulling.Unlock()
	}
	job.waitFor("its turn")
}

func needsApply(action events.Action, state events.State) bool {
	return action == events.Restart || action == events.Start && !state.Up()
}

func (x *Executor) wouldPull(request *events.Event, need string) bool {
	history := x.History(need)
	return !history.State.Up() && history.Hold.By == "" &&
		(request.Source == events.Manual || request.Source == events.Boot && history.Booted != events.BootID())
}

func pull(request *events.Event, need string) *events.Event {
	return &events.Event{Service: need, Action: events.Start, Source: request.Source, Actor: request.Actor, Reason: "needed by " + request.Service}
}

// doomed reports whether the request would be refused even with its needs up.
func (x *Executor) doomed(request events.Event) bool {
	verdict, err := x.DryRun(&request)
	return err != nil || slices.ContainsFunc(verdict.Checks, func(c events.Check) bool {
		return c.Fails() && c.Kind != events.CheckNeeds && c.Kind != events.CheckPreflight
	})
}
