package tui

import "fmt"

// far is more rows than anything has.
const far = 1 << 29

// step returns how many rows a key moves by.
func step(key string, page int) int {
	switch key {
	case "up", "k":
		return -1
	case "down", "j":
		return 1
	case "pgup":
		return -page
	case "pgdown", "space":
		return page
	case "home", "g":
		return -far
	case "end", "G":
		return far
	}
	return 0
}

func within(i, n int) int { return max(0, min(i, n-1)) }

// list is items of which one is chosen. Only those in sight are ever drawn.
type list[T any] struct {
	items           []T
	at, top, height int
}

func (l *list[T]) move(key string) { l.at = within(l.at+step(key, l.height), len(l.items)) }

// chosen returns nil if the list is empty.
func (l *list[T]) chosen() *T {
	if len(l.items) == 0 {
		return nil
	}
	return &l.items[l.at]
}

// replace changes the items, and stays on the one that was chosen.
func (l *list[T]) replace(items []T, name func(*T) string) {
	was := l.chosen()
	l.items, l.at = items, within(l.at, len(items))
	for i := range items {
		if was != nil && name(&items[i]) == name(was) {
			l.at = i
		}
	}
}

// rows draws exactly height rows.
func (l *list[T]) rows(height int, empty string, draw func(*T) row) []row {
	l.height = max(1, height)
	l.top = max(0, l.at-l.height+1, min(l.top, l.at, len(l.items)-l.height))
	rows := make([]row, l.height)
	rows[0] = row{faint.of("  " + empty)}
	for i := l.top; i < min(len(l.items), l.top+l.height); i++ {
		r := append(row{plain.of("  ")}, draw(&l.items[i])...)
		if i == l.at {
			r[0] = accent.of("› ")
			for j := range r {
				r[j].style = r[j].style.stressed()
			}
		}
		rows[i-l.top] = r
	}
	return rows
}

// pager is text to be read whole: it wraps and scrolls.
type pager struct {
	text, wrapped        []row
	columns, top, height int
	read                 int // so many rows, from the first on, have been in sight
}

func (p *pager) set(text []row) { p.text, p.wrapped = text, nil }

func (p *pager) move(key string) { p.top = min(p.top+step(key, p.height), far) }

func (p *pager) keys() []binding { return nil }

func (p *pager) atEnd() bool { return p.top+p.height >= len(p.wrapped) }

func (p *pager) draw(columns, height int) []row {
	if columns != p.columns {
		p.columns, p.wrapped, p.read = columns, nil, 0
	}
	if p.wrapped == nil {
		for _, r := range p.text {
			p.wrapped = append(p.wrapped, r.wrap(columns)...)
		}
	}
	p.height = max(1, height-1)
	p.top = within(p.top, len(p.wrapped)-p.height+1)
	end := min(len(p.wrapped), p.top+p.height)
	if p.top <= p.read {
		p.read = max(p.read, end)
	}
	rows := make([]row, p.height+1)
	if copy(rows, p.wrapped[p.top:end]); len(p.wrapped) > p.height {
		rows[p.height] = row{}.beside(row{faint.of(fmt.Sprintf("lines %d to %d of %d", p.top+1, end, len(p.wrapped)))}, columns)
	}
	return rows
}
