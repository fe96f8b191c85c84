package tui

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"sermo/cmd/internal/api"
	"sermo/events"
)

// The smallest window in which everything can be read.
const leastColumns, leastHeight = 40, 12

func (s *screen) cramped() bool { return s.columns < leastColumns || s.height < leastHeight }

func (s *screen) View() tea.View {
	v := tea.View{AltScreen: true}
	if s.cramped() {
		v.Content = fmt.Sprintf("sermo needs %d×%d", leastColumns, leastHeight)
		return v
	}
	columns := s.columns - 2 // between the margins
	header, footer := s.header(columns), s.footer(columns)
	if f := s.typing(); f != nil {
		typed, x := f.draw(columns)
		footer = slices.Insert(footer, len(footer)-1, typed)
		v.Cursor = tea.NewCursor(x+1, s.height-2)
	} else if len(footer) == 1 {
		footer = slices.Insert(footer, 0, nil)
	}
	body := make([]row, max(0, s.height-len(header)-len(footer)))
	copy(body, s.view().draw(columns, len(body)))
	var lines []string
	for _, r := range slices.Concat(header, body, footer) {
		lines = append(lines, " "+r.render(columns))
	}
	v.Content = strings.Join(lines, "\n")
	return v
}

func (s *screen) header(columns int) []row {
	var tabs, underline row
	for i, title := range []string{"Services", "Gate", "Audit", "Run"} {
		tab, line := row{faint.of(fmt.Sprint(i+1, " ")), plain.of(title)}, faint.of("─")
		if i == s.tab {
			tab[1].style, line = bold, accent.of("━")
		}
		if i == gateTab && s.gate.waiting > 0 {
			tab = append(tab, warn.of(fmt.Sprintf(" (%d)", s.gate.waiting)))
		}
		tabs = append(append(tabs, tab...), plain.of("   "))
		underline = append(underline, line.style.of(strings.Repeat(line.text, tab.width())), faint.of("───"))
	}
	state, banner := good.of("live"), ""
	switch status := s.services.status; {
	case errors.Is(s.lost, api.ErrNoDaemon):
		state, banner = bad.of("reconnecting"), "sermod does not answer; this is what it last said"
	case s.lost != nil:
		state, banner = bad.of("reconnecting"), s.lost.Error()
	case status.Frozen != nil:
		state, banner = warn.of("frozen"), "frozen"+events.ByWhom(status.Frozen.By, status.Frozen.Reason)
	}
	underline = append(underline, rule(columns-underline.width())...)
	rows := []row{tabs.beside(row{faint.of(clip(visible(s.host), 20) + " · "), state}, columns), underline}
	if s.dryRun {
		rows = append(rows, row{warn.stressed().of("dry run"), warn.of(": SERMO_DRY_RUN is set")})
	}
	if banner != "" {
		rows = append(rows, row{state.style.of(banner)})
	}
	return rows
}

// footer is the question or the notice, and a last row of keys.
func (s *screen) footer(columns int) (rows []row) {
	if s.notice.text != "" {
		rows = row{s.notice}.wrap(columns)
		rows = rows[:min(len(rows), s.height/4)]
	}
	switch {
	case s.question != nil:
		rows = append(rows, row{warn.stressed().of(s.question.text)}.wrap(columns)...)
		return append(rows, hints([]binding{{key: "y", help: "yes"}, {key: "any other key", help: "no"}}))
	case s.typing() != nil:
		return append(rows, hints([]binding{{key: "enter", help: "go"}, {key: "esc", help: "cancel"}, {key: "tab", help: "next tab"}, {key: "ctrl+c", help: "quit"}}))
	}
	keys := s.keys()
	for hints(keys).width() > columns && len(keys) > 2 {
		keys = slices.Delete(keys, len(keys)-3, len(keys)-2)
	}
	return append(rows, hints(keys))
}

func hints(keys []binding) (r row) {
	for _, b := range keys {
		r = append(r, plain.of("  "), accent.of(b.key), faint.of(" "+b.help))
	}
	return r[1:]
}
