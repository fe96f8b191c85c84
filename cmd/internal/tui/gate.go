package tui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"sermo/cmd/internal/api"
	"sermo/events"
	"sermo/projector"
)

// gate is the tab with the plans: those that wait for approval, and then the rest.
type gate struct {
	list[projector.Plan]
	screen   *screen
	approver api.Approver
	waiting  int
}

func (t *gate) update(plans []projector.Plan) {
	slices.Reverse(plans)
	var waiting, rest []projector.Plan
	for _, p := range plans {
		if p.State == events.Proposed {
			waiting = append(waiting, p)
		} else {
			rest = append(rest, p)
		}
		if r, ok := t.screen.page.(*review); ok && r.plan.ID == p.ID && r.plan.Proposal.Hash() == p.Proposal.Hash() {
			r.show(p)
		}
	}
	t.replace(append(waiting, rest...), func(p *projector.Plan) string { return p.ID })
	if len(waiting) > 0 && t.waiting == 0 {
		t.at = 0
	}
	t.waiting = len(waiting)
}

func stateOf(p *projector.Plan) span {
	switch p.State {
	case events.Proposed:
		return warn.of("waiting")
	case events.Executed:
		return styleOfResult(p.Result).of(string(p.Result))
	case events.Approved, events.Executing:
		return accent.of(string(p.State))
	}
	return faint.of(string(p.State))
}

// outcomeOf says "plan executed ok", and why if there is more to say.
func outcomeOf(p *projector.Plan) string {
	return strings.TrimSuffix(strings.TrimSpace(fmt.Sprint("plan ", p.State, " ", p.Result))+": "+p.Message, ": ")
}

func (t *gate) draw(_, height int) []row {
	return append([]row{{faint.cell("  STATE", 13), faint.cell("PLAN", 7), faint.cell("SINCE", 6), faint.cell("BY", 10), faint.cell("STEPS", 5), faint.of("GOAL")}},
		t.rows(height-1, "no plans; those from sermo propose, run and mcp wait here", func(p *projector.Plan) row {
			state, by := stateOf(p), strings.TrimPrefix(events.ByWhom(p.By, ""), " by ")
			return row{
				state.style.cell(state.text, 11), faint.cell("…"+p.ID[max(0, len(p.ID)-6):], 7), faint.cell(roughly(time.Since(p.Since.Time)), 6),
				faint.cell(by, 10), faint.cell(fmt.Sprint(len(p.Steps)), 5), plain.of(p.Goal),
			}
		})...)
}

func (t *gate) keys() []binding {
	p := t.chosen()
	if p == nil {
		return nil
	}
	return []binding{t.review(*p)}
}

func (t *gate) review(p projector.Plan) binding {
	return binding{"enter", "review the plan", func() tea.Cmd {
		r := &review{screen: t.screen}
		r.show(p)
		return t.screen.open(r)
	}}
}
