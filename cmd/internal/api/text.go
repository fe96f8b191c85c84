package api

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"sermo/events"
	"sermo/projector"
)

// Text is the status as a person reads it. The daemon sends it on request, since
// that takes it far less time than a new process needs to decode the JSON.
func (s *Status) Text() string {
	rows := [][]string{{"SERVICE", "STATE", "PID", "UP", "LAST", "NOTES"}}
	for _, service := range s.Services {
		pid, up := "-", "-"
		if service.PID != 0 {
			pid, up = strconv.Itoa(service.PID), events.Span(service.Uptime)
		}
		var brief []string
		for _, note := range Notes(&service) {
			brief = append(brief, note.Brief)
		}
		rows = append(rows, []string{service.Service, string(service.State), pid, up, LastOutcome(service.Last), strings.Join(brief, ", ")})
	}
	text := "no services yet; sermo init writes a configuration for what runs here\n"
	if len(s.Services) > 0 {
		text = Table(rows)
	}
	line := func(s string) { text += strings.ReplaceAll(s, "\n", "\n  ") + "\n" }
	if s.Frozen != nil {
		line("frozen" + events.ByWhom(s.Frozen.By, s.Frozen.Reason) + "; sermo unfreeze ends it")
	}
	for _, rule := range slices.Sorted(maps.Keys(s.Alerts)) {
		line("alert " + rule + ": " + s.Alerts[rule])
	}
	for _, sink := range s.Sinks {
		line(strings.TrimSuffix(fmt.Sprintf("sink %s: lag %d: %s", sink.Name, sink.Lag, sink.Problem), ": "))
	}
	if s.Daemon.OnDemand && len(s.Services) > 0 {
		line("the daemon was started on demand and monitors nothing; run sermod for that")
	}
	return events.Printable(text)
}

// LastOutcome says "restart ok, 5m ago".
func LastOutcome(last projector.Last) string {
	if last.Request == "" {
		return "-"
	}
	return string(last.Action) + " " + string(last.Result) + ", " + events.Span(max(0, time.Since(last.Time))) + " ago"
}

// Note is something about a service that its operator should know.
type Note struct{ Brief, More string }

// Notes returns all there are on a service.
func Notes(s *projector.Status) (notes []Note) {
	if s.Problem != "" {
		notes = append(notes, Note{"problem", s.Problem})
	}
	if s.Held {
		notes = append(notes, Note{"stopped on purpose", "nothing starts it until someone does"})
	}
	if s.OldBinary {
		notes = append(notes, Note{"old binary", "its program was replaced after it started"})
	}
	if s.Busy > 0 {
		notes = append(notes, Note{Brief: events.Count(s.Busy, "open request")})
	}
	if s.Cooldown > 0 {
		notes = append(notes, Note{Brief: "cooldown " + events.Span(s.Cooldown)})
	}
	for _, l := range s.Locks {
		notes = append(notes, Note{fmt.Sprintf("lock %q", l.Name), l.Describe()})
	}
	if len(s.Alerts) > 0 {
		for _, rule := range slices.Sorted(maps.Keys(s.Alerts)) {
			notes = append(notes, Note{"alert " + rule, s.Alerts[rule]})
		}
	}
	return notes
}

// Table sets rows in columns.
func Table(rows [][]string) string {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var b strings.Builder
	for _, row := range rows {
		gap := 0
		for i, cell := range row {
			if cell != "" {
				b.WriteString(strings.Repeat(" ", gap))
				b.WriteString(strings.ReplaceAll(cell, "\n", " "))
				gap = 0
			}
			gap += widths[i] + 2 - utf8.RuneCountInString(cell)
		}
		b.WriteByte('\n')
	}
	return b.String()
}
