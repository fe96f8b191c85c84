package tui

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"sermo/events"
)

// field is a line of text being typed, on either side of the cursor.
type field struct {
	label         string
	before, after string
	secret        bool
	changed       func(text string) // optional
	entered       func(text string) tea.Cmd
}

func (f *field) text() string { return f.before + f.after }

// edit applies a key. No key that writes a character means anything else here.
func (f *field) edit(key tea.KeyPressMsg) error {
	var previous string
	for c := range characters(f.before) {
		previous = c
	}
	next, _ := ansi.FirstGraphemeCluster(f.after, ansi.WcWidth)
	switch key.Keystroke() {
	case "left", "ctrl+b":
		f.before, f.after = strings.TrimSuffix(f.before, previous), previous+f.after
	case "right", "ctrl+f":
		f.before, f.after = f.before+next, f.after[len(next):]
	case "home", "ctrl+a":
		f.before, f.after = "", f.text()
	case "end", "ctrl+e":
		f.before, f.after = f.text(), ""
	case "backspace", "shift+backspace", "ctrl+h":
		f.before = strings.TrimSuffix(f.before, previous)
	case "delete", "ctrl+d":
		f.after = f.after[len(next):]
	case "ctrl+w", "alt+backspace":
		f.before = strings.TrimRightFunc(strings.TrimSpace(f.before), func(r rune) bool { return !unicode.IsSpace(r) })
	case "ctrl+u":
		f.before = ""
	case "ctrl+k":
		f.after = ""
	}
	return f.insert(key.Text)
}

var oneLine = strings.NewReplacer("\r\n", " ", "\r", " ", "\n", " ", "\uFEFF", "")

func (f *field) insert(text string) error {
	if text = oneLine.Replace(text); len(f.text())+len(text) > events.MaxText {
		return fmt.Errorf("cannot take more than %d bytes here", events.MaxText)
	}
	if f.before += text; f.changed != nil {
		f.changed(f.text())
	}
	return nil
}

// draw returns the field, scrolled so that the cursor is in sight, and the cursor's column.
func (f *field) draw(columns int) (row, int) {
	label := row{accent.of(clip(visible(f.label), columns*3/4) + " ")}
	if f.secret {
		return label, label.width()
	}
	before := slices.Collect(characters(visible(f.before)))
	from, x := len(before), label.width()
	for from > 0 && x+width(before[from-1]) < columns {
		from--
		x += width(before[from])
	}
	return append(label, plain.of(strings.Join(before[from:], "")), plain.of(f.after)), x
}
