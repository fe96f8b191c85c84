package daemon

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"sermo/cmd/internal/api"
	"sermo/events"
	"sermo/events/redact"
	"sermo/executor"
	"sermo/executor/capability"
	"sermo/executor/gate"
	"sermo/signer/journal"
)

func (d *daemon) capabilities(c *call) error {
	var reply api.Capabilities
	for _, offered := range capability.All() {
		reply.Capabilities = append(reply.Capabilities, api.Capability{Name: offered.Name, Description: offered.Description, Tier: offered.Tier, Schema: offered.Schema})
	}
	return c.reply(reply)
}

func (d *daemon) policy(c *call) error { return c.reply(d.executor.Policy()) }

// optionalID checks the id of a run or a plan that a caller may have left out.
func optionalID(id *string) (err error) {
	if *id != "" {
		*id, err = events.ParseID(*id)
	}
	return badRequest(err)
}

func (d *daemon) callCapability(c *call) error {
	var body api.Call
	if err := errors.Join(c.decode(&body), optionalID(&body.Run)); err != nil {
		return err
	}
	called, err := d.call(body, &events.Event{Source: events.Manual, Actor: &c.Actor})
	if err != nil {
		return err
	}
	return c.reply(called)
}

// call runs a capability with the id, source and actor of from.
func (d *daemon) call(body api.Call, from *events.Event) (called api.Called, err error) {
	request, offered, err := d.executor.Request(body.Capability, body.Args)
	if err != nil {
		return called, err
	}
	request.Request, request.Source, request.Actor, request.Fleet = from.Request, from.Source, from.Actor, from.Fleet
	request.Reason, request.Run = body.Reason, body.Run
	switch {
	case body.ReadOnly && offered.Tier != events.TierRead:
		return called, &api.Error{Status: http.StatusForbidden, Message: offered.Name + " changes the host, so it can only be proposed, in a plan"}
	case body.DryRun:
		return d.dryRun(request, true)
	case request.Actor.Agent && d.journal.Low():
		return called, journal.ErrFull
	}
	job, err := d.executor.Submit(request)
	if err == nil {
		called.Event, err = job.Wait()
		called.Output = job.Output()
	}
	return called, err
}

// dryRun returns the verdict that request would get, and the result of a refusal.
func (d *daemon) dryRun(request *events.Event, preview bool) (called api.Called, err error) {
	if called.Event, err = d.executor.DryRun(request); err != nil {
		return called, err
	}
	if called.DryRun = true; !called.IsApproved() {
		called.Result, called.Message = gate.Refusal(called.Event)
	} else if preview {
		var a executor.Assessment
		a, err = d.executor.Assess(request)
		if called.Preview = &a.Preview; request.Actor.Agent { // nothing would record that it had seen them
			a.Preview.Items = nil
		}
	}
	return called, err
}

// recordRun records what an agent reports of its run.
func (d *daemon) recordRun(c *call) error {
	var body api.RunEvent
	if err := errors.Join(c.decode(&body), optionalID(&body.Run), optionalID(&body.Plan)); err != nil {
		return err
	}
	if body.Run == "" || !slices.Contains([]events.Type{events.RunStarted, events.ModelCall, events.Flagged, events.RunEnded}, body.Type) ||
		!slices.Contains([]events.Result{"", events.OK, events.Failed}, body.Result) {
		return badRequest(fmt.Errorf("not an event of a run: %.40q", body.Type))
	}
	if d.journal.Low() {
		return journal.ErrFull
	}
	if m := body.Model; m != nil {
		short := func(text string) string { return fmt.Sprintf("%.100s", redact.Clean(text)) }
		m.Provider, m.Name, m.Stop = short(m.Provider), short(m.Name), short(m.Stop)
		m.InputTokens, m.OutputTokens, m.Took = max(0, m.InputTokens), max(0, m.OutputTokens), max(0, m.Took)
	}
	e := &events.Event{
		Type: body.Type, Run: body.Run, Plan: body.Plan, Actor: &c.Actor,
		Message: redact.Clean(body.Message), Model: body.Model, Result: body.Result,
	}
	if err := d.executor.Append(e); err != nil {
		return err
	}
	return c.reply(e)
}
