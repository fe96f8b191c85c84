package verify

import (
	"fmt"

	"sermo/events"
	"sermo/signer/approval"
)

// plans checks that each step of a plan that ran was the one that an approver
// signed, on this log, in time, and once. The zero value is ready: call enter
// with every line that is not a checkpoint, in order, before the ledger sees it.
type plans struct {
	origin string // empty if the line that opened the log was pruned
	first  string // id of the first proposal seen
	open   map[string]*plan

	Approvers map[string]int // how many plans each key approved, by fingerprint
}

type plan struct {
	events.Proposal
	approval  *events.Approval
	executing bool
	ran       int // steps requested so far
	undone    int // the lowest step that was undone, or 0
}

func (p *plans) enter(h *events.Head, line []byte) error {
	if h.Is(events.Verdict) || h.Is(events.Outcome) || !h.Is(events.Opened) && !h.Planned {
		return nil
	}
	e, err := events.Decode(line)
	switch {
	case err != nil:
		return err
	case e.Type == events.Opened && e.Log != nil:
		p.origin = e.Log.Origin
	case e.Plan != "" || e.Source == events.Plan:
		if problem := p.step(e); problem != "" {
			return fmt.Errorf("plan %s %s", e.Plan, problem)
		}
	}
	return nil
}

func (p *plans) step(e *events.Event) (problem string) {
	current := p.open[e.Plan]
	switch e.Type {
	case events.Proposed:
		if current != nil || e.Proposal == nil {
			return "was proposed twice, or with no steps"
		}
		if p.open == nil {
			p.open, p.first = map[string]*plan{}, e.Plan
		}
		p.open[e.Plan] = &plan{Proposal: *e.Proposal}
	case events.Rejected, events.Expired, events.Executed:
		delete(p.open, e.Plan)
	case events.Approved, events.Executing, events.Requested:
		if current != nil {
			return p.advance(current, e)
		}
		if pruned := p.origin == "" && (p.first == "" || e.Plan < p.first); !pruned {
			return "is not open: it was never proposed, or has ended"
		}
	}
	return ""
}

func (p *plans) advance(current *plan, e *events.Event) (problem string) {
	switch {
	case e.Type == events.Approved:
		a := e.Approval
		if a == nil || p.origin != "" && a.Origin != p.origin {
			return "has an approval that is not for this log"
		}
		key, err := approval.Signer(a.OfPlan(e.Plan, current.Proposal), a.Signature)
		if err != nil || key != a.Key {
			return "has an approval whose signature does not cover it"
		}
		if current.approval = a; p.Approvers == nil {
			p.Approvers = map[string]int{}
		}
		p.Approvers[key]++
	case e.Type == events.Requested:
		return current.request(e)
	case current.executing:
		return "was executed twice"
	case current.approval == nil && current.NeedsApproval():
		return "was executed without an approval"
	case current.approval != nil && e.Time.Sub(current.approval.Expires).Seconds() > 1: // it is stamped just after it is checked
		return "was executed after its approval had expired"
	default:
		current.executing = true
	}
	return ""
}

func (p *plan) request(e *events.Event) (problem string) {
	name, args := e.Capability()
	switch {
	case !p.executing || e.Step < 1 || e.Step > len(p.Steps):
		return fmt.Sprintf("was not executing, or has no step %d, for request %s", e.Step, e.Request)
	case args.String() != p.Steps[e.Step-1].Args.String() || !e.Undo && name != p.Steps[e.Step-1].Capability:
		return fmt.Sprintf("has another step %d than request %s ran", e.Step, e.Request)
	case e.Undo && e.Step <= p.ran && (p.undone == 0 || e.Step <= p.undone):
		p.undone = e.Step
	case !e.Undo && e.Step == p.ran+1 && p.undone == 0:
		p.ran++
	default:
		return fmt.Sprintf("had step %d run twice or out of order, by request %s", e.Step, e.Request)
	}
	return ""
}
