package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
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

// fleetProblems is what is wrong with each key of fleet.
type fleetProblems struct{ join, operators, hub, witness error }

func (p fleetProblems) err() error { return errors.Join(p.join, p.operators, p.hub, p.witness) }

// readFleet reads the files that c names. What it cannot use is nil.
func readFleet(c config.Fleet) (id *hub.Identity, node *natsserver.Options, p fleetProblems) {
	if c.Join != "" {
		id, p.join = member.ReadIdentity(string(c.Join))
	}
	if c.Operators != "" {
		if _, err := os.Stat(string(c.Operators)); err != nil {
			p.operators = fmt.Errorf("cannot use fleet.operators: %w", err)
		} else {
			_, p.operators = approval.ReadKeys(string(c.Operators))
		}
	}
	if c.Hub != "" {
		if node, p.hub = natsserver.ProcessConfigFile(string(c.Hub)); p.hub != nil {
			node, p.hub = nil, fmt.Errorf("cannot use fleet.hub: %w", p.hub)
		}
	}
	if c.Witness != "" {
		_, p.witness = hub.Open(string(c.Witness))
	}
	return id, node, p
}

// checkHubPorts finds a port that is taken, if a hub is to be started.
func (d *daemon) checkHubPorts(c config.Fleet) error {
	f := &d.nats.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	_, node, _ := readFleet(config.Fleet{Hub: c.Hub})
	if node == nil || f.hub != nil || d.OnDemand {
		return nil
	}
	for _, port := range []int{node.Port, node.LeafNode.Port, node.Cluster.Port} {
		l, err := net.Listen("tcp", net.JoinHostPort(node.Host, strconv.Itoa(max(port, 0))))
		if err != nil {
			return fmt.Errorf("cannot run the hub: %w", err)
		}
		_ = l.Close()
	}
	return nil
}

// configureFleet starts, changes and stops the parts to match c, as far as it can.
func (d *daemon) configureFleet(c config.Fleet) fleetProblems {
	f := &d.nats.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	id, node, problems := readFleet(c)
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
		var err error
		if f.hub, err = embedded.Start(node, func(text string) { slog.Debug("hub: " + text) }); err != nil {
			problems.hub = fmt.Errorf("cannot run the hub: %w", err)
		}
	}
	if f.unwatch == nil && c.Witness != "" && problems.witness == nil {
		ctx, stop := context.WithCancel(d.serving)
		var watching sync.WaitGroup
		watching.Go(func() {
			(&witness.Witness{Dir: string(c.Witness), Silence: c.Silence.D(), Alert: d.setWitnessAlerts}).Run(ctx)
		})
		f.unwatch = func() { stop(); watching.Wait() }
	}
	if f.orders == nil {
		f.orders = &member.Orders{Executor: d.executor, Journal: d.journal, Do: d.obey, Describe: d.describe}
	}
	if f.link == nil && id != nil {
		f.link, problems.join = member.Join(id, d.journal, d.answer, d.alertOfLink)
	}
	return problems
}

// alertOfFleet raises the alerts of the parts that cannot run, and ends those of
// the parts that are gone.
func (d *daemon) alertOfFleet(c config.Fleet, p fleetProblems) {
	d.alertWhile("fleet_join", p.join)
	d.alertWhile("fleet_operators", p.operators)
	d.alertWhile("fleet_hub", p.hub)
	d.alertWhile("fleet_witness", p.witness)
	if c.Join == "" {
		d.alertOfLink(nil)
	}
	if c.Witness == "" {
		d.setWitnessAlerts(nil)
	}
}

func (d *daemon) alertOfLink(problem error) {
	if d.serving.Err() == nil {
		d.alertWhile("fleet_link", problem)
	}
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
		return &events.Event{Plan: plan.ID, Result: plan.Result, Message: plan.Message}, nil, nil
	}
	return &events.Event{Plan: plan.ID, Result: events.OK, Message: fmt.Sprintf("plan %s is %s", plan.ID, plan.State)}, nil, nil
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
