package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// simple follows a command with no operators in it.
func (w *walker) simple(cmd *syntax.CallExpr, stdin string) string {
	argv := w.fields(cmd.Args)
	if len(argv) == 0 {
		for _, a := range cmd.Assigns {
			w.assign(a)
		}
		return ""
	}
	if argv[0] == unknown {
		argv[0] = w.guessProgram(cmd.Args[0])
	}
	// Assignments before a command last only as long as it does.
	outer := make([]change, len(cmd.Assigns))
	for i, a := range cmd.Assigns {
		outer[i] = change{a.Name.Value, w.vars[a.Name.Value]}
		w.assign(a)
	}
	defer func() {
		for _, c := range slices.Backward(outer) {
			w.vars[c.name] = c.old
		}
	}()
	switch f := w.functions[argv[0]]; {
	case f == nil:
	case !f.running:
		return w.callFunction(f, argv[1:], stdin)
	case w.background:
		w.act("shell:fork-bomb", argv[0])
	}
	return w.run(argv, stdin)
}

// guessProgram takes $GIT or "$KUBECTL_BIN" for the program that it is named after.
func (w *walker) guessProgram(word *syntax.Word) string {
	part := word.Parts[0]
	if quoted, ok := part.(*syntax.DblQuoted); ok && len(quoted.Parts) == 1 {
		part = quoted.Parts[0]
	}
	if p, ok := part.(*syntax.ParamExp); ok && p.Param != nil {
		stem, suffix, _ := strings.Cut(p.Param.Value, "_")
		if name, _ := w.book.program(stem); w.book.tools[name] != nil && (words{"", "bin", "cmd", "exe", "path"}).match(suffix) {
			return stem
		}
	}
	return unknown
}

// run judges a program and its arguments, and whatever that program would run in turn.
func (w *walker) run(argv []string, stdin string) string {
	if len(argv) == 0 {
		return ""
	}
	return w.nested(func() string {
		size := 0
		for _, arg := range argv {
			size += 1 + len(arg)
		}
		if !w.spend(size) {
			return unknown
		}
		if argv[0] == unknown { // perhaps nothing, or a wrapper
			w.run(argv[1:], stdin)
			return unknown
		}
		c := w.book.parseCall(argv)
		if c.changesNothing() && c.program != "eval" && c.program != "echo" {
			if c.program == "command" && len(c.inner) > 0 {
				return onPath(c.inner[0])
			}
			return unknown
		}
		w.check(c)
		return w.follow(c, stdin)
	})
}

func (w *walker) follow(c *call, stdin string) string {
	if w.builtin(c, stdin) {
		return ""
	}
	switch c.program {
	case "sh":
		return w.shell(c, stdin)
	case "eval":
		return w.shellText(strings.Join(c.args, " "), stdin)
	case "xargs", "parallel":
		return w.xargs(c, stdin)
	case "find":
		return w.find(c)
	}
	w.special(c, stdin)
	w.fileActs(c, stdin)
	w.processActs(c)
	if t := c.tool(); t.Runs != nil || t.Language != "" {
		return w.wrapper(c, stdin)
	}
	return w.printed(c, stdin)
}

// builtin applies the commands that change the shell itself, and reports whether c is one.
func (w *walker) builtin(c *call, stdin string) bool {
	switch c.program {
	case "cd", "pushd":
		dir := c.operand(0)
		if len(c.operands) == 0 {
			dir = w.text("HOME")
		} else if dir == "-" {
			dir = w.text("OLDPWD")
		}
		w.chdir(dir, w.physical(c))
	case "popd":
		w.chdir(w.text("OLDPWD"), false)
		w.set("OLDPWD", unknown)
	case "read", "mapfile", "readarray":
		value := unknown
		if line := strings.TrimSpace(stdin); line != "" && len(c.operands) == 1 && w.spend(len(line)) && !strings.Contains(line, "\n") {
			value = line
		}
		for _, name := range c.operands {
			w.set(name, value)
		}
	case "unset":
		for _, name := range c.operands {
			w.set(name, "")
		}
	case "set":
		if c.has("--") {
			w.set("@", c.operands...)
		}
		if c.has("-P") || c.has("-o") && slices.Contains(c.operands, "physical") {
			w.setOption("physical", true)
		} else if slices.Contains(c.operands, "+P") {
			w.setOption("physical", false)
		}
	case "shopt":
		for _, name := range c.operands {
			if c.has("-s", "-u") {
				w.setOption(name, c.has("-s"))
			}
		}
	case "shift":
		if args := w.vars["@"]; len(args) > 0 && len(c.args) == 0 {
			w.set("@", args[1:]...)
		} else {
			w.set("@", unknown)
		}
	case "trap":
		if len(c.operands) > 1 {
			w.declared = append(w.declared, evaluates(c.operands[0])) // with the variables as they end up
		}
	case "alias":
		for _, operand := range c.operands {
			if name, text, ok := strings.Cut(operand, "="); ok {
				w.functions[name] = evaluates(text + ` "$@"`)
			}
		}
	case "source", ".":
		w.shellText(w.scriptIn(c.operand(0), stdin), stdin)
	case "mkdir":
		w.occupy(c.operands...)
	case ":", "true", "false", "test", "[", "exit", "return", "sleep", "touch":
	default:
		return false
	}
	return true
}

// physical reports whether cd or pwd resolves symlinks.
func (w *walker) physical(c *call) bool { return c.has("-P") || w.option("physical") && !c.has("-L") }

// evaluates returns a function whose body is "eval TEXT".
func evaluates(text string) *function {
	eval := &syntax.CallExpr{Args: []*syntax.Word{
		{Parts: []syntax.WordPart{&syntax.Lit{Value: "eval"}}},
		{Parts: []syntax.WordPart{&syntax.SglQuoted{Value: text}}},
	}}
	return &function{body: &syntax.Stmt{Cmd: eval}}
}
