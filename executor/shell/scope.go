package shell

import (
	"path"
	"slices"
	"strings"
)

// Private-use runes stand for text that is only known at run time. They survive being quoted, joined
// and parsed again, so a value keeps its meaning through any number of wrappers.
const (
	unknown  = "\uE000" // any text, or none
	someName = "\uE001" // part of one name, never empty: a date, a pid, one of the files found
	pidsOf   = "\uE002" // the pids of the processes that match the expression after it
	anyDepth = "\uE003" // as a name in a path, any folders that a search enters, through symlinks too
)

// A scope is what a shell knows of its host and its variables. The working folder is the variable PWD.
type scope struct {
	home    string
	project string // empty if the command did not start in one
	remote  bool

	vars    map[string][]string // a plain variable is a list of one; "@" holds the arguments
	changes []change
	files   map[string][]string // what the command itself wrote, by path, in pieces
}

type change struct {
	name string
	old  []string
}

const unnamedHome = "/home/" + someName

func newScope(cwd, home string) *scope {
	s := &scope{home: unnamedHome, vars: map[string][]string{}, files: map[string][]string{}}
	if path.IsAbs(home) {
		s.home = path.Clean(home)
	}
	if !path.IsAbs(cwd) {
		s.set("PWD", unknown)
		return s
	}
	cwd = path.Clean(cwd)
	s.set("PWD", cwd)
	if isProject(cwd, s.home) {
		s.project = cwd
	}
	return s
}

func isProject(dir, home string) bool { return !within(home, dir) && !notProjects.match(dir) }

var notProjects = words{
	"/tmp", "/var", "/var/tmp", "/var/lib*", "/var/log*", "/etc*", "/usr", "/usr/bin", "/usr/lib*", "/usr/local",
	"/boot*", "/bin", "/sbin", "/lib*", "/dev*", "/home", "/opt", "/srv", "/mnt",
}

// get returns a variable's elements, and false if it may have come from the environment.
func (s *scope) get(name string) ([]string, bool) {
	if value := s.vars[name]; value != nil {
		return value, true
	}
	switch name {
	case "HOME":
		return []string{s.home}, true
	case "TMPDIR", "TMP", "TEMP", "RUNNER_TEMP":
		return []string{"/tmp"}, true
	case "XDG_CACHE_HOME":
		return []string{s.home + "/.cache"}, true
	case "USER", "LOGNAME":
		return []string{path.Base(s.home)}, true
	case "$", "!", "?", "#", "RANDOM", "UID", "BASHPID", "HOSTNAME":
		return []string{someName}, true
	}
	return []string{unknown}, false
}

// text returns a variable's first element, as $name does.
func (s *scope) text(name string) string {
	if value, _ := s.get(name); len(value) > 0 {
		return value[0]
	}
	return ""
}

func (s *scope) set(name string, value ...string) {
	if value == nil {
		value = []string{}
	}
	s.changes = append(s.changes, change{name, s.vars[name]})
	s.vars[name] = value
}

// subshell runs f and then undoes what it did to the variables.
func (s *scope) subshell(f func()) {
	mark := len(s.changes)
	f()
	for _, c := range slices.Backward(s.changes[mark:]) {
		s.vars[c.name] = c.old
	}
	s.changes = s.changes[:mark]
}

// maybe runs f, which the shell might skip. A variable that it changes could then hold either value,
// and so becomes unknown.
func (s *scope) maybe(f func()) {
	mark := len(s.changes)
	f()
	seen := map[string]bool{}
	for _, c := range s.changes[mark:] {
		if seen[c.name] {
			continue
		}
		seen[c.name] = true
		wasEmpty := len(c.old) == 0 || len(c.old) == 1 && c.old[0] == ""
		if !wasEmpty && !slices.Equal(c.old, s.vars[c.name]) {
			s.vars[c.name] = []string{unknown}
		}
	}
}

// option reports whether the command has turned on one of the shell's options. They are kept
// among the variables, under names that no variable can have.
func (s *scope) option(name string) bool { return strings.Join(s.vars["-o "+name], "") != "" }

func (s *scope) setOption(name string, on bool) {
	if on {
		s.set("-o "+name, "on")
	} else {
		s.set("-o " + name)
	}
}

// chdir changes folder. If physical, ".." is the folder above a symlink's target, as it also is
// to cd when nothing is there otherwise.
func (w *walker) chdir(dir string, physical bool) {
	to := w.resolve(dir)
	if physical || strings.Contains(dir, "..") && !w.isFolder(to) && w.isFolder(dir) {
		to = w.realpath(dir)
	}
	w.set("OLDPWD", w.text("PWD"))
	w.set("PWD", to)
}

// absolute puts the working folder before a relative path. It does not clean it, for "link/.." is the folder above the target.
func (w *walker) absolute(file string) string {
	if path.IsAbs(file) || strings.HasPrefix(file, unknown) {
		return file
	}
	return w.text("PWD") + "/" + file
}

// resolve makes a path absolute and clean. One that can't be placed begins with unknown.
func (w *walker) resolve(file string) string {
	const pathMax = 4096
	file = strings.ReplaceAll(w.absolute(file), anyDepth, ".")
	if !w.spend(len(file)/8) || len(file) > pathMax {
		return unknown
	}
	clean := path.Clean(file)
	if !path.IsAbs(clean) && !strings.HasPrefix(clean, unknown) {
		return unknown // ".." climbed out of an unknown folder
	}
	return clean
}

// contents returns what the command has written to a file, or "".
func (w *walker) contents(file string) string {
	pieces := w.files[w.resolve(file)]
	for _, piece := range pieces {
		if !w.spend(1 + len(piece)) {
			return ""
		}
	}
	return strings.Join(pieces, "")
}

// within reports whether file is dir or lies below it. Both are clean.
func within(file, dir string) bool {
	rest, ok := strings.CutPrefix(file, dir)
	return ok && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}
