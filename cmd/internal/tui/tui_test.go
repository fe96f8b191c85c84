package tui

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"

	"sermo/cmd/internal/api"
	"sermo/events"
	"sermo/projector"
)

var awkward = []string{
	"a", "word", " ", "  ", "\t", "\n", "\r", "日本", "e\u0301", "हिन्दी", "👩‍👩‍👧", "❤️", "🇸🇪", "\u202e", "\x1b[2J", "\x1b]0;x\a", "\x9b", "\u009b", "\xff",
}

func awkwardText(r *rand.Rand, n int) (text string) {
	for range r.IntN(n) {
		text += awkward[r.IntN(len(awkward))]
	}
	return text
}

func TestWrapDropsNothing(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		text, columns := awkwardText(r, 80), leastColumns-2+r.IntN(60)
		var lines []string
		for i, part := range (row{plain.of(spaces(r.IntN(30))), plain.of(text)}).wrap(columns) {
			if part.width() > columns {
				t.Fatalf("row %d of %q is wider than %d", i, text, columns)
			}
			if !strings.HasSuffix(part[0].text, "↪") {
				lines = append(lines, "")
			}
			lines[len(lines)-1] += part[1].text
		}
		if got, want := strings.Join(lines, "\n"), strings.ReplaceAll(events.Printable(text), "\t", " "); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func testScreen(services int, text func() string) *screen {
	s, status := newScreen(), new(api.Status)
	for i := range services {
		status.Services = append(status.Services, projector.Status{
			Service: fmt.Sprint("service-", i), State: events.Running, PID: 100 + i, Uptime: time.Hour,
			Locks: []projector.LockStatus{{Name: "backup", Reason: text(), Left: time.Hour}},
			Last:  projector.Last{Request: "R", Action: events.Start, Result: events.OK, Time: time.Now()},
		})
	}
	s.Update(tea.WindowSizeMsg{Width: 80, Height: 24})
	s.Update(status)
	s.run.goal.entered = nil // no run starts
	return s
}

func someEvents(n int, text func() string) (batch []*entry) {
	for i := range n {
		batch = append(batch, newEntry(&events.Event{Type: events.Alert, Service: fmt.Sprint("service-", i), Message: text(), Moment: events.Now()}))
	}
	return batch
}

func planOf(id string, steps int, text func() string) projector.Plan {
	p := projector.Plan{ID: id, State: events.Proposed, Goal: text()}
	for range steps {
		p.Steps = append(p.Steps, events.Step{Capability: "c", Args: events.Args{"path": text()}, Preview: events.Preview{Items: []string{text()}}})
	}
	return p
}

func press(s *screen, keys ...rune) {
	for _, code := range keys {
		key := tea.KeyPressMsg{Code: code}
		if code > ' ' && code <= '~' {
			key.Text = string(code)
		}
		s.Update(key) // what would call the daemon is returned, and never run
		s.View()
	}
}

// Whatever is pressed, and whatever the host says, a frame fits the window and
// holds no control but sermo's own styles.
func TestAnyFrameFits(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	text := func() string { return awkwardText(r, 40) }
	keys := append([]rune("1234jkgG/?sxlLFaemyv"), tea.KeyEnter, tea.KeyEnter, tea.KeyEscape, tea.KeyTab, tea.KeyPgDown, tea.KeyPgUp, tea.KeyLeft, tea.KeyBackspace)
	styles := regexp.MustCompile(`\x1b\[(1;)?(1|2|3[1236])?m`)
	s := testScreen(30, text)
	for range 1000 {
		switch r.IntN(30) {
		case 0:
			s.Update(tea.WindowSizeMsg{Width: leastColumns + r.IntN(80), Height: leastHeight + r.IntN(30)})
		case 1:
			s.Update(someEvents(r.IntN(20), text))
		case 2:
			s.Update(&api.Plans{Plans: []projector.Plan{planOf("A", 3, text), planOf("B", 9, text)}[:r.IntN(3)]})
		case 3:
			s.Update(testScreen(r.IntN(30), text).services.status)
		case 4:
			s.Update(tea.PasteMsg{Content: text()})
		case 5:
			s.Update([]tea.Msg{connected{}, disconnected{fmt.Errorf("%s", text())}}[r.IntN(2)])
		default:
			press(s, keys[r.IntN(len(keys))])
		}
		frame := styles.ReplaceAllString(s.View().Content, "")
		lines := strings.Split(frame, "\n")
		for _, line := range lines {
			if len(lines) != s.height || width(line) > s.columns || visible(line) != line {
				t.Fatalf("%q is not fit for %d×%d:\n%s", line, s.columns, s.height, frame)
			}
		}
	}
}

func TestPlanOnScreenCannotBeSwapped(t *testing.T) {
	s := testScreen(0, nil)
	s.Update(&api.Plans{Plans: []projector.Plan{planOf("A", 1, func() string { return "harmless" })}})
	press(s, '2', tea.KeyEnter)
	swapped := func() string { return "swapped" }
	s.Update(&api.Plans{Plans: []projector.Plan{planOf("A", 1, swapped), planOf("B", 1, swapped)}})
	if shown := s.page.(*review).plan; shown.Goal != "harmless" || strings.Contains(s.View().Content, "swapped") {
		t.Errorf("the page changed to %+v", shown)
	}
}

func TestFeedIsBoundedAndKeepsItsMatches(t *testing.T) {
	s := testScreen(0, nil)
	s.audit.narrow("needle")
	s.Update(someEvents(1, func() string { return "Needle" }))
	s.Update(someEvents(2*kept, func() string { return "hay" }))
	if len(s.audit.all) != kept || len(s.audit.items) != 1 {
		t.Errorf("%d events, of which %d are shown", len(s.audit.all), len(s.audit.items))
	}
}

// BenchmarkFrame takes in what 10,000 events a second bring at a time, and draws.
func BenchmarkFrame(b *testing.B) {
	text := func() string { return "the nightly backup is running" }
	for name, tab := range map[string]int{"services": servicesTab, "audit": auditTab} {
		b.Run(name, func(b *testing.B) {
			s, batch := testScreen(1000, text), someEvents(int(10_000*pace/time.Second), text)
			for s.tab = tab; b.Loop(); {
				s.Update(batch)
				s.Update(s.services.status)
				s.View()
			}
		})
	}
}
