package tui

import (
	"context"
	"strings"
	"sync"

	tea "charm.land/bubbletea/v2"

	"sermo/cmd/internal/agent"
	"sermo/events"
)

// run is the tab in which a model pursues a goal, as in sermo run.
type run struct {
	pager
	screen   *screen
	settings agent.Settings
	goal     field

	stop    context.CancelFunc // nil between runs
	working sync.WaitGroup     // until the run's end is recorded
	plan    string             // the id of the last that it proposed
}

var runWelcome = []row{
	{faint.of("Type a goal, such as: find out why the disk is full and fix it")},
	nil,
	{faint.of("A model reads the host and may propose a plan, which goes through the gate.")},
}

func (t *run) start(goal string) tea.Cmd {
	if strings.TrimSpace(goal) == "" {
		return nil
	}
	s := t.screen
	ctx, stop := context.WithCancel(s.ctx)
	t.stop, t.plan, t.goal.before, t.goal.after = stop, "", "", ""
	t.set([]row{{bold.of(goal)}})
	t.working.Go(func() {
		defer stop()
		result, err := agent.Run(ctx, s.client, t.settings, goal, agent.Hooks{Show: func(u agent.Update) {
			s.send(then(func() tea.Cmd { return t.show(u) }))
		}})
		s.send(then(func() tea.Cmd {
			if t.stop = nil; result.Run == "" {
				t.goal.before = goal // to be tried again
			} else {
				t.add(nil, ending(result))
			}
			if err != nil {
				t.add(nil, row{bad.of(err.Error())})
			}
			return nil
		}))
	})
	return nil
}

func ending(r agent.Result) row {
	switch {
	case r.Met:
		return row{good.of("✓ "), plain.of(r.Reason)}
	case r.Result == events.OK:
		return row{warn.of(r.Reason)}
	}
	return row{bad.of("✗ "), plain.of(r.Reason)}
}

// show sets the model's and the host's words off, so that they cannot pass for sermo's.
func (t *run) show(u agent.Update) tea.Cmd {
	switch u.Kind {
	case agent.KindStarted:
		t.add(row{faint.of(u.Text)}, nil)
	case agent.KindSaid:
		for line := range strings.SplitSeq(u.Text, "\n") {
			t.add(row{faint.of("│ "), plain.of(line)})
		}
	case agent.KindCall:
		t.add(row{accent.of("→ "), faint.of(u.Text)})
	case agent.KindProblem:
		t.add(row{warn.of("! "), faint.of(u.Text)})
	case agent.KindFlagged:
		t.add(row{warn.stressed().of("WARNING: "), warn.of(u.Text)})
	case agent.KindPlan:
		t.plan = u.Plan.ID
		t.add(append([]row{nil}, append(planRows(u.Plan), nil)...)...)
	case agent.KindWaiting:
		t.add(row{warn.of("the plan waits for approval, here or on the Gate tab")})
	case agent.KindExecuted:
		t.add(row{styleOfResult(u.Plan.Result).of(outcomeOf(u.Plan))}, nil)
	}
	return nil
}

// add keeps the end in sight, unless the user has scrolled away from it.
func (t *run) add(rows ...row) {
	following := t.atEnd()
	if t.set(append(t.text, rows...)); following {
		t.move("end")
	}
}

func (t *run) keys() (keys []binding) {
	for _, p := range t.screen.gate.items {
		if p.ID == t.plan {
			keys = append(keys, t.screen.gate.review(p))
		}
	}
	if stop := t.stop; stop != nil {
		keys = append(keys, binding{"x", "end the run", func() tea.Cmd {
			return t.screen.confirm("End the run?", func() tea.Cmd { stop(); return nil })
		}})
	}
	return keys
}
