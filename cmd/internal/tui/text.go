package tui

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"sermo/events"
)

// style is the parameters of an SGR sequence. The colours are the terminal's own,
// so they suit its theme, and none is the only sign of anything.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	bad    style = "31"
	good   style = "32"
	warn   style = "33"
	accent style = "36"
)

func (s style) stressed() style {
	if s == plain || s == faint {
		return bold
	}
	return bold + ";" + s
}

// span is text in one style. The text may come from anywhere: only row.render
// writes to the screen, and it lets nothing in a span act on the terminal.
type span struct {
	style style
	text  string
}

func (s style) of(text string) span { return span{s, text} }

// cell is a span that is n columns wide, and a gap.
func (s style) cell(text string, n int) span {
	text = clip(visible(text), n)
	return span{s, text + spaces(n+2-width(text))}
}

// row is one line of the screen.
type row []span

func (r row) render(columns int) string {
	var b strings.Builder
	for _, s := range r {
		text := clip(visible(s.text), columns)
		if columns -= width(text); s.style != plain {
			text = "\x1b[" + string(s.style) + "m" + text + "\x1b[m"
		}
		b.WriteString(text)
	}
	return b.String()
}

func (r row) width() (n int) {
	for _, s := range r {
		n += width(visible(s.text))
	}
	return n
}

// beside puts right at the right edge, if there is room for it.
func (r row) beside(right row, columns int) row {
	gap := columns - r.width() - right.width()
	if gap < 1 {
		return r
	}
	return slices.Concat(r, row{plain.of(spaces(gap))}, right)
}

// wrap continues the last span of r on as many rows as it takes, and drops
// nothing. Where it breaks a line, an arrow is followed by the very next
// character, so a space shows and the rest cannot pass for a line of its own.
func (r row) wrap(columns int) (rows []row) {
	if len(r) == 0 {
		return []row{nil}
	}
	lead, last := r[:len(r)-1], r[len(r)-1]
	hang := lead.width()
	for text := range strings.SplitSeq(last.text, "\n") {
		text = visible(text)
		indent := min(hang+len(text)-len(strings.TrimLeft(text, " ")), columns/2)
		for {
			part := fit(text, columns-lead.width())
			if space := strings.LastIndexByte(text[:min(len(part)+1, len(text))], ' '); part != text && space > len(part)/2 {
				part = part[:space]
			}
			if part == "" && len(rows) > 0 && lead.width() <= indent+1 { // a window too narrow for one character
				part, _ = ansi.FirstGraphemeCluster(text, ansi.WcWidth)
			}
			rows = append(rows, append(slices.Clip(lead), last.style.of(part)))
			if text = text[len(part):]; text == "" {
				break
			}
			lead = row{faint.of(spaces(indent) + "↪")}
		}
		lead = row{plain.of(spaces(hang))}
	}
	return rows
}

func rule(columns int) row { return row{faint.of(strings.Repeat("─", max(0, columns)))} }

func spaces(n int) string { return strings.Repeat(" ", max(0, n)) }

var flatten = strings.NewReplacer("\n", " ", "\t", " ")

// visible returns text as one line that a terminal only displays.
func visible(text string) string { return flatten.Replace(events.Printable(text)) }

// width takes the larger of the two ways in which terminals measure text, so that
// what fits here fits in either.
func width(text string) int {
	if !strings.ContainsFunc(text, func(r rune) bool { return r > '~' }) {
		return len(text)
	}
	return max(ansi.StringWidth(text), ansi.StringWidthWc(text))
}

// characters yields text as a reader sees it: a letter with its accents is one.
func characters(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for text != "" {
			c, _ := ansi.FirstGraphemeCluster(text, ansi.WcWidth)
			if text = text[len(c):]; !yield(c) {
				return
			}
		}
	}
}

// fit returns as much of the start of text as fits.
func fit(text string, columns int) string {
	if len(text) <= columns { // no character is wider than it is long
		return text
	}
	end := 0
	for c := range characters(text) {
		if columns -= width(c); columns < 0 {
			break
		}
		end += len(c)
	}
	return text[:end]
}

// clip is fit, with an ellipsis if anything was left out.
func clip(text string, columns int) string {
	if part := fit(text, columns); strings.TrimLeft(text[len(part):], " ") == "" || columns < 1 {
		return part
	}
	return fit(text, columns-1) + "…"
}

// roughly writes a duration so that it seldom changes on the screen.
func roughly(d time.Duration) string {
	if d < time.Minute {
		return events.Span(max(0, d).Truncate(time.Second))
	}
	return events.Span(d.Truncate(time.Minute))
}

// matches reports whether text has each word of the filter, in any case.
func matches(text, filter string) bool {
	for word := range strings.FieldsSeq(strings.ToLower(filter)) {
		if text = strings.ToLower(text); !strings.Contains(text, word) {
			return false
		}
	}
	return true
}

func styleOfResult(result events.Result) style {
	switch {
	case result == events.OK:
		return good
	case result.Refused():
		return warn
	}
	return bad
}
