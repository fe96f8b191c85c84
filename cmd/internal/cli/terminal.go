package cli

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"sermo/events"
)

// IsTerminal reports whether f is a terminal that can move its cursor.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

// StatusLine is a line on the terminal that is rewritten in place. If standard
// error is not a terminal it shows nothing.
type StatusLine struct{ shown bool }

// Show replaces the line.
func (s *StatusLine) Show(text string) {
	if !IsTerminal(os.Stderr) {
		return
	}
	runes := []rune(strings.ReplaceAll(events.Printable(text), "\n", " "))
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 1 {
		runes = runes[:min(len(runes), width-1)]
	}
	fmt.Fprint(os.Stderr, "\r\x1b[K", string(runes))
	s.shown = true
}

// Clear removes the line.
func (s *StatusLine) Clear() {
	if s.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		s.shown = false
	}
}
