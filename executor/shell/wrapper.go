package shell

import (
	"cmp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// readable objects to a script of which nothing is known.
func (w *walker) readable(script string) bool {
	known := strings.TrimSpace(script) != unknown
	if !known {
		w.act("shell:unreadable", "script")
	}
	return known
}

// shellText judges text that a shell is given to run.
func (w *walker) shellText(text, stdin string) string {
	if !w.readable(text) {
		return unknown
	}
	return w.script(text, stdin)
}

var standardInput = []string{"-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"}

// scriptIn returns the script that a program reads from a file or a pipe. One on disk that can't be known is "".
func (w *walker) scriptIn(file, stdin string) string {
	if slices.Contains(standardInput, file) {
		return stdin
	}
	if text := w.contents(file); strings.TrimSpace(text) != unknown || strings.HasPrefix(file, "/dev/fd/") {
		return text
	}
	return ""
}

func (w *walker) shell(c *call, stdin string) (out string) {
	w.subshell(func() {
		switch {
		case c.has("-c") && len(c.inner) > 0:
			w.set("@", c.inner[min(2, len(c.inner)):]...)
			out = w.shellText(c.inner[0], stdin)
		case len(c.inner) == 0 || c.has("-s") || slices.Contains(standardInput, c.inner[0]):
			w.set("@", c.inner...)
			out = w.shellText(stdin, "")
		default:
			out = unknown
			if text := w.scriptIn(c.inner[0], stdin); text != "" {
				w.set("@", c.inner[1:]...)
				out = w.shellText(text, stdin)
			}
		}
	})
	return out
}

// wrapper follows what a tool's entry says it runs: another command, or text in some language.
func (w *walker) wrapper(c *call, stdin string) (out string) {
	t := c.tool()
	texts := c.values(t.Text...)
	for _, file := range c.values(t.File...) {
		texts = append(texts, w.scriptIn(file, stdin))
	}
	inner := c.inner
	switch {
	case t.Joins && len(inner) > 0:
		texts, inner = append(texts, strings.Join(inner, " ")), nil
	case t.Language != "" && t.Language != "shell" && len(inner) > 0: // an interpreter's script
		if len(texts) == 0 {
			texts = []string{w.scriptIn(inner[0], stdin)}
		}
		inner = nil
	}
	if len(texts) == 0 && len(inner) == 0 {
		texts, stdin = []string{stdin}, ""
	}
	if t.Remote {
		local := w.scope
		defer func() { w.scope = local }()
		w.scope = remoteScope(c)
	}
	follow := func() {
		out = unknown
		for _, dir := range c.values(t.Chdir...) {
			w.chdir(dir, true)
		}
		for _, text := range texts {
			out = w.interpret(c.program, t.Language, text, stdin)
		}
		if inner = w.environment(inner); len(inner) > 0 {
			out = w.run(inner, stdin)
		}
	}
	if c.program == "command" { // stays in this shell, so that "command cd" counts
		follow()
	} else {
		w.subshell(follow)
	}
	return out
}

// remoteScope starts a login in its home folder, and a container's command in an application's folder.
func remoteScope(c *call) *scope {
	cwd := "/app"
	if dirs := c.values(c.tool().Chdir...); len(dirs) > 0 {
		cwd = dirs[0]
	} else if c.tool().Language == "shell" {
		cwd = unnamedHome
	}
	return newRemoteScope(cwd)
}

func newRemoteScope(cwd string) *scope {
	s := newScope(cwd, unnamedHome)
	s.remote = true
	return s
}

// environment applies the NAME=VALUE words that env and sudo accept, and returns the rest.
func (w *walker) environment(argv []string) []string {
	for ; len(argv) > 0; argv = argv[1:] {
		if name, value, ok := strings.Cut(argv[0], "="); ok && syntax.ValidName(name) {
			w.set(name, value)
		} else if argv[0] != "-" {
			break
		}
	}
	return argv
}

func (w *walker) interpret(program, language, text, stdin string) string {
	if text == "" || !w.spend(len(text)) {
		return unknown
	}
	switch language {
	case "shell":
		return w.shellText(text, stdin)
	case "sql", "mysql":
		return w.sql(program, text, language == "mysql")
	case "redis":
		for line := range strings.Lines(text) {
			w.check(&call{program: "redis:run", operands: strings.Fields(line)})
		}
	case "mongo":
		w.code(language, text)
	case "python", "javascript", "perl":
		if program == "awk" || w.readable(text) {
			w.code(language, text)
		}
	}
	return unknown
}

// xargs runs a command on the items of its input. GNU parallel does the same, through a shell.
func (w *walker) xargs(c *call, stdin string) string {
	if !w.spend(len(stdin)) {
		return unknown
	}
	argv, items := c.inner, strings.Fields(stdin)
	if i := slices.Index(argv, ":::"); i >= 0 {
		argv, items = argv[:i], argv[i+1:]
	}
	if len(items) == 0 || c.has("-a", "--arg-file") {
		items = []string{unknown}
	}
	if len(argv) == 0 {
		return stdin
	}
	placeholder := ""
	if given := c.values("-I", "-i", "--replace", "-J"); len(given) > 0 {
		placeholder = cmp.Or(given[0], "{}")
	}
	if c.program == "parallel" {
		text := strings.Join(argv, " ")
		if placeholder = cmp.Or(placeholder, "{}"); !strings.Contains(text, placeholder) {
			text += " " + placeholder
		}
		argv = []string{"sh", "-c", text}
	}
	if placeholder == "" {
		return w.run(slices.Concat(argv, items), "")
	}
	return w.runEach(argv, placeholder, items)
}

// runEach runs a command once for each item, with the item in place of the placeholder.
func (w *walker) runEach(template []string, placeholder string, items []string) string {
	var out strings.Builder
	for _, item := range items {
		argv := make([]string, len(template))
		for i, arg := range template {
			if !w.spend(1 + len(arg) + len(item)*strings.Count(arg, placeholder)) {
				return unknown
			}
			argv[i] = strings.ReplaceAll(arg, placeholder, item)
		}
		out.WriteString(w.run(argv, ""))
	}
	return out.String()
}
