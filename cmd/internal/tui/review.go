package tui

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"sermo/cmd/internal/api"
	"sermo/events"
	"sermo/projector"
)

// review is the page of one plan, and the only place to decide on it. The plan's
// state may change while it is open, but its steps cannot.
type review struct {
	pager
	screen *screen
	plan   projector.Plan
}

func (r *review) show(p projector.Plan) {
	r.plan = p
	r.set(planRows(&p))
}

func planRows(p *projector.Plan) (text []row) {
	for i, line := range strings.Split(strings.TrimSuffix(api.DescribePlan(p), "\n"), "\n") {
		style := plain
		switch {
		case i == 0:
			style = stateOf(p).style.stressed()
		case len(line) > 2 && line[2] >= '1' && line[2] <= '9': // a step
			style, text = bold, append(text, nil)
		case strings.HasPrefix(line, "     NO UNDO"), strings.HasPrefix(line, "WARNING"):
			style = warn
		}
		text = append(text, row{style.of(line)})
	}
	return text
}

func (r *review) keys() []binding {
	if !r.plan.Waiting() {
		return nil
	}
	next := binding{"e", "execute", r.execute}
	if r.plan.State == events.Proposed && r.plan.NeedsApproval() {
		next = binding{"a", "approve", r.approve}
	}
	keys := []binding{next, {"x", "reject", r.reject}}
	if slices.ContainsFunc(r.plan.Steps, func(s events.Step) bool { return s.Preview.Count > len(s.Preview.Items) }) {
		keys = append(keys, binding{"m", "list all that it touches", r.listAll})
	}
	return keys
}

// listAll is for reading only, since an approval covers the long lists by their hash.
func (r *review) listAll() tea.Cmd {
	s, path, page, whole := r.screen, "/v1/plans/"+r.plan.ID+"?all=true", new(pager), new(projector.Plan)
	s.open(page)
	return later(s, func() (*projector.Plan, error) { return whole, s.client.Within(api.Slow).Get(s.ctx, path, whole) },
		func(whole *projector.Plan) { page.set(planRows(whole)) })
}

func (r *review) approve() tea.Cmd {
	if r.read < len(r.wrapped) {
		r.top = r.read - 1
		return r.screen.say(warn, "there is more to this plan; read to its end, and then approve")
	}
	shown := r.plan
	return r.screen.confirm("Sign your approval of "+events.Count(len(shown.Steps), "step")+", exactly as shown?", func() tea.Cmd {
		return r.sign(&shown, nil)
	})
}

// sign approves the plan. If the key turns out to be locked, it asks for the
// passphrase and tries again.
func (r *review) sign(shown *projector.Plan, passphrase []byte) tea.Cmd {
	s, who, locked := r.screen, r.screen.gate.approver, ""
	who.Passphrase = func(file string, again bool) ([]byte, error) {
		if passphrase == nil || again {
			locked = cmp.Or(locked, file)
			return nil, nil
		}
		return passphrase, nil
	}
	return s.change(func() tea.Msg {
		_, err := s.client.Approve(s.ctx, who, shown)
		return then(func() tea.Cmd {
			if s.field != nil && s.field.secret {
				if err != nil && locked != "" {
					return s.say(bad, "wrong passphrase; try again")
				}
				s.field, s.notice = nil, span{}
			}
			switch {
			case err == nil && s.page == view(r) && s.tab == runTab:
				return s.open(nil)
			case err == nil:
				return s.say(good, "approved")
			case locked != "" && passphrase == nil && s.page == view(r) && s.question == nil:
				return r.askPassphrase(shown, locked)
			}
			return s.report(err)
		})
	})
}

// askPassphrase keeps its field open until an answer has proved right, so that
// no passphrase is ever taken for keys.
func (r *review) askPassphrase(shown *projector.Plan, file string) tea.Cmd {
	return r.screen.ask(&field{label: "Passphrase for " + filepath.Base(file) + ":", secret: true, entered: func(text string) tea.Cmd {
		if text == "" {
			return r.screen.say(faint, "nothing was done")
		}
		r.askPassphrase(shown, file)
		r.screen.say(faint, "checking…")
		return r.sign(shown, []byte(text))
	}})
}

func (r *review) reject() tea.Cmd {
	return r.screen.ask(&field{label: "Reject, because:", entered: func(reason string) tea.Cmd {
		return r.post("reject", api.Reason{Reason: reason})
	}})
}

func (r *review) execute() tea.Cmd {
	return r.screen.confirm("Execute this plan now?", func() tea.Cmd { return r.post("execute", nil) })
}

func (r *review) post(verb string, body any) tea.Cmd {
	return post(r.screen, "/v1/plans/"+r.plan.ID+"/"+verb, body, func(p *projector.Plan) span {
		return stateOf(p).style.of(outcomeOf(p))
	})
}
