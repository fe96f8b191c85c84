package tui

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"sermo/cmd/internal/api"
	"sermo/config"
	"sermo/events"
	"sermo/projector"
)

// services is the first tab.
type services struct {
	list[projector.Status]
	screen  *screen
	status  *api.Status
	fetched time.Time
	filter  string
}

func (t *services) update(status *api.Status) tea.Cmd {
	t.status, t.fetched = status, time.Now()
	t.narrow(t.filter)
	return t.retell()
}

// retell brings a service's page up to date, if one is open.
func (t *services) retell() tea.Cmd {
	if page, ok := t.screen.page.(*story); ok {
		if i := slices.IndexFunc(t.status.Services, func(s projector.Status) bool { return s.Service == page.service }); i >= 0 {
			s := &t.status.Services[i]
			return page.tell(append(t.describe(s), nil), s.Last.Request)
		}
	}
	return nil
}

func (t *services) narrow(filter string) {
	shown := t.status.Services
	if t.filter = filter; filter != "" {
		shown = slices.DeleteFunc(slices.Clone(shown), func(s projector.Status) bool {
			return !matches(fmt.Sprint(s.Service, " ", s.State, " ", s.Last.Result, " ", briefly(&s)), filter)
		})
	}
	t.replace(shown, func(s *projector.Status) string { return s.Service })
}

// now returns a service with its clocks run on since the daemon described it.
func (t *services) now(s projector.Status) *projector.Status {
	passed := time.Since(t.fetched)
	left := func(d time.Duration) time.Duration { return max(0, d-passed+time.Second-1).Truncate(time.Second) }
	s.Uptime, s.Cooldown, s.Locks = s.Uptime+passed, left(s.Cooldown), slices.Clone(s.Locks)
	for i := range s.Locks {
		s.Locks[i].Left = left(s.Locks[i].Left)
	}
	return &s
}

func briefly(s *projector.Status) string {
	var brief []string
	for _, note := range api.Notes(s) {
		brief = append(brief, note.Brief)
	}
	return strings.Join(brief, ", ")
}

var stateMarks = map[events.State]span{
	events.Running: good.of("● "), events.Paused: warn.of("◐ "), events.Stopped: faint.of("○ "), events.Unknown: bad.of("? "),
}

func (t *services) draw(columns, height int) []row {
	name, up := len("SERVICE"), 0
	for i := range t.status.Services {
		s := &t.status.Services[i]
		if name = max(name, min(len(s.Service), columns/4)); s.State == events.Running {
			up++
		}
	}
	const lastWidth = 21
	rows := append(t.troubles(), row{
		faint.cell("  SERVICE", name+2), faint.cell("STATE", 9), faint.cell("UP", 6), faint.cell("LAST", lastWidth), faint.of("NOTES"),
	})
	empty := "no services yet; sermo init writes a configuration for what runs here"
	count := fmt.Sprintf(" %d of %d running", up, len(t.status.Services))
	if t.filter != "" {
		empty, count = "no service matches", fmt.Sprintf(" %d matching %q ·%s", len(t.items), t.filter, count)
	}
	rows = append(rows, t.rows(height-len(rows)-4, empty, func(s *projector.Status) row {
		s = t.now(*s)
		up, last := "", faint.cell("", lastWidth)
		if s.PID != 0 {
			up = roughly(s.Uptime)
		}
		if s.Last.Request != "" {
			last = faint.cell(fmt.Sprint(s.Last.Action, " ok, ", roughly(time.Since(s.Last.Time)), " ago"), lastWidth)
		}
		if result := s.Last.Result; result != "" && result != events.OK {
			last = styleOfResult(result).cell(fmt.Sprint(s.Last.Action, " ", result), lastWidth)
		}
		return row{plain.cell(s.Service, name), stateMarks[s.State], plain.cell(string(s.State), 7), faint.cell(up, 6), last, warn.of(briefly(s))}
	})...)
	rows = append(rows, append(rule(columns-width(visible(count))), faint.of(count)))
	if s := t.chosen(); s != nil {
		rows = append(rows, t.describe(s)...)
	}
	return rows
}

