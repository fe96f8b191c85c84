package cli

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"sermo/events"
)

// IsTerminal reports whether f is a terminal that can move its cursor.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

// Confirm asks a question on standard error, and reads the answer from standard input.
func (c *Call) Confirm(question string) bool {
	_ = c.Out.Flush()
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	return IsYes(answer)
}

// IsYes reports whether a typed line agrees.
func IsYes(line string) bool {
	answer := strings.ToLower(strings.TrimSpace(line))
	return answer == "y" || answer == "yes"
}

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
