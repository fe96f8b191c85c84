package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"sermo/events"
)

// kept is how many events the feed remembers, and how many that match its filter.
const kept = 10_000

// entry is what the feed remembers of an event.
type entry struct {
	seq                       uint64
	time                      time.Time
	kind                      span
	service, summary, request string
	words                     string // for the filter
}

func newEntry(e *events.Event) *entry {
	n := &entry{seq: e.Seq, time: e.Time, kind: plain.of(string(e.Type)), service: e.Service, summary: e.Summary(), request: e.Request}
	switch {
	case e.Result != "":
		n.kind.style = styleOfResult(e.Result)
	case e.Type == events.Alert, e.Type == events.Flagged, e.Type == events.Verdict && !e.IsApproved():
		n.kind.style = warn
	}
	n.words = strings.ToLower(strings.Join([]string{n.kind.text, e.Service, n.summary, e.Request, e.Plan, e.Run}, " "))
	return n
}

// audit is the tab with the feed. The feed follows the newest event, and stands
// still while an older one is chosen.
type audit struct {
	list[*entry]
	verification
	screen *screen
	all    []*entry
	filter string
	newer  int // matching events that came while it stood still
}

func (t *audit) reset() {
	t.all, t.list, t.newer, t.tried = nil, list[*entry]{}, 0, false
}

func (t *audit) following() bool { return t.at >= len(t.items)-1 && t.newer == 0 }

func newest(entries []*entry) []*entry { return entries[max(0, len(entries)-kept):] }

func (t *audit) matching(entries []*entry) []*entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return !matches(e.words, t.filter) })
}

func (t *audit) add(batch []*entry) {
	t.all = newest(append(t.all, batch...))
	if batch = t.matching(batch); t.following() {
		t.items = newest(append(t.items, batch...))
		t.list.move("end")
	} else {
		t.newer += len(batch)
	}
}

func (t *audit) narrow(filter string) {
	t.filter, t.newer = filter, 0
	t.items = t.matching(t.all)
	t.list.move("end")
}

func (t *audit) move(key string) {
	was := t.at
	if t.list.move(key); t.newer > 0 && was+step(key, t.height) >= len(t.items) {
		t.narrow(t.filter)
	}
}

func (t *audit) draw(columns, height int) []row {
	rows := t.verdict.wrap(columns)
	rows = append(rows[:min(len(rows), height/3)], nil)
	name, now := 0, time.Now()
	for _, e := range t.items[max(0, t.at-height):min(len(t.items), t.at+height)] {
		name = max(name, min(len(e.service), columns/6))
	}
	rows = append(rows, t.rows(height-len(rows)-1, "no events to show", func(at **entry) row {
		e, layout := *at, time.TimeOnly
		if now.Sub(e.time) > 24*time.Hour {
			layout = "Jan 2"
		}
		return row{faint.cell(e.time.Local().Format(layout), 8), e.kind.style.cell(e.kind.text, 10), plain.cell(e.service, name), plain.of(e.summary)}
	})...)
	state := "following"
	if !t.following() {
		state = fmt.Sprintf("standing still, %d newer; end follows", t.newer)
	}
	if t.filter != "" {
		state = fmt.Sprintf("%d matching %q · %s", len(t.items), t.filter, state)
	}
	return append(rows, row{}.beside(row{faint.of(state)}, columns))
}

func (t *audit) keys() (keys []binding) {
	if at := t.chosen(); at != nil {
		keys = append(keys, binding{"enter", "story", func() tea.Cmd {
			if (*at).request == "" {
				return t.screen.open(&pager{text: (*at).whole()})
			}
			page := &story{screen: t.screen}
			t.screen.open(page)
			return page.tell(nil, (*at).request)
		}})
	}
	keys = append(keys, binding{"/", "filter", func() tea.Cmd { return t.screen.filter(t.filter, t.narrow) }}, binding{"v", "verify", t.verify})
	if t.filter != "" {
		keys = append(keys, binding{"esc", "show all", func() tea.Cmd { t.narrow(""); return nil }})
	}
	return keys
}

// whole shows an event with nothing cut off.
func (e *entry) whole() []row {
	where := fmt.Sprintf("  %s · event %d · %s", cmp.Or(e.service, "host"), e.seq, e.time.Local().Format(time.DateTime+".000"))
	return []row{{e.kind.style.stressed().of(e.kind.text), faint.of(where)}, {plain.of("  "), plain.of(e.summary)}}
}
