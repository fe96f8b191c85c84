package tui

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"sermo/cmd/internal/api"
)

// view is what fills the middle of the screen.
type view interface {
	draw(columns, height int) []row
	keys() []binding // the most wanted first
	move(key string) // takes any other key
}

// binding is what a key does.
type binding struct {
	key, help string
	do        func() tea.Cmd
}

// The tabs, in order.
const (
	servicesTab = iota
	gateTab
	auditTab
	runTab
)

// screen is the whole state of the program. Only Update and View touch it: work
// that waits is a tea.Cmd, which answers with a then.
type screen struct {
	ctx    context.Context
	client *api.Client
	send   func(tea.Msg)
	host   string
	dryRun bool // SERMO_DRY_RUN is set

	services services
	gate     gate
	audit    audit
	run      run

	columns, height int
	tab             int
	page            view      // open on top of the tab
	field           *field    // being typed in
	question        *question // waiting for a y
	notice          span      // until the next key
	lost            error     // why the daemon is not heard
}

const dryRunNotice = "SERMO_DRY_RUN is set, so nothing was done"

// then is the rest of some work, to be done on the screen's own goroutine.
type then func() tea.Cmd

type question struct {
	text string
	yes  func() tea.Cmd
}

// second redraws the times on the screen. It asks the daemon nothing.
type second struct{}

func (s *screen) Init() tea.Cmd {
	return tea.Every(time.Second, func(time.Time) tea.Msg { return second{} })
}

func (s *screen) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		s.columns, s.height = msg.Width, msg.Height
	case tea.KeyPressMsg:
		return s, s.press(msg)
	case tea.PasteMsg: // is never taken for keys
		if f := s.typing(); f != nil {
			s.report(f.insert(msg.Content))
		}
	case second:
		return s, s.Init()
	case then:
		return s, msg()
	case *api.Status:
		return s, s.services.update(msg)
	case *api.Plans:
		s.gate.update(msg.Plans)
	case []*entry:
		s.audit.add(msg)
		if page, ok := s.page.(*story); ok {
			return s, page.hear(msg)
		}
	case disconnected:
		s.lost = msg.error
	case connected:
		s.lost = nil
		s.audit.reset()
		return s, s.audit.verifyOnce()
	}
	return s, nil
}

func (s *screen) view() view {
	if s.page != nil {
		return s.page
	}
	return []view{&s.services, &s.gate, &s.audit, &s.run}[s.tab]
}

// typing returns the field that has the keyboard, if one does.
func (s *screen) typing() *field {
	if s.field == nil && s.question == nil && s.view() == view(&s.run) && s.run.stop == nil {
		return &s.run.goal
	}
	return s.field
}

func (s *screen) press(press tea.KeyPressMsg) tea.Cmd {
	s.notice = span{}
	key, f, q := press.String(), s.typing(), s.question
	switch s.question = nil; {
	case key == "ctrl+c":
		return tea.Quit
	case s.cramped(): // a question would go unseen
		return nil
	case q != nil && strings.EqualFold(key, "y"):
		return q.yes()
	case q != nil:
		return s.say(faint, "nothing was done")
	case key == "tab":
		return s.turnTo(s.tab + 1)
	case key == "shift+tab":
		return s.turnTo(s.tab + runTab)
	case f != nil:
		return s.typeIn(f, press)
	case len(key) == 1 && key >= "1" && key <= "4":
		return s.turnTo(int(key[0] - '1'))
	}
	for _, b := range s.keys() {
		if b.key == key {
			return b.do()
		}
	}
	s.view().move(key)
	return nil
}

func (s *screen) typeIn(f *field, press tea.KeyPressMsg) tea.Cmd {
	switch key := press.Keystroke(); key {
	case "enter":
		if s.field = nil; f.entered != nil {
			return f.entered(f.text())
		}
	case "esc":
		s.field, f.before, f.after = nil, "", ""
		return s.report(f.insert(""))
	case "up", "down", "pgup", "pgdown":
		s.view().move(key)
	default:
		return s.report(f.edit(press))
	}
	return nil
}

func (s *screen) turnTo(tab int) tea.Cmd {
	s.tab, s.page, s.field = tab%(runTab+1), nil, nil
	return s.audit.verifyOnce()
}

// keys ends with the two that are always in sight.
func (s *screen) keys() []binding {
	keys := s.view().keys()
	if s.page != nil {
		keys = append(keys, binding{"esc", "back", func() tea.Cmd { return s.open(nil) }})
	}
	return append(keys, binding{"?", "keys", s.help}, binding{"q", "quit", s.quit})
}

func (s *screen) quit() tea.Cmd {
	if s.run.stop != nil {
		return s.confirm("End the run and quit?", func() tea.Cmd { return tea.Quit })
	}
	return tea.Quit
}

func (s *screen) help() tea.Cmd {
	var text []row
	for _, b := range slices.Concat(s.keys(), []binding{
		{},
		{key: "tab, 1 to 4", help: "change tabs"},
		{key: "↑ ↓, k j", help: "move by a line"},
		{key: "pgup pgdown", help: "move by a page"},
		{key: "home end, g G", help: "go to the first or the last"},
	}) {
		text = append(text, row{accent.cell(b.key, 14), plain.of(b.help)})
	}
	return s.open(&pager{text: text})
}

// These return a tea.Cmd so that a binding can end with one of them.

func (s *screen) open(page view) tea.Cmd {
	s.page = page
	return nil
}

func (s *screen) ask(f *field) tea.Cmd {
	s.field = f
	return nil
}

func (s *screen) confirm(text string, yes func() tea.Cmd) tea.Cmd {
	s.question = &question{text, yes}
	return nil
}

func (s *screen) say(style style, text string) tea.Cmd {
	s.notice = style.of(text)
	return nil
}

func (s *screen) report(err error) tea.Cmd {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, api.ErrLost):
		return s.say(bad, err.Error()+"; the Audit tab will show what was done")
	case errors.Is(err, api.ErrNoDaemon): // its advice is for those who would start one
		err = api.ErrNoDaemon
	}
	return s.say(bad, err.Error())
}

// filter lets the user change a filter, which applies as it is typed.
func (s *screen) filter(current string, apply func(string)) tea.Cmd {
	return s.ask(&field{label: "Filter:", before: current, changed: apply})
}

// later does work without holding up the screen, and then uses its result or reports its error.
func later[Result any](s *screen, work func() (Result, error), use func(Result)) tea.Cmd {
	return func() tea.Msg {
		result, err := work()
		return then(func() tea.Cmd {
			if err == nil {
				use(result)
			}
			return s.report(err)
		})
	}
}

// change is what all work that changes something goes through, so that a dry run does none.
func (s *screen) change(work tea.Cmd) tea.Cmd {
	if s.dryRun {
		return s.say(warn, dryRunNotice)
	}
	return work
}

// post has the daemon make a change, and says how it went.
func post[Reply any](s *screen, path string, body any, describe func(*Reply) span) tea.Cmd {
	reply, call := new(Reply), s.client.Within(api.Quick).Post
	request, acts := body.(api.Request)
	if acts || strings.HasSuffix(path, "/execute") { // these take as long as the host does
		call = s.client.Post
	}
	work := later(s, func() (*Reply, error) { return reply, call(s.ctx, path, body, reply) },
		func(reply *Reply) { s.notice = describe(reply) })
	if request.DryRun {
		return work
	}
	return s.change(work)
}
