package daemon

import (
	"errors"
	"maps"
	"net/http"
	"slices"

	"sermo/cmd/internal/api"
	"sermo/events"
	"sermo/executor/capability"
	"sermo/projector"
	"sermo/signer/approval"
)

func (d *daemon) listPlans(c *call) error {
	d.catchUp()
	return c.reply(api.Plans{Plans: append([]projector.Plan{}, d.plans.All()...)})
}

// catchUp waits for the state to include all that a follower of the log has seen.
func (d *daemon) catchUp() {
	_, last := d.journal.Bounds()
	d.executor.Await(last)
}

// replyPlan answers with a plan, or the error that came in its place.
func (c *call) replyPlan(plan projector.Plan, err error) error {
	if err != nil {
		return err
	}
	return c.reply(plan)
}

func (d *daemon) showPlan(c *call) error {
	d.catchUp()
	plan, err := d.plans.Get(c.PathValue("id"))
	if err != nil || c.URL.Query().Get("all") != "true" {
		return c.replyPlan(plan, err)
	}
	lists, _ := d.plans.Manifests(plan) // a closed plan has only its preview
	plan.Steps = slices.Clone(plan.Steps)
	for i, list := range lists {
		if list != nil {
			plan.Steps[i].Preview.Items = capability.Listing(list)
		}
	}
	return c.reply(plan)
}

func (d *daemon) proposePlan(c *call) error {
	var body api.Propose
	if err := errors.Join(c.decode(&body), optionalID(&body.Run)); err != nil {
		return err
	}
	return c.replyPlan(d.propose(body, &c.Actor))
}

func (d *daemon) propose(body api.Propose, by *events.Actor) (projector.Plan, error) {
	proposal := events.Proposal{Goal: body.Goal}
	for _, step := range body.Steps {
		proposal.Steps = append(proposal.Steps, events.Step{Capability: step.Capability, Args: step.Args})
	}
	return d.plans.Propose(proposal, by, body.Run, body.DryRun)
}

func (d *daemon) approvePlan(c *call) error {
	var body events.Approval
	if err := c.decode(&body); err != nil {
		return err
	}
	return c.replyPlan(d.plans.Approve(c.PathValue("id"), body, &c.Actor))
}

func (d *daemon) rejectPlan(c *call) error {
	var body api.Reason
	if err := c.decode(&body); err != nil {
		return err
	}
	return c.replyPlan(d.plans.Reject(c.PathValue("id"), body.Reason, &c.Actor))
}

func (d *daemon) executePlan(c *call) error {
	return c.replyPlan(d.plans.Execute(c.PathValue("id"), &c.Actor))
}

func (d *daemon) approvers(c *call) error {
	keys, err := approval.ReadKeys(d.executor.Config().ApproversFile())
	if err != nil {
		return err
	}
	if len(keys.Names) == 0 {
		return &api.Error{Status: http.StatusForbidden, Message: "this host has no approver yet, and being root is not enough\n" + keys.Enrol()}
	}
	return c.reply(api.Approvers{Origin: d.journal.Origin(), Keys: slices.Sorted(maps.Keys(keys.Names))})
}
