package tui

import (
	"net/url"
	"slices"

	tea "charm.land/bubbletea/v2"

	"sermo/cmd/internal/api"
	"sermo/events"
)

// story is the page of one request: who asked, each check, and how it ended.
type story struct {
	pager
	screen     *screen
	service    string // if set, the page keeps to its last request
	request    string
	lead, told []row
}

// tell puts lead above the story of a request, if one is named.
func (t *story) tell(lead []row, request string) (load tea.Cmd) {
	if t.lead = lead; request != t.request {
		t.request, t.told = request, nil
		load = t.load()
	}
	t.set(slices.Concat(t.lead, t.told))
	return load
}

// hear goes on with the story if there is more of it among these events.
func (t *story) hear(batch []*entry) tea.Cmd {
	if t.request == "" || !slices.ContainsFunc(batch, func(e *entry) bool { return e.request == t.request }) {
		return nil
	}
	return t.load()
}

func (t *story) load() tea.Cmd {
	request := t.request
	return later(t.screen, func() ([]row, error) { return t.fetch(request) }, func(told []row) {
		if request == t.request && len(told) > len(t.told) { // answers may overtake each other
			t.told = told
			t.tell(t.lead, request)
		}
	})
}

func (t *story) fetch(request string) ([]row, error) {
	answer, err := t.screen.client.Open(t.screen.ctx, api.GET, "/v1/events?request="+url.QueryEscape(request), nil)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	text := []row{{faint.of("request " + request)}}
	err = eachEvent(answer, func(e *events.Event) {
		text = append(append(text, nil), newEntry(e).whole()...)
		if e.Type != events.Outcome || !e.Result.Refused() { // a refusal repeats its verdict's
			text = append(text, checkRows(e.Checks)...)
		}
	})
	return text, err
}

func checkRows(checks []events.Check) (text []row) {
	for _, check := range checks {
		mark := good.of("  pass  ")
		if check.Fails() {
			mark = bad.of("  FAIL  ")
		} else if !check.Passed {
			mark = warn.of("  warn  ")
		}
		if text = append(text, row{mark, plain.of(check.Title())}); !check.Passed && check.Detail != "" {
			text = append(text, row{plain.of(spaces(10)), plain.of(check.Detail)})
		}
	}
	return text
}
