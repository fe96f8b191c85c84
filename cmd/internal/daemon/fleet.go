package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/fleet/hub"
	"sermo/cmd/internal/fleet/member"
	"sermo/cmd/internal/fleet/witness"
	"sermo/config"
	"sermo/events"
	"sermo/events/stream/embedded"
	"sermo/projector"
	"sermo/signer/approval"
)

// fleet is the daemon's parts in a fleet: host, node of the hub, and witness.
type fleet struct {
	mu      sync.Mutex
	now     config.Fleet
	orders  *member.Orders
	link    *member.Link
	hub     *embedded.Server
	unwatch func()
}

// checkFleet reads the files that c names.
func checkFleet(c config.Fleet) (id *hub.Identity, node *natsserver.Options, err error) {
	if c.Join != "" {
		if id, err = member.ReadIdentity(string(c.Join)); err != nil {
			return nil, nil, err
		}
	}
	if c.Operators != "" {
		if _, err := approval.ReadKeys(string(c.Operators)); err != nil {
			return nil, nil, err
		}
	}
	if c.Hub != "" {
		if node, err = natsserver.ProcessConfigFile(string(c.Hub)); err != nil {
			return nil, nil, fmt.Errorf("cannot use fleet.hub: %w", err)
		}
	}
	if c.Witness != "" {
		_, err = hub.Open(string(c.Witness))
	}
	return id, node, err
}

// configureFleet starts, changes and stops the parts to match c.
func (d *daemon) configureFleet(c config.Fleet) error {
	f := &d.nats.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	id, node, err := checkFleet(c)
	if err != nil {
		return err
	}
	if f.link != nil && (id == nil || !f.link.Uses(id)) {
		f.link.Close()
		f.link = nil
	}
	if f.unwatch != nil && (c.Witness != f.now.Witness || c.Silence != f.now.Silence) {
		f.unwatch()
		f.unwatch = nil
	}
	if f.hub != nil && c.Hub != f.now.Hub {
		f.hub.Close()
		f.hub = nil
	}
	f.now = c

	if f.hub == nil && node != nil {
		if f.hub, err = embedded.Start(node, func(text string) { slog.Debug("hub: " + text) }); err != nil {
			return fmt.Errorf("cannot run the hub: %w", err)
		}
	}
	if f.unwatch == nil && c.Witness != "" {
		ctx, stop := context.WithCancel(d.serving)
		var watching sync.WaitGroup
		watching.Go(func() {
			(&witness.Witness{Dir: string(c.Witness), Silence: c.Silence.D(), Alert: d.setWitnessAlerts}).Run(ctx)
		})
		f.unwatch = func() { stop(); watching.Wait() }
	} else if c.Witness == "" && d.serving.Err() == nil && !d.OnDemand {
		d.setWitnessAlerts(nil)
	}
	if f.orders == nil {
		f.orders = &member.Orders{Executor: d.executor, Journal: d.journal, Do: d.obey, Describe: d.describe}
	}
	if f.link == nil && id != nil {
		f.link, err = member.Join(id, d.journal, d.answer)
	}
	return err
}

// copiedToHub returns the seq through which the hub has the log, if it is to get it.
func (d *daemon) copiedToHub() uint64 {
	f := &d.nats.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.link != nil {
		return f.link.Copied()
	} else if d.executor.Config().Fleet.Join != "" {
		return 0
	}
	_, last := d.journal.Bounds()
	return last
}

// setWitnessAlerts raises the given alerts and ends the witness's others.
func (d *daemon) setWitnessAlerts(alerts map[string]string) {
	var standing []string
	d.executor.View(func(s *projector.State) { standing = slices.Sorted(maps.Keys(s.Alerts)) })
	for _, rule := range slices.Sorted(maps.Keys(alerts)) {
		_ = d.executor.SetAlert("", rule, true, alerts[rule]) // the next round tries again
	}
	for _, rule := range standing {
		if strings.HasPrefix(rule, witness.Prefix) && alerts[rule] == "" && alerts[witness.Blind] == "" {
			_ = d.executor.SetAlert("", rule, false, "")
		}
	}
}

// answer replies to a question from the hub.
func (d *daemon) answer(link *member.Link, q hub.Question) *hub.Answer {
	if d.serving.Err() != nil {
		return nil // the next daemon will
	}
	if q.Order != nil {
		return &hub.Answer{Result: d.nats.fleet.orders.Take(link.Name(), q)}
	}
	copied := link.Copied()
	head, key := d.journal.Head()
	report := &hub.Report{Checkpoint: head.Note, Key: key.Verifier(head.Origin), Lag: head.Size + 1 - min(copied, head.Size+1), Version: events.Version()}
	d.executor.View(func(s *projector.State) { report.Frozen, report.Alerts = s.Frozen != nil, s.Alerts })
	if q.Services {
		report.Services = d.executor.StatusOfAll()
	} else if q.Service != "" {
		if status, err := d.executor.Status(q.Service); err == nil {
			report.Services = []projector.Status{status}
		}
	}
	return &hub.Answer{Report: report}
}

// obey carries out an order's task by the very calls that a local operator's takes.
func (d *daemon) obey(task hub.Task, from *events.Event) (ended *events.Event, output []byte, err error) {
	var called api.Called
	var plan projector.Plan
	switch r := task.Request; {
	case r != nil:
		if err := config.OneOf("action", string(r.Action), config.Strings(events.Actions)); err != nil {
			return nil, nil, err
		}
		from.Service, from.Action, from.Reason, from.Timeout = r.Service, r.Action, r.Reason, r.Timeout.D()
		if task.DryRun {
			called, err = d.dryRun(from, true)
		} else {
			called.Event, err = d.executor.Do(from)
		}
	case task.Call != nil:
		called, err = d.call(api.Call{Capability: task.Call.Capability, Args: task.Call.Args, Reason: task.Call.Reason, DryRun: task.DryRun}, from)
	case task.Propose != nil:
		plan, err = d.propose(api.Propose{Goal: task.Propose.Goal, Steps: task.Propose.Steps, DryRun: task.DryRun}, from.Actor)
	case task.DryRun:
		err = errors.New("only a request, a call or a proposal has a dry run")
	case task.Approval != nil:
		plan, err = d.plans.Approve(task.Plan, *task.Approval, from.Actor)
	default:
		plan, err = d.plans.Execute(task.Plan, from.Actor)
	}
	switch {
	case err != nil:
		return nil, nil, err
	case called.Preview != nil:
		return &events.Event{Result: events.OK, Message: "would " + called.Preview.Summary}, nil, nil
	case called.Event != nil:
		return called.Event, called.Output, nil
	case task.DryRun:
		return &events.Event{Result: events.OK, Message: api.DescribePlan(&plan)}, nil, nil
	case plan.State == events.Executed:
		return &events.Event{Lineage: events.Lineage{Plan: plan.ID}, Result: plan.Result, Message: plan.Message}, nil, nil
	}
	return &events.Event{Lineage: events.Lineage{Plan: plan.ID}, Result: events.OK, Message: fmt.Sprintf("plan %s is %s", plan.ID, plan.State)}, nil, nil
}

// describe makes a result of the event that ended an order.
func (d *daemon) describe(e *events.Event) *hub.Result {
	result := &hub.Result{Result: e.Result, Message: e.Message, Service: e.Service, State: e.State, PID: e.PID}
	for _, check := range e.Checks {
		if check.Fails() && !strings.Contains(result.Message, check.Detail) {
			result.Message += ": " + check.Detail
		}
	}
	if plan, err := d.plans.Get(e.Plan); err == nil {
		result.Plan = &plan
	}
	return result
}
