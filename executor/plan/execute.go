package plan

import (
	"errors"
	"fmt"
	"strings"

	"sermo/events"
	"sermo/events/redact"
	"sermo/executor"
	"sermo/projector"
)

// Execute runs a plan, once, and returns it when it has ended. Of any number of
// concurrent calls, all but one are refused.
func (d *Desk) Execute(id string, by *events.Actor) (projector.Plan, error) {
	var lists [][]byte
	counted := false
	plan, err := d.change(id, "execute", func(plan projector.Plan) (e *events.Event, err error) {
		if err := d.mayExecute(plan, by); err != nil {
			return nil, err
		}
		if lists, err = d.Manifests(plan); err != nil {
			return nil, err
		}
		d.running.Add(1)
		counted = true
		return &events.Event{Type: events.Executing, Actor: by}, nil
	})
	if counted {
		defer d.running.Done()
	}
	if err != nil {
		return plan, err
	}
	defer d.Tidy()

	for i := range plan.Steps {
		if result, err := d.runStep(plan, by, i, lists[i]); result != events.OK {
			d.undo(plan.ID, by, i)
			return d.finish(plan.ID, result, err)
		}
	}
	return d.finish(plan.ID, events.OK, nil)
}

func (d *Desk) mayExecute(plan projector.Plan, by *events.Actor) error {
	var frozen bool
	d.x.View(func(s *projector.State) { frozen = s.Frozen != nil })
	switch {
	case frozen: // each step would be blocked, and the approval spent
		return fmt.Errorf("%w: the host is frozen; plan %s waits until sermo unfreeze", ErrState, plan.ID)
	case d.closing:
		return executor.ErrClosing
	case plan.Approval != nil:
		return d.accept(plan, new(*plan.Approval)) // its key may have been struck off since
	case plan.NeedsApproval():
		return fmt.Errorf("%w: plan %s has no approval; an approver gives one with sermo approve %[2]s", ErrState, plan.ID)
	case by.Agent && (!plan.By.Agent || plan.By.UID != by.UID): // its steps run with the proposer's rights
		return fmt.Errorf("%w: without an approval, an agent may execute only its own plans", ErrForbidden)
	}
	return nil
}

// Manifests returns, for each step, the whole list of what it may touch.
func (d *Desk) Manifests(plan projector.Plan) ([][]byte, error) {
	lists := make([][]byte, len(plan.Steps))
	for i, step := range plan.Steps {
		var ok bool
		if lists[i], ok = d.manifests.get(step.Preview.Manifest); !ok {
			return nil, fmt.Errorf("%w: the list of what step %d would touch is no longer kept; propose the plan anew", ErrState, i+1)
		}
	}
	return lists, nil
}

// runStep sends a step through the gate, on behalf of the one who proposed it. An
// error means that it never became a request.
func (d *Desk) runStep(plan projector.Plan, by *events.Actor, i int, manifest []byte) (events.Result, error) {
	request, _, err := d.x.Request(plan.Steps[i].Capability, plan.Steps[i].Args)
	if err != nil {
		return events.Failed, err
	}
	if _, args := request.Capability(); args.String() != plan.Steps[i].Args.String() {
		return events.Failed, fmt.Errorf("its arguments now mean %s", args)
	}
	return d.do(request, plan, by, events.Lineage{Step: i + 1}, manifest)
}

func (d *Desk) do(request *events.Event, plan projector.Plan, by *events.Actor, lineage events.Lineage, manifest []byte) (events.Result, error) {
	lineage.Plan, lineage.Run = plan.ID, plan.Run
	request.Source, request.Actor, request.Lineage = events.Plan, plan.By, lineage
	if by.InFleet() {
		request.Fleet = &events.Remote{Executor: by}
	}
	job, err := d.x.SubmitStep(request, manifest)
	var outcome *events.Event
	if err == nil {
		outcome, err = job.Wait()
	}
	if err != nil {
		return events.Failed, err
	}
	return outcome.Result, nil
}

// undo takes back the steps that took effect, newest first. The one that failed
// did if only its postflight is to blame.
func (d *Desk) undo(id string, by *events.Actor, failed int) {
	plan, _ := d.Get(id)
	for i := failed; i >= 0; i-- {
		if result := plan.Progress[i].Result; result != events.OK && result != events.PostflightFailed {
			continue
		}
		for _, action := range restoring(plan.Steps[i].Capability, plan.Progress[i].Before) {
			request := &events.Event{Service: plan.Steps[i].Args["service"], Action: action}
			if result, _ := d.do(request, plan, by, events.Lineage{Step: i + 1, Undo: true}, nil); result != events.OK {
				break
			}
		}
	}
}

// restoring returns the actions that bring a service back to the state that a
// step's verdict recorded. There are none for a restart or reload of what ran
// already: the old process is gone, and stopping the new one would restore nothing.
func restoring(capability string, before events.State) []events.Action {
	switch {
	case capability == "service_stop" && before == events.Running:
		return []events.Action{events.Start}
	case capability == "service_stop" && before == events.Paused:
		return []events.Action{events.Start, events.Pause}
	case (capability == "service_start" || capability == "service_restart") && before == events.Stopped:
		return []events.Action{events.Stop}
	}
	return nil
}

// finish closes a plan, saying what became of each step.
func (d *Desk) finish(id string, result events.Result, cause error) (projector.Plan, error) {
	plan, err := d.Get(id)
	if err != nil {
		return plan, err
	}
	var story []string
	for i, step := range plan.Progress {
		told := string(step.Result)
		switch {
		case step.Result == "" && cause != nil:
			told, cause = "not run, "+redact.Clean(cause.Error()), nil
		case step.Result == "":
			told = "not run"
		case step.Undo == events.OK:
			told += ", undone"
		case step.Undo != "":
			told += ", undo " + string(step.Undo)
		case step.Result == events.OK && result != events.OK && plan.Steps[i].Tier != events.TierRead:
			told += ", not undone"
		}
		story = append(story, fmt.Sprintf("step %d %s", i+1, told))
	}
	if result != events.OK && result != events.Blocked && result != events.Interrupted {
		result = events.Failed
	}
	return d.record(&events.Event{Type: events.Executed, Plan: id, Run: plan.Run, Result: result, Message: strings.Join(story, "; ")})
}

// Recover closes the plans that the last daemon left executing. None is resumed.
func (d *Desk) Recover() (err error) {
	for _, plan := range d.All() {
		if plan.State == events.Executing {
			_, failure := d.finish(plan.ID, events.Interrupted, nil)
			err = errors.Join(err, failure)
		}
	}
	d.Tidy()
	return err
}
