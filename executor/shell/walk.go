package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A walker follows one command as a shell would, taking every branch and running nothing. Its methods
// take what a command would read on standard input and return what it would print.
type walker struct {
	*scope
	book     *Rulebook
	in       Input
	findings []Finding

	functions  map[string]*function
	declared   []*function
	background bool
	depth      int
	budget     int

	links     map[string]string   // the files found so far, each with its target if it is a symlink
	landmarks map[string]string   // where the folders that rules know really are, and their names
	listings  map[string][]entry  // the folders read so far
	listed    int                 // how many entries those had
	made      map[string][]entry  // what the command itself adds to them
	copies    map[string][]string // the folders that it moves or copies with their symlinks, and where what each holds is now
	vacated   map[string]bool     // the names that it has removed or moved away
	former    map[string]string   // the targets of symlinks that had those names
	sweeps    []sweep             // what may have gone besides
	remade    map[string]int      // how many sweeps came before it last made each file
	possible  map[string]string   // the symlinks that it makes if a sweep has freed their names
}

type function struct {
	body            *syntax.Stmt
	called, running bool
}

func newWalker(b *Rulebook, in Input) *walker {
	return &walker{
		scope:     newScope(in.Cwd, in.Home),
		book:      b,
		in:        in,
		functions: map[string]*function{},
		links:     map[string]string{},
		listings:  map[string][]entry{},
		made:      map[string][]entry{},
		copies:    map[string][]string{},
		vacated:   map[string]bool{},
		remade:    map[string]int{},
		former:    map[string]string{},
		possible:  map[string]string{},
		budget:    baseBudget + budgetPerByte*len(in.Command),
	}
}

func (w *walker) judge() {
	if len(w.in.Command) > MaxSize {
		w.act("shell:limit", "size")
		return
	}
	w.script(w.in.Command, "")
	// An agent's shell may live on, so a function that is only declared here can be called later.
	for len(w.declared) > 0 {
		f := w.declared[0]
		w.declared = w.declared[1:]
		if !f.called {
			w.subshell(func() { w.callFunction(f, nil, "") })
		}
	}
	if w.budget < 0 {
		w.act("shell:limit", "work")
	}
}

// check records the rules that a call breaks.
func (w *walker) check(c *call) {
	for _, p := range w.book.patterns[c.program] {
		r := p.rule
		if r.optIn && !slices.Contains(w.in.Packs, r.family) || !p.matches(c) {
			continue
		}
		if !slices.ContainsFunc(w.findings, func(f Finding) bool { return f.RuleID == r.ID }) {
			f := r.finding()
			if c.service != "" {
				f.Suggestion = strings.ReplaceAll(f.Suggestion, "SERVICE", c.service)
			}
			w.findings = append(w.findings, f)
		}
	}
}

func (w *walker) act(name, operand string, options ...option) {
	w.check(&call{program: name, operands: []string{operand}, options: options})
}

// spend charges n bytes of work and reports whether the walk may go on.
func (w *walker) spend(n int) bool {
	w.budget -= n
	return w.budget >= 0
}

// span is the length of a piece of the command, which is charged each time that it is followed again.
func span(from, to syntax.Pos) int { return max(0, int(to.Offset())-int(from.Offset())) }

// nested runs f one level deeper, unless that passes a limit.
func (w *walker) nested(f func() string) string {
	if w.depth >= MaxDepth {
		w.act("shell:limit", "depth")
		return unknown
	}
	if !w.spend(1) {
		return unknown
	}
	w.depth++
	out := f()
	w.depth--
	if !w.spend(len(out)) {
		return unknown
	}
	return out
}

func (w *walker) list(stmts []*syntax.Stmt, stdin string) string {
	if len(stmts) == 1 {
		return w.statement(stmts[0], stdin)
	}
	var out strings.Builder
	for _, s := range stmts {
		out.WriteString(w.statement(s, stdin))
	}
	return out.String()
}

func (w *walker) statement(s *syntax.Stmt, stdin string) string {
	if s == nil {
		return ""
	}
	return w.nested(func() (out string) {
		stdin, outputs := w.redirect(s.Redirs, stdin)
		if s.Background {
			outer := w.background
			w.background = true
			w.subshell(func() { out = w.command(s.Cmd, stdin) })
			w.background = outer
		} else {
			out = w.command(s.Cmd, stdin)
		}
		for _, o := range outputs {
			w.store(o.file, out, o.appends)
			out = ""
		}
		return out
	})
}

type output struct {
	file    string
	appends bool
}

// redirect returns a statement's standard input and the files that take its standard output.
func (w *walker) redirect(redirects []*syntax.Redirect, stdin string) (string, []output) {
	var outputs []output
	for _, r := range redirects {
		switch r.Op {
		case syntax.Hdoc, syntax.DashHdoc:
			stdin = w.heredoc(r)
		case syntax.WordHdoc:
			stdin = w.word(r.Word) + "\n"
		case syntax.RdrIn:
			stdin = w.contents(w.word(r.Word))
		case syntax.DplIn, syntax.DplOut:
			w.word(r.Word)
		default:
			o := output{w.word(r.Word), r.Op == syntax.AppOut || r.Op == syntax.AppAll}
			if r.N == nil || r.N.Value == "1" {
				outputs = append(outputs, o)
			} else {
				w.store(o.file, unknown, o.appends)
			}
		}
	}
	return stdin, outputs
}

