package output

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sermo/config"
)

// The limits of one search. An argument may name a hung mount.
const (
	maxPaths  = 16384
	maxText   = 1 << 20
	maxSearch = 2 * time.Second
)

// Reopens reports whether a command may open its own output by name. It looks at
// the arguments and the environment, the text files among the arguments, and the
// scripts that any of these lead to. Past its limits it answers yes.
func Reopens(argv config.Argv, runs config.Runs, path string) bool {
	s := search{dir: filepath.Join("/", string(runs.Dir)), path: filepath.SplitList(path), tried: map[string]bool{}}
	answer := make(chan bool, 1)
	go func() { answer <- s.command(argv, runs.Env) }()
	select {
	case found := <-answer:
		return found
	case <-time.After(maxSearch):
		return true
	}
}

type search struct {
	dir   string // the command's working folder
	path  []string
	tried map[string]bool
}

func (s search) command(argv config.Argv, env map[string]string) bool {
	for _, value := range env {
		if namesOutput(value) {
			return true
		}
	}
	as := plainText
	for _, arg := range argv {
		if s.file(s.dir, arg, as) || s.script(arg, s.dir) {
			return true
		}
		if isShell(arg) {
			as = shellScript
		}
	}
	return false
}

// kind is what a text file is taken for, unless its name or first line says more.
type kind int

const (
	unrelated   kind = iota // a script only mentions it
	plainText               // it may name the output
	shellScript             // and may run other scripts
)

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "zsh"}, filepath.Base(program))
}

func namesOutput(text string) bool {
	return slices.ContainsFunc([]string{"/dev/stdout", "/dev/stderr", "/fd/1", "/fd/2"}, func(name string) bool { return strings.Contains(text, name) })
}

// script searches text that was found in the folder home, and takes each word of it for a script's name.
func (s search) script(text, home string) bool {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		if namesOutput(line) {
			return true
		}
		for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"'`;&|()<>={},", r) }) {
			if s.word(word, home) {
				return true
			}
		}
	}
	return false
}

func (s search) word(word, home string) bool {
	if !strings.Contains(word, "/") {
		return s.file(s.dir, word, unrelated) || s.file(home, word, unrelated) ||
			!strings.ContainsAny(word[:1], "-$") && slices.ContainsFunc(s.path, func(dir string) bool { return s.file(dir, word, unrelated) })
	}
	// What follows a variable, as in "$HERE/lib/log.sh", is looked for near the script.
	_, tail, _ := strings.Cut(word, "/")
	return s.file(s.dir, word, unrelated) || s.file(home, "./"+tail, unrelated) || s.file(s.dir, "./"+tail, unrelated) || s.file(home, filepath.Base(word), unrelated)
}

func (s search) file(dir, path string, as kind) bool {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if s.tried[path] {
		return false
	}
	if s.tried[path] = true; len(s.tried) > maxPaths {
		return true
	}
	// Files in /proc have no size, and reading some of them has effects.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, 64)
	n, _ := f.Read(head)
	first, _, _ := strings.Cut(string(head[:n]), "\n")
	switch interpreter, marked := strings.CutPrefix(first, "#!"); {
	case slices.ContainsFunc(strings.Fields(interpreter), isShell) && marked, isShell(strings.TrimPrefix(filepath.Ext(path), ".")):
		as = shellScript
	case marked:
		as = plainText
	}
	if as == unrelated || bytes.IndexByte(head[:n], 0) >= 0 {
		return false
	}
	rest, _ := io.ReadAll(io.LimitReader(f, maxText))
	text := string(head[:n]) + string(rest)
	return as == plainText && namesOutput(text) || as == shellScript && s.script(text, filepath.Dir(path))
}
