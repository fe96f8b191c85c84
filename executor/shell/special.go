package shell

import (
	"slices"
	"strings"
)

// special follows the programs that run things in ways which a tool's entry can't describe.
func (w *walker) special(c *call, stdin string) {
	switch c.program {
	case "git":
		w.gitAlias(c)
	case "terraform":
		w.savedPlan(c)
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
		if name, ok := strings.CutPrefix(name, "alias."); !ok || name != c.operand(0) {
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

// savedPlan treats applying a plan that the same command made with -destroy as a destroy.
func (w *walker) savedPlan(c *call) {
	const destroyPlan = "destroy"
	if c.operand(0) == "plan" && c.has("-destroy") {
		for _, file := range c.values("-out") {
			w.store(file, destroyPlan, false)
		}
	} else if c.operand(0) == "apply" && w.contents(c.operand(1)) == destroyPlan {
		w.act(c.program, "destroy")
	}
}

// sqlite judges the statements given to sqlite3 or duckdb, unless the database is a throwaway.
func (w *walker) sqlite(c *call, stdin string) {
	if db := c.operand(0); db == "" || db == ":memory:" || w.place(w.resolve(db)) == "scratch" {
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
