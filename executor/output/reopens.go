package output

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"sermo/config"
	"sermo/config/hostfile"
)

// The limits of one search. An argument may name a hung mount.
const (
	maxPaths  = 16384
	maxText   = 1 << 20
	maxSearch = time.Second
)

// Reopens reports whether a command may open its own output by name. Unless the
// log was emptied before, it looks at the arguments and the environment, and at the text
// files that they lead to. Past its limits, or a quarter of the time that ctx has left,
// it answers yes.
func (l *Log) Reopens(ctx context.Context, argv config.Argv, runs config.Runs, path string) bool {
	if l.marked() {
		return true
	}
	limit := maxSearch
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/4)
	}
	s := search{dir: filepath.Join("/", string(runs.Dir)), path: filepath.SplitList(path), tried: map[string]kind{}}
	found, err := hostfile.InTime("what writes to "+l.path, limit, func() bool { return s.command(argv, runs.Env) })
	return found || err != nil
}

type search struct {
	dir   string // the command's working folder
	path  []string
	tried map[string]kind
}

func (s search) command(argv config.Argv, env map[string]string) bool {
	for _, value := range env {
		if s.file(s.dir, value, plainText) || s.text(value, s.dir, shellScript) {
			return true
		}
	}
	as := otherScript
	for _, arg := range argv {
		if s.file(s.dir, arg, as) || s.text(arg, s.dir, shellScript) {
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
	plainText   kind = iota + 1 // it may name the output
	otherScript                 // and may run files by their paths
	shellScript                 // or by any word
)

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "zsh"}, filepath.Base(program))
}

func hasShellExt(path string) bool { return isShell(strings.TrimPrefix(filepath.Ext(path), ".")) }

func namesOutput(text string) bool {
	return slices.ContainsFunc([]string{"/dev/stdout", "/dev/stderr", "/fd/1", "/fd/2"}, func(name string) bool { return strings.Contains(text, name) })
}

// text searches what was found in the folder home, and the files that its words may name.
func (s search) text(text, home string, as kind) bool {
	if as == plainText {
		return namesOutput(text)
	}
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		if namesOutput(line) {
			return true
		}
		named := plainText
		for _, word := range wordsOf(line) {
			if word == "." || word == "source" || isShell(word) {
				named = shellScript
			}
			if (as == shellScript || strings.Contains(word, "/") || hasShellExt(word)) && s.word(word, home, named) {
				return true
			}
		}
	}
	return false
}

// wordsOf returns whatever in a line may be a file's name.
func wordsOf(line string) []string {
	split := func(at string) []string {
		return strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(at, r) })
	}
	quoted := slices.DeleteFunc(split("\"'\r\n"), func(text string) bool { return !strings.Contains(text, " ") || !strings.Contains(text, "/") })
	return append(split(" \t\r\n\"'`;&|()<>={}[],"), quoted...)
}

func (s search) word(word, home string, as kind) bool {
	if !strings.Contains(word, "/") {
		return s.file(s.dir, word, as) || s.file(home, word, as) ||
			!strings.ContainsAny(word[:1], "-$") && slices.ContainsFunc(s.path, func(dir string) bool { return s.file(dir, word, as) })
	}
	// What follows a variable, as in "$HERE/lib/log.sh", is looked for near the script.
	_, tail, _ := strings.Cut(word, "/")
	return s.file(s.dir, word, as) || s.file(home, "./"+tail, as) || s.file(s.dir, "./"+tail, as) || s.file(home, filepath.Base(word), as)
}

func (s search) file(dir, path string, as kind) bool {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if s.tried[path] >= as {
		return false
	}
	if s.tried[path] = as; len(s.tried) > maxPaths {
		return true
	}
	if strings.HasSuffix(path, "/*.sh") {
		all, _ := filepath.Glob(path)
		return slices.ContainsFunc(all, func(path string) bool { return s.file(dir, path, as) })
	}
	info, err := os.Lstat(path)
	if err == nil && info.Mode().Type() == fs.ModeSymlink {
		if target, _ := os.Readlink(path); namesOutput(target) {
			return true
		}
		info, err = os.Stat(path)
	}
	// Files in /proc have no size, and reading some of them has effects.
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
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
	case slices.ContainsFunc(strings.Fields(interpreter), isShell) && marked, hasShellExt(path):
		as = shellScript
	case marked:
		as = otherScript
	}
	if bytes.IndexByte(head[:n], 0) >= 0 {
		return false
	}
	rest, _ := io.ReadAll(io.LimitReader(f, maxText))
	return s.text(string(head[:n])+string(rest), filepath.Dir(path), as)
}
