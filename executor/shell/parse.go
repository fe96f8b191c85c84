package shell

import (
	"errors"
	"io"
	"runtime"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

var (
	parsers    = sync.Pool{New: func() any { return syntax.NewParser() }}
	errTooDeep = errors.New("cannot parse a command nested this deeply")
)

// shallowReader fails once its caller's stack is deep. The parser recurses without a limit, and a
// stack overflow can't be recovered from; but it must come back for more input every kilobyte.
type shallowReader struct{ io.Reader }

func (r shallowReader) Read(p []byte) (int, error) {
	const maxFrames = 40 * MaxDepth
	var frame [1]uintptr
	if runtime.Callers(maxFrames, frame[:]) > 0 {
		return 0, errTooDeep
	}
	return r.Reader.Read(p)
}

// parse returns the statements of text, or those before its first error.
func (w *walker) parse(text string) ([]*syntax.Stmt, error) {
	const parserSetup, parserBuffer = 16, 1024
	if !w.spend(parserSetup + len(text)) {
		return nil, nil
	}
	var source io.Reader = strings.NewReader(text)
	if len(text) > parserBuffer {
		source = shallowReader{source}
	}
	parser, _ := parsers.Get().(*syntax.Parser)
	file, err := parser.Parse(source, "")
	parsers.Put(parser)
	if file == nil || errors.Is(err, errTooDeep) {
		return nil, err
	}
	return file.Stmts, err
}

func (w *walker) script(text, stdin string) string {
	stmts, err := w.parse(text)
	if errors.Is(err, errTooDeep) {
		w.act("shell:limit", "depth")
	} else if err != nil {
		problem := "syntax"
		if strings.Contains(text, unknown) {
			problem = "script"
		}
		w.act("shell:unreadable", problem)
		stmts = stmts[:max(0, len(stmts)-1)] // the last one may be half built; a shell runs the others
	}
	return w.list(stmts, stdin)
}

// scriptIfShell judges text that may be meant for something else, so failing to parse is no cause for alarm.
func (w *walker) scriptIfShell(text string) {
	if stmts, err := w.parse(text); err == nil {
		w.list(stmts, "")
	}
}
