// Package plan takes plans from proposal to approval to execution.
//
// A plan's state is the projector's. What is approved is a hash of exactly what
// was shown, and each step then goes through the gate as an ordinary request.
package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/events/redact"
	"sermo/executor"
	"sermo/projector"
	"sermo/signer/approval"
)

// Limits on plans.
const (
	MaxSteps       = 50
	MaxWaiting     = 100 // proposed or approved, for each caller
	MaxApprovalTTL = projector.ProposalLife
)

// Errors that callers act on.
var (
	ErrInvalid   = errors.New("cannot accept the plan")
	ErrRefused   = errors.New("the plan is refused")
	ErrNoPlan    = errors.New("there is no such plan")
	ErrState     = errors.New("not now")
	ErrForbidden = errors.New("permission denied")
)

// Room is what proposers may take of the disk.
type Room interface {
	// Pay calls record if the proposer can afford that, and charges it unless that fails.
	Pay(proposal *events.Event, record func() error) error
	// Fits reports whether a caller's lists of files, of so many bytes in all, may lie on the disk.
	Fits(by *events.Actor, lists int) bool
}

// Desk is where plans are handed in, signed and sent to be done.
type Desk struct {
	x         *executor.Executor
	origin    string
	room      Room
	manifests *manifests

	mu      sync.Mutex // held from reading a plan's state until its change is part of the state
	timer   *time.Timer
	closing bool
	running sync.WaitGroup
}

// NewDesk returns the desk of the host whose log has the given origin.
func NewDesk(x *executor.Executor, origin string, room Room) *Desk {
	return &Desk{x: x, origin: origin, room: room, manifests: &manifests{dir: x.Config().Paths.State.Join("plans")}}
}

// All returns the plans that are open and the newest closed ones, oldest first.
func (d *Desk) All() (plans []projector.Plan) {
	d.x.View(func(s *projector.State) { plans = slices.Collect(maps.Values(s.Plans)) })
	slices.SortFunc(plans, func(a, b projector.Plan) int { return strings.Compare(a.ID, b.ID) })
	return plans
}

// Get returns a plan.
func (d *Desk) Get(id string) (plan projector.Plan, err error) {
	found := false
	d.x.View(func(s *projector.State) { plan, found = s.Plans[strings.ToUpper(id)] })
	if !found {
		return plan, fmt.Errorf("%w as %q; sermo plans lists them, and sermo events has older ones", ErrNoPlan, id)
	}
	return plan, nil
}