func (w *walker) command(cmd syntax.Command, stdin string) (out string) {
	switch cmd := cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		return w.simple(cmd, stdin)
	case *syntax.BinaryCmd:
		return w.chain(cmd, stdin)
	case *syntax.Block:
		return w.list(cmd.Stmts, stdin)
	case *syntax.Subshell:
		w.subshell(func() { out = w.list(cmd.Stmts, stdin) })
	case *syntax.IfClause:
		for ; cmd != nil; cmd = cmd.Else {
			w.list(cmd.Cond, stdin)
			w.maybe(func() { out = either(out, w.list(cmd.Then, stdin)) })
		}
	case *syntax.CaseClause:
		w.word(cmd.Word)
		for _, item := range cmd.Items {
			w.fields(item.Patterns)
			w.maybe(func() { out = either(out, w.list(item.Stmts, stdin)) })
		}
	case *syntax.ForClause:
		return w.forLoop(cmd, stdin)
	case *syntax.WhileClause:
		return w.whileLoop(cmd, stdin)
	case *syntax.FuncDecl:
		f := &function{body: cmd.Body}
		w.declared = append(w.declared, f)
		if cmd.Name != nil {
			w.functions[cmd.Name.Value] = f
		}
	case *syntax.DeclClause:
		for _, a := range cmd.Assigns { // which outlast the command in sh, and not in Bash
			w.maybe(func() { w.assign(a) })
		}
		for _, a := range cmd.Args {
			w.assign(a)
		}
	case *syntax.TimeClause:
		return w.statement(cmd.Stmt, stdin)
	case *syntax.CoprocClause:
		w.subshell(func() { w.statement(cmd.Stmt, "") })
	default:
		w.substitutions(cmd)
	}
	return out
}

// either returns the output of two branches, of which one runs.
func either(a, b string) string {
	if a != "" && b != "" && a != b {
		return unknown
	}
	return max(a, b)
}

// chain follows a run of &&, || and | operators. The parser leans it to the left, as deep as it is long.
func (w *walker) chain(last *syntax.BinaryCmd, stdin string) string {
	isPipe := func(b *syntax.BinaryCmd) bool { return b.Op == syntax.Pipe || b.Op == syntax.PipeAll }
	links := []*syntax.BinaryCmd{last}
	first := last.X
	for {
		b, ok := first.Cmd.(*syntax.BinaryCmd)
		if !ok || len(first.Redirs) > 0 || isPipe(b) != isPipe(last) {
			break
		}
		links, first = append(links, b), b.X
	}
	if isPipe(last) {
		w.subshell(func() { stdin = w.statement(first, stdin) })
		for _, link := range slices.Backward(links) {
			w.subshell(func() { stdin = w.statement(link.Y, stdin) })
		}
		return stdin
	}
	outs := []string{w.statement(first, stdin)}
	for _, link := range slices.Backward(links) {
		if link.Op == syntax.AndStmt {
			outs = append(outs, w.statement(link.Y, stdin))
		} else {
			w.maybe(func() { outs[len(outs)-1] = either(outs[len(outs)-1], w.statement(link.Y, stdin)) })
		}
	}
	return strings.Join(outs, "")
}

func (w *walker) forLoop(loop *syntax.ForClause, stdin string) string {
	iter, ok := loop.Loop.(*syntax.WordIter)
	if !ok {
		w.substitutions(loop.Loop)
		return w.list(loop.Do, stdin)
	}
	items := w.fields(iter.Items)
	if len(items) == 0 {
		items, _ = w.get("@")
	}
	if len(items) == 0 {
		items = []string{unknown}
	}
	var out strings.Builder
	for _, item := range items {
		if w.spend(span(loop.DoPos, loop.DonePos)) {
			w.set(iter.Name.Value, item)
			out.WriteString(w.list(loop.Do, stdin))
		}
	}
	return out.String()
}

// whileLoop follows the body once or, under "while read", once for each line of input.
func (w *walker) whileLoop(loop *syntax.WhileClause, stdin string) string {
	inputs := []string{stdin}
	if len(loop.Cond) > 0 && stdin != "" && w.spend(len(stdin)) {
		if c, ok := loop.Cond[0].Cmd.(*syntax.CallExpr); ok && len(c.Args) > 0 && c.Args[0].Lit() == "read" {
			inputs = slices.Collect(strings.Lines(stdin))
		}
	}
	var out strings.Builder
	for _, input := range inputs {
		if w.spend(span(loop.WhilePos, loop.DonePos)) {
			w.list(loop.Cond, input)
			out.WriteString(w.list(loop.Do, input))
		}
	}
	return out.String()
}

// callFunction follows a function's body. Nil args are unknown ones.
func (w *walker) callFunction(f *function, args []string, stdin string) string {
	f.called = true
	if f.body == nil || !w.spend(span(f.body.Pos(), f.body.End())) {
		return unknown
	}
	f.running = true
	outer := w.vars["@"]
	w.vars["@"] = args
	out := w.statement(f.body, stdin)
	w.vars["@"] = outer
	f.running = false
	return out
}

// substitutions follows the commands inside a node whose own value doesn't matter.
func (w *walker) substitutions(root syntax.Node) {
	depth := w.depth
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case nil:
			depth--
			return true
		case *syntax.Word:
			w.word(node)
			return false
		}
		if depth >= MaxDepth {
			w.act("shell:limit", "depth")
			return false
		}
		depth++
		return true
	})
}