// describe says all that is known of a service.
func (t *services) describe(s *projector.Status) []row {
	s = t.now(*s)
	about := "  " + string(s.State)
	if s.PID != 0 {
		about += " as pid " + strconv.Itoa(s.PID)
	}
	if s.Last.Request != "" {
		about += fmt.Sprintf(" · %s %s %s ago (%s)", s.Last.Action, s.Last.Result, roughly(time.Since(s.Last.Time)), s.Last.Source)
	}
	rows := []row{{bold.of(s.Service), faint.of(about)}}
	for _, note := range api.Notes(s) {
		rows = append(rows, row{warn.of(note.Brief + "  "), plain.of(note.More)})
	}
	return rows
}

// troubles returns what is wrong with the host rather than with one service.
func (t *services) troubles() (rows []row) {
	for _, rule := range slices.Sorted(maps.Keys(t.status.Alerts)) {
		rows = append(rows, row{warn.of("alert " + rule + ": " + t.status.Alerts[rule])})
	}
	if t.status.Daemon.OnDemand {
		rows = append(rows, row{faint.of("the daemon was started on demand and monitors nothing; run sermod for that")})
	}
	return rows[:min(len(rows), 3)]
}

func (t *services) keys() []binding {
	rest := []binding{{"/", "filter", func() tea.Cmd { return t.screen.filter(t.filter, t.narrow) }}}
	if t.filter != "" {
		rest = append(rest, binding{"esc", "show all", func() tea.Cmd { t.narrow(""); return nil }})
	}
	s := t.chosen()
	if s == nil {
		return append(rest, t.freeze())
	}
	return slices.Concat([]binding{
		t.action("s", events.Start, s.Service), t.action("x", events.Stop, s.Service), t.action("r", events.Restart, s.Service),
		{"l", "lock", func() tea.Cmd { return t.lock(s.Service) }},
		{"enter", "more", func() tea.Cmd {
			t.screen.open(&story{screen: t.screen, service: s.Service})
			return t.retell()
		}},
	}, rest, []binding{
		t.action("R", events.Reload, s.Service), t.action("p", events.Pause, s.Service), t.action("P", events.Resume, s.Service),
		{"L", "release a lock", func() tea.Cmd { return t.release(s) }}, t.freeze(),
	})
}

func (t *services) action(key string, action events.Action, service string) binding {
	what := string(action) + " " + service
	return binding{key, string(action), func() tea.Cmd {
		return t.screen.confirm(strings.ToUpper(what[:1])+what[1:]+"?", func() tea.Cmd {
			t.screen.say(faint, service+": "+string(action)+" requested")
			return post(t.screen, "/v1/requests", api.Request{Service: service, Action: action, DryRun: t.screen.dryRun}, func(e *api.Called) span {
				if e.DryRun {
					return warn.of(dryRunNotice + "; " + e.Service + ": " + e.Summary())
				}
				return styleOfResult(e.Result).of(e.Service + ": " + e.Summary())
			})
		})
	}}
}

func done(e *events.Event) span {
	return good.of(strings.TrimPrefix(e.Service+": "+string(e.Type), ": "))
}

func (t *services) lock(service string) tea.Cmd {
	return t.screen.ask(&field{label: "Lock " + service + " (how long, and why):", before: "1h ", entered: func(text string) tea.Cmd {
		var ttl config.Duration
		first := cmp.Or(strings.Fields(text)...)
		if err := ttl.UnmarshalText([]byte(first)); err != nil {
			return t.screen.report(fmt.Errorf("cannot lock %s: %w", service, err))
		}
		_, reason, _ := strings.Cut(text, first)
		return post(t.screen, "/v1/lock", api.Lock{Service: service, TTL: ttl, Reason: strings.TrimSpace(reason)}, done)
	}})
}

func (t *services) release(s *projector.Status) tea.Cmd {
	if len(s.Locks) == 0 {
		return t.screen.say(faint, s.Service+" has no lock")
	}
	return t.screen.ask(&field{label: "Release the lock on " + s.Service + " named:", before: s.Locks[0].Name, entered: func(name string) tea.Cmd {
		return post(t.screen, "/v1/release", api.Lock{Service: s.Service, Name: strings.TrimSpace(name)}, done)
	}})
}

func (t *services) freeze() binding {
	verb, question := "freeze", "Freeze the host, so that only operators' own requests pass?"
	if t.status.Frozen != nil {
		verb, question = "unfreeze", "End the freeze?"
	}
	return binding{"F", verb, func() tea.Cmd {
		return t.screen.confirm(question, func() tea.Cmd { return post(t.screen, "/v1/"+verb, api.Reason{}, done) })
	}}
}
