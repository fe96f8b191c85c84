package shell

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// special follows the programs that run things in ways which a tool's entry can't describe.
func (w *walker) special(c *call, stdin string) {
	switch c.program {
	case "git":
		w.gitAlias(c)
		if stdin == uncommittedDiff && c.operand(0) == "apply" && c.has("-R", "--reverse") && !c.has("--check", "--cached") {
			w.act(c.program, "restore")
		}
	case "terraform":
		w.terraform(c)
	case "aws":
		w.sendCommand(c)
	case "docker":
		w.entrypoint(c)
	case "python":
		if i := slices.Index(c.args, "-m"); i >= 0 && c.has("-m") {
			w.run(c.args[i+1:], stdin)
		}
	case "fd":
		w.fd(c)
	case "tmux":
		w.tmux(c)
	case "sqlite3":
		w.sqlite(c, stdin)
	case "awk":
		w.interpret(c.program, "perl", c.operand(0), "")
	case "nc":
		if c.lastOperand() == "6379" {
			w.interpret(c.program, "redis", stdin, "")
		}
	}
}

// gitAlias follows an alias that is defined with -c and used at once.
func (w *walker) gitAlias(c *call) {
	for _, setting := range slices.Backward(c.values("-c")) {
		name, text, _ := strings.Cut(setting, "=")
		if name, ok := strings.CutPrefix(name, "alias."); !ok || name == "" || name != c.operand(0) {
			continue
		}
		script, isShell := strings.CutPrefix(text, "!")
		if !isShell {
			script = "git " + text
		}
		w.run(slices.Concat([]string{"sh", "-c", script + ` "$@"`}, c.args[slices.Index(c.args, c.operand(0)):]), "")
		return
	}
}

// sendCommand follows the shell commands in the parameters of "aws ssm send-command".
func (w *walker) sendCommand(c *call) {
	for _, parameters := range c.values("--parameters") {
		_, list, found := strings.Cut(parameters, "commands")
		if !found || c.operand(0) != "ssm" {
			continue
		}
		script := strings.TrimLeft(list, `":= `)
		if strings.HasPrefix(script, "[") {
			script = strings.Join(w.codeValues(lex("python", script), nil, false), "\n")
		}
		w.run([]string{"ssh", unknown, strings.TrimSuffix(script, `"`)}, "")
	}
}

// entrypoint takes the arguments after an image such as hashicorp/terraform for that tool's own.
func (w *walker) entrypoint(c *call) {
	if len(c.inner) == 0 || !slices.Contains(c.operands, "run") {
		return
	}
	image, _, _ := strings.Cut(path.Base(c.lastOperand()), ":")
	if given := c.values("--entrypoint"); len(given) > 0 {
		c.inner = slices.Concat(given[:1], c.inner)
	} else if name, _ := w.book.program(image); w.book.tools[name] != nil && w.book.tools[name].Language == "" && path.Base(c.inner[0]) != image {
		if inner, _ := w.book.program(c.inner[0]); inner != "sh" {
			c.inner = slices.Concat([]string{image}, c.inner)
		}
	}
}

// fd judges "fd PATTERN FOLDER -x COMMAND" as the same search with find.
func (w *walker) fd(c *call) {
	exec := slices.IndexFunc(c.args, words{"-x", "--exec", "--exec-batch"}.match)
	if exec < 0 {
		return
	}
	search, argv := w.book.parseCall(slices.Concat([]string{"fd"}, c.args[:exec])), c.args[exec+1:]
	name := everything
	if pattern := search.operand(0); pattern != "" && pattern != "." {
		name = pattern
	} else if extensions := search.values("-e"); len(extensions) > 0 {
		name = "*." + extensions[0]
	}
	if !slices.Contains(argv, "{}") {
		argv = slices.Concat(argv, []string{"{}"})
	}
	w.run(slices.Concat([]string{"find", cmp.Or(search.operand(1), "."), "-name", name, "-exec"}, argv), "")
}

// terraform sees a destroy in an apply that gets its -destroy from a saved plan or the environment.
func (w *walker) terraform(c *call) {
	const destroyPlan = "destroy"
	inEnvironment := strings.Contains(w.text("TF_CLI_ARGS_apply"), "-destroy") || strings.Contains(w.text("TF_CLI_ARGS"), "-destroy")
	if c.operand(0) == "plan" && c.has("-destroy") {
		for _, file := range c.values("-out") {
			w.store(file, destroyPlan, false)
		}
	} else if c.operand(0) == "apply" && (inEnvironment || w.contents(c.operand(1)) == destroyPlan) {
		w.act(c.program, "destroy")
	}
}

// sqlite judges the statements given to sqlite3 or duckdb, unless the database is a throwaway.
func (w *walker) sqlite(c *call, stdin string) {
	if db := c.operand(0); db == "" || db == ":memory:" || w.place(w.reach(db, true)) == "scratch" {
		return
	}
	for _, text := range slices.Concat(c.values("-cmd", "-c"), c.operands[1:], []string{stdin}) {
		w.interpret(c.program, "sql", "\n"+text, "")
	}
}

// tmux follows the commands after a ";", and the keys typed into a pane up to an Enter.
func (w *walker) tmux(c *call) {
	if i := slices.Index(c.args, ";"); i >= 0 {
		w.run(slices.Concat([]string{"tmux"}, c.args[:i]), "")
		w.run(slices.Concat([]string{"tmux"}, c.args[i+1:]), "")
		c.inner = nil
		return
	}
	if !(words{"send", "send-keys"}).match(c.operand(0)) {
		return
	}
	if enter := slices.IndexFunc(c.operands, words{"Enter", "C-m"}.match); enter > 0 {
		w.subshell(func() { w.scriptIfShell(strings.Join(c.operands[1:enter], " ")) })
	}
}