// Propose previews each step and asks policy about it. One that is invalid or
// denied refuses the whole plan. A dry run records nothing, and gives no id.
func (d *Desk) Propose(p events.Proposal, by *events.Actor, run string, dry bool) (projector.Plan, error) {
	switch p.Goal = redact.Clean(strings.TrimSpace(p.Goal)); {
	case p.Goal == "":
		return projector.Plan{}, fmt.Errorf("%w: it needs a goal", ErrInvalid)
	case len(p.Steps) == 0 || len(p.Steps) > MaxSteps:
		return projector.Plan{}, fmt.Errorf("%w: it needs from 1 to %d steps", ErrInvalid, MaxSteps)
	}
	lists, refusal, err := d.assess(p.Steps, by, dry)
	if err != nil {
		return projector.Plan{}, err
	}
	e := &events.Event{Type: events.Proposed, Actor: by, Proposal: &p, PolicyDigest: d.x.Policy().Digest}
	e.Plan, e.Run = events.NewID(), run
	if refusal != "" {
		if e.Type, e.Message = events.Rejected, redact.Clean(refusal); !dry {
			err = d.room.Pay(e, func() error { return d.x.Record(e) })
		}
		return projector.Plan{}, errors.Join(fmt.Errorf("%w: %s", ErrRefused, e.Message), err)
	}
	if dry {
		return projector.Plan{State: events.Proposed, Proposal: p, Hash: p.Hash(), By: by}, nil
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.tidy()
	size, err := d.admit(by, lists)
	if err != nil {
		return projector.Plan{}, err
	}
	err = d.room.Pay(e, func() error {
		fits := d.room.Fits(by, size)
		for _, list := range lists {
			d.manifests.put(list, fits)
		}
		return d.x.Record(e)
	})
	if err != nil {
		return projector.Plan{}, err
	}
	return d.Get(e.Plan)
}

// admit refuses a proposal with these manifests if its proposer has too much waiting.
// It returns the size of all that caller's manifests.
func (d *Desk) admit(by *events.Actor, lists [][]byte) (size int, err error) {
	waiting := slices.DeleteFunc(d.All(), func(p projector.Plan) bool { return !p.Waiting() || p.By.UID != by.UID })
	if len(waiting) >= MaxWaiting {
		return 0, fmt.Errorf("%w: %d of this caller's plans are waiting already; reject some", ErrRefused, MaxWaiting)
	}
	for _, list := range lists {
		size += len(list)
	}
	for _, plan := range waiting {
		for _, step := range plan.Steps {
			size += d.manifests.size(step.Preview.Manifest)
		}
	}
	if size > maxManifests {
		return 0, fmt.Errorf("%w: with it, the lists of what this caller's waiting plans would touch pass %s; reject some", ErrRefused, config.Size(maxManifests))
	}
	return size, nil
}

// assess completes the steps, and returns their manifests and the first refusal.
func (d *Desk) assess(steps []events.Step, by *events.Actor, dry bool) (lists [][]byte, refusal string, err error) {
	size := 0
	for i, step := range steps {
		request, c, err := d.x.Request(step.Capability, step.Args)
		var a executor.Assessment
		if err == nil {
			request.Source, request.Actor = events.Plan, by
			a, err = d.x.Assess(request)
		}
		if err != nil {
			return nil, "", fmt.Errorf("%w: step %d: %s", ErrInvalid, i+1, strings.TrimPrefix(err.Error(), executor.ErrBadCall.Error()+": "))
		}
		if size += len(a.Manifest); size > maxManifests {
			return nil, "", fmt.Errorf("%w: the lists of what it would touch pass %s; split it", ErrInvalid, config.Size(maxManifests))
		}
		if dry && by.Agent { // nothing would record that it had seen them
			a.Preview.Items = nil
		}
		name, args := request.Capability()
		steps[i] = events.Step{Capability: name, Args: args, Tier: c.Tier, Preview: a.Preview, Allowed: a.Ruling.Effect == config.Allow}
		lists = append(lists, a.Manifest)
		a.Approved = true // the question is whether an approval would do
		if failed := slices.DeleteFunc(a.Checks(), func(c events.Check) bool { return c.Passed }); len(failed) > 0 && refusal == "" {
			refusal = fmt.Sprintf("step %d, %s %s: %s", i+1, name, args, failed[0].Detail)
		}
	}
	return lists, refusal, nil
}

func (d *Desk) record(e *events.Event) (projector.Plan, error) {
	if err := d.x.Record(e); err != nil {
		return projector.Plan{}, err
	}
	return d.Get(e.Plan)
}

// change makes the next event of a plan that is still waiting.
func (d *Desk) change(id, verb string, next func(projector.Plan) (*events.Event, error)) (projector.Plan, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tidy()
	defer d.tidy()
	plan, err := d.Get(id)
	if err != nil {
		return plan, err
	}
	if !plan.Waiting() || plan.Left(events.Now()) <= 0 {
		return plan, fmt.Errorf("%w: cannot %s plan %s, which is %s; propose it anew if it is still wanted", ErrState, verb, plan.ID, plan.State)
	}
	e, err := next(plan)
	if err != nil {
		return plan, err
	}
	e.Plan, e.Run = plan.ID, plan.Run
	return d.record(e)
}

// Approve records an approver's signature. Who sends it in makes no difference.
func (d *Desk) Approve(id string, a events.Approval, by *events.Actor) (projector.Plan, error) {
	return d.change(id, "approve", func(plan projector.Plan) (*events.Event, error) {
		if plan.Approval != nil && d.accept(plan, new(*plan.Approval)) == nil {
			return nil, fmt.Errorf("%w: plan %s is approved already", ErrState, plan.ID)
		}
		if time.Until(a.Expires) > MaxApprovalTTL {
			return nil, fmt.Errorf("%w: an approval holds for %s at most", ErrInvalid, events.Span(MaxApprovalTTL))
		}
		return &events.Event{Type: events.Approved, Actor: by, Approval: &a}, d.accept(plan, &a)
	})
}

func (d *Desk) accept(plan projector.Plan, a *events.Approval) error {
	return approval.Accept(a, a.OfPlan(plan.ID, plan.Proposal), d.origin, d.x.Config().ApproversFile())
}

// Reject closes a plan. An agent may only withdraw its own.
func (d *Desk) Reject(id, reason string, by *events.Actor) (projector.Plan, error) {
	return d.change(id, "reject", func(plan projector.Plan) (*events.Event, error) {
		if by.Agent && plan.By.UID != by.UID {
			return nil, fmt.Errorf("%w: an agent may reject only its own plans", ErrForbidden)
		}
		return &events.Event{Type: events.Rejected, Actor: by, Reason: redact.Clean(reason)}, nil
	})
}

// tidy expires the plans that are due, drops the manifests that no plan needs,
// and arranges to do so again. The caller holds d.mu.
func (d *Desk) tidy() {
	if d.timer != nil {
		d.timer.Stop()
	}
	var due []time.Duration
	needed := map[string]bool{}
	for _, plan := range d.All() {
		left := plan.Left(events.Now())
		if plan.Waiting() && left <= 0 && d.x.Record(&events.Event{Type: events.Expired, Plan: plan.ID, Run: plan.Run}) == nil {
			continue
		}
		if plan.Waiting() {
			due = append(due, max(left, time.Second))
		}
		for _, step := range plan.Steps {
			needed[step.Preview.Manifest] = needed[step.Preview.Manifest] || plan.Waiting() || plan.State == events.Executing
		}
	}
	d.manifests.keepOnly(needed)
	if len(due) > 0 && !d.closing {
		d.timer = time.AfterFunc(slices.Min(due), d.Tidy)
	}
}

// Tidy brings the log up to date with the clock.
func (d *Desk) Tidy() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.closing {
		d.tidy()
	}
}

// Close lets the plans under way finish, and starts no more.
func (d *Desk) Close() {
	d.mu.Lock()
	d.closing = true
	d.mu.Unlock()
	d.running.Wait()
}
