package projector

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"sermo/events"
)

// Plan is a proposal and what has become of it.
type Plan struct {
	ID    string      `json:"plan"`
	State events.Type `json:"state"` // the type of its last event
	events.Proposal
	Hash     string           `json:"hash"`
	By       *events.Actor    `json:"by,omitempty"`
	Run      string           `json:"run,omitempty"`
	Flagged  string           `json:"flagged,omitempty"` // the message of its run's first flagged event
	Since    events.Moment    `json:"since"`             // when it came to this state
	Approval *events.Approval `json:"approval,omitempty"`

	Progress []StepProgress `json:"progress,omitempty"` // one for each step, once it is executing
	Result   events.Result  `json:"result,omitempty"`
	Message  string         `json:"message,omitempty"`
}

// StepProgress is what became of one step. It is zero for one that was not reached.
type StepProgress struct {
	Request string        `json:"request,omitempty"`
	Before  events.State  `json:"before,omitempty"` // of its service, as its verdict recorded
	Result  events.Result `json:"result,omitempty"`
	Message string        `json:"message,omitempty"`
	Undo    events.Result `json:"undo,omitempty"` // of the request that undid it
}

// ProposalLife is how long a plan waits for approval.
const ProposalLife = 24 * time.Hour

// keptPlans is how many closed plans the state remembers. The log has them all.
const keptPlans = 100

// Waiting reports whether the plan may yet be executed.
func (p Plan) Waiting() bool { return p.State == events.Proposed || p.State == events.Approved }

// Left returns how long a waiting plan has until it expires.
func (p Plan) Left(now events.Moment) time.Duration {
	if p.Approval != nil {
		return p.Approval.Lasts(p.Since, now)
	}
	return ProposalLife - now.Since(p.Since)
}

// applyToPlan folds in an event that names a plan. Like a Service, a Plan can be
// copied: what it points to is never changed.
func (s *State) applyToPlan(e *events.Event) {
	p, known := s.Plans[e.Plan]
	if e.Proposal != nil {
		p, known = Plan{ID: e.Plan, Proposal: *e.Proposal, Hash: e.Proposal.Hash(), By: e.Actor, Run: e.Run}, true
		if i := s.flagOf(e.Run); i >= 0 {
			p.Flagged = s.Flags[i].Message
		}
	}
	if !known {
		return
	}
	switch e.Type {
	case events.Proposed, events.Approved, events.Rejected, events.Expired, events.Executing, events.Executed:
		p.State, p.Since, p.Result, p.Message = e.Type, e.Moment, e.Result, e.Message+e.Reason
		if e.Approval != nil {
			p.Approval = e.Approval
		}
		if e.Type == events.Executing {
			p.Progress = make([]StepProgress, len(p.Steps))
		}
		defer s.forgetOldPlans()
	default:
		if e.Step < 1 || e.Step > len(p.Progress) {
			return
		}
		p.Progress = slices.Clone(p.Progress)
		switch step := &p.Progress[e.Step-1]; {
		case e.Undo:
			step.Undo = e.Result
		case e.Type == events.Verdict:
			step.Before = e.State
		default:
			step.Request, step.Result, step.Message = e.Request, e.Result, e.Message
		}
	}
	s.Plans[e.Plan] = p
}

func (s *State) forgetOldPlans() {
	closed := slices.DeleteFunc(slices.Sorted(maps.Keys(s.Plans)), func(id string) bool {
		return s.Plans[id].Waiting() || s.Plans[id].State == events.Executing
	})
	slices.SortStableFunc(closed, func(a, b string) int { return s.Plans[a].Since.Time.Compare(s.Plans[b].Since.Time) })
	for _, id := range closed[:max(0, len(closed)-keptPlans)] {
		delete(s.Plans, id)
	}
}

// Flag is the first flagged event of a run that has not ended.
type Flag struct {
	Run     string `json:"run"`
	Message string `json:"message"`
}

// keptFlags is how many flagged runs the state remembers, since a run may never end.
const keptFlags = 100

func (s *State) flagOf(run string) int {
	return slices.IndexFunc(s.Flags, func(f Flag) bool { return f.Run == run })
}

// flag marks the plans that a run has waiting, and those that it will propose.
func (s *State) flag(e *events.Event) {
	if s.flagOf(e.Run) >= 0 {
		return
	}
	f := Flag{e.Run, fmt.Sprintf("%.400s", e.Message)}
	s.Flags = append(s.Flags[max(0, len(s.Flags)+1-keptFlags):], f)
	for id, p := range s.Plans {
		if p.Run == f.Run && p.Waiting() {
			p.Flagged = f.Message
			s.Plans[id] = p
		}
	}
}
