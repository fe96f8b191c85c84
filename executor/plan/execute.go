package plan

import (
	"errors"
	"fmt"
	"strings"

	"sermo/events"
	"sermo/executor"
	"sermo/projector"
	"sermo/signer/approval"
)

// Execute runs a plan, once, and returns it when it has ended. Of any number of
// concurrent calls, all but one are refused.
func (d *Desk) Execute(id string, by *events.Actor) (projector.Plan, error) {
	var lists [][]byte
	counted := false
	plan, err := d.change(id, "execute", func(plan projector.Plan) (e *events.Event, err error) {
		if err := d.mayExecute(plan); err != nil {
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

	result := events.OK
	for i := range plan.Steps {
		if result = d.runStep(plan, i, lists[i]); result != events.OK {
			d.undo(plan.ID, i)
			break
		}
	}
	return d.finish(plan.ID, result)
}

func (d *Desk) mayExecute(plan projector.Plan) error {
	switch {
	case d.closing:
		return executor.ErrClosing
	case plan.Approval == nil && plan.NeedsApproval():
		return fmt.Errorf("%w: plan %s has no approval; an approver gives one with sermo approve %[2]s", ErrState, plan.ID)
	case plan.Approval == nil:
		return nil
	}
	a := *plan.Approval // its key may have been struck off since
	return approval.Accept(&a, a.OfPlan(plan.ID, plan.Proposal), d.origin, d.x.Config().ApproversFile())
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

// runStep sends a step through the gate, on behalf of the one who proposed it.
func (d *Desk) runStep(plan projector.Plan, i int, manifest []byte) events.Result {
	request, _, err := d.x.Request(plan.Steps[i].Capability, plan.Steps[i].Args)
	if err != nil {
		return events.Failed // its service has left the configuration
	}
	if _, args := request.Capability(); args.String() != plan.Steps[i].Args.String() {
		return events.Failed // or the name now stands for another
	}
	return d.do(request, plan, events.Lineage{Step: i + 1}, manifest)
}

func (d *Desk) do(request *events.Event, plan projector.Plan, lineage events.Lineage, manifest []byte) events.Result {
	lineage.Plan, lineage.Run = plan.ID, plan.Run
	request.Source, request.Actor, request.Lineage = events.Plan, plan.By, lineage
	job, err := d.x.SubmitStep(request, manifest)
	var outcome *events.Event
	if err == nil {
		outcome, err = job.Wait()
	}
	if err != nil {
		return events.Failed
	}
	return outcome.Result
}

// undo takes back the steps before the one that failed, newest first, by
// restoring the state that each one's verdict recorded.
func (d *Desk) undo(id string, failed int) {
	plan, _ := d.Get(id)
	for i := failed - 1; i >= 0; i-- {
		action := events.Action(strings.TrimPrefix(plan.Steps[i].Capability, "service_"))
		if undo, ok := executor.Undo(action, plan.Progress[i].Before); ok {
			d.do(&events.Event{Service: plan.Steps[i].Args["service"], Action: undo}, plan, events.Lineage{Step: i + 1, Undo: true}, nil)
		}
	}
}

// finish closes a plan, saying what became of each step.
func (d *Desk) finish(id string, result events.Result) (projector.Plan, error) {
	plan, err := d.Get(id)
	if err != nil {
		return plan, err
	}
	var story []string
	for i, step := range plan.Progress {
		told := string(step.Result)
		switch {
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
	return d.record(&events.Event{Type: events.Executed, Lineage: events.Lineage{Plan: id, Run: plan.Run}, Result: result, Message: strings.Join(story, "; ")})
}

// Recover closes the plans that the last daemon left executing. None is resumed.
func (d *Desk) Recover() (err error) {
	for _, plan := range d.All() {
		if plan.State == events.Executing {
			_, failure := d.finish(plan.ID, events.Interrupted)
			err = errors.Join(err, failure)
		}
	}
	d.Tidy()
	return err
}
