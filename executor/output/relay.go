package output

import (
	"bytes"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sermo/config"
)

// A command that opens its output anew, as a shell does for >/dev/stderr, would
// empty a file. It gets a pipe instead, and a relay process that appends to the log.

// RelayCommand is the daemon's own program in the role of a relay.
var RelayCommand = config.Argv{"/proc/self/exe", "--relay-output"}

// RelayMain copies standard input to standard output if this process was started
// as RelayCommand, and otherwise returns false at once.
//
// A relay has to last as long as its writers, who would get SIGPIPE without it. So
// it outlives the daemon, the signals of a shutdown and a full disk.
func RelayMain() (handled bool) {
	if !slices.Equal(os.Args, RelayCommand) {
		return false
	}
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	_ = os.WriteFile("/proc/self/comm", []byte("sermo-relay"), 0)
	for buf := make([]byte, blockSize); ; {
		n, err := os.Stdin.Read(buf)
		if err != nil {
			return true
		}
		_, _ = os.Stdout.Write(buf[:n])
	}
}

// Reopens reports whether a command names its own output as a file: in its
// arguments or environment, in a text file among its arguments, or in the shell
// scripts that those name in turn. argv[0] is a path.
func Reopens(argv config.Argv, runs config.Runs) bool {
	s := search{dir: filepath.Join("/", string(runs.Dir)), seen: map[string]bool{}}
	for _, value := range runs.Env {
		if s.text(value, s.dir) {
			return true
		}
	}
	return slices.ContainsFunc(argv, func(arg string) bool { return s.text(arg, s.dir) || s.file(s.dir, arg) })
}

const (
	maxPaths  = 256 // that one search tries
	maxScript = 1 << 20
)

type search struct {
	dir  string // the command's working folder
	seen map[string]bool
}

// text searches text that was found in the folder home.
func (s search) text(text, home string) bool {
	for _, name := range []string{"/dev/stdout", "/dev/stderr", "/fd/1", "/fd/2"} {
		if strings.Contains(text, name) {
			return true
		}
	}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"'`;&|()<>=", r) }) {
		// Beside the script is where "$(dirname "$0")/lib.sh" leads.
		if ext := filepath.Ext(word); (ext == ".sh" || ext == ".bash") && (s.file(s.dir, word) || s.file(home, filepath.Base(word))) {
			return true
		}
	}
	return false
}

func (s search) file(dir, path string) bool {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if s.seen[path] || len(s.seen) >= maxPaths {
		return false
	}
	s.seen[path] = true
	// Files in /proc have no size, and reading some of them has effects.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxScript {
		return false
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, 64)
	n, _ := f.Read(head)
	if bytes.IndexByte(head[:n], 0) >= 0 { // a program, or data
		return false
	}
	rest, _ := io.ReadAll(io.LimitReader(f, maxScript))
	return s.text(string(head[:n])+string(rest), filepath.Dir(path))
}
