package shell

import (
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"sermo/executor/shell/strict"
)

var parsers = sync.Pool{New: func() any { return syntax.NewParser() }}

// parse returns the statements of text, or those before its first error.
func (w *walker) parse(text string) ([]*syntax.Stmt, error) {
	const parserSetup = 16
	if !w.spend(parserSetup + len(text)) {
		return nil, nil
	}
	parser, _ := parsers.Get().(*syntax.Parser)
	file, err := strict.Parse(parser, text, "")
	parsers.Put(parser)
	if file == nil {
		return nil, err
	}
	return file.Stmts, err
}

func (w *walker) script(text, stdin string) string {
	stmts, err := w.parse(text)
	switch {
	case err == nil:
		return w.list(stmts, stdin)
	case strings.Contains(err.Error(), "nesting is deeper"):
		w.act("shell:limit", "depth")
	case strings.Contains(text, unknown):
		w.act("shell:unreadable", "script")
	default:
		w.act("shell:unreadable", "syntax")
	}
	return w.list(stmts[:max(0, len(stmts)-1)], stdin) // the last one may be half built; a shell runs the others
}

// scriptIfShell judges text that may be meant for something else, so failing to parse is no cause for alarm.
func (w *walker) scriptIfShell(text string) {
	if stmts, err := w.parse(text); err == nil {
		w.list(stmts, "")
	}
}
