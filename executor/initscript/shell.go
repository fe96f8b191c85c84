package initscript

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"sermo/executor/shell/strict"
)

// unknown stands on both sides of the name of a value that cannot be worked out.
// No real word holds it.
const unknown = "\uFFFE"

func isUnknown(word string) bool { return strings.Contains(word, unknown) }

func unknownValue(name string) string { return unknown + "$" + name + unknown }

// certainty is whether a command runs.
type certainty int

const (
	always  certainty = iota
	perhaps           // where it stands, if at all
	anytime           // it is in a function
)

// shell follows the variables of a script that is run with the argument "start".
type shell struct {
	values         map[string]string
	doubted        map[string]bool // these may be set at any time, and so stay unknown
	exported       map[string]bool
	exportAll      bool
	bash           bool // it is the script's interpreter
	settingsExport bool // a sourced file exports a variable
	functions      []string
	launchers      []*syntax.CallExpr // the calls of start-stop-daemon and supervise-daemon
	launched       bool               // one of those outside any function has been passed
	depth          int                // of sourced files
	certain        bool               // the command that is being expanded always runs
	vague          string             // the last unknown value that an expansion has used
	err            error
}

func newShell(script string, env map[string]string) *shell {
	sh := &shell{values: map[string]string{"0": script, "1": "start", "PWD": "/"}, doubted: map[string]bool{}, exported: map[string]bool{}}
	for name := range strings.FieldsSeq("@ * # ? $ ! - PATH HOME USER LOGNAME HOSTNAME RANDOM") {
		sh.values[name] = unknownValue(name)
	}
	maps.Copy(sh.values, env)
	return sh
}

func (sh *shell) fail(err error) { sh.err = cmp.Or(sh.err, err) }

// source passes over the distribution's libraries of functions, and over a missing
// file unless it is needed.
func (sh *shell) source(file string, when certainty, needed bool) {
	switch strings.TrimPrefix(file, "/usr") {
	case "/lib/lsb/init-functions", "/lib/rc/sh/functions.sh":
		return
	case "/lib/init/vars.sh":
		file, needed = "/etc/default/rcS", false // which that sources
	}
	if !filepath.IsAbs(file) || isUnknown(file) || sh.depth > 3 {
		sh.fail(fmt.Errorf("it sources %s", strings.ReplaceAll(file, unknown, "")))
	} else if text, err := readRegular(file); err == nil {
		sh.depth++
		sh.run(file, text, when)
		sh.depth--
	} else if needed || !errors.Is(err, fs.ErrNotExist) {
		sh.fail(err)
	}
}

// run goes on through a file that it cannot follow, for the sake of its secrets.
func (sh *shell) run(file string, text []byte, when certainty) {
	parsed, err := strict.Parse(syntax.NewParser(), string(text), file)
	if err != nil {
		sh.fail(err)
		return
	}
	if sh.depth > 0 {
		sh.fail(checkSettings(parsed, text))
	}
	for _, stmt := range parsed.Stmts {
		sh.walk(stmt, when)
	}
}

func (sh *shell) walk(root syntax.Node, when certainty) {
	syntax.Walk(root, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Stmt:
			if !n.Background || when != always {
				return true
			}
			sh.walk(n, perhaps)
		case *syntax.CallExpr:
			sh.call(n, when)
		case *syntax.DeclClause:
			sh.declare(n, when)
		case *syntax.FuncDecl:
			sh.functions = append(sh.functions, n.Name.Value)
			sh.walk(n.Body, anytime)
		case *syntax.WordIter:
			sh.doubted[n.Name.Value] = true
		case *syntax.Word:
			sh.fields([]*syntax.Word{n}) // for the ${NAME:=value} in it
		case nil:
		default:
			if file, ok := sh.sourcedIfThere(n); ok {
				sh.source(file, when, false)
			} else if when != always {
				return true
			} else {
				sh.walk(n, perhaps)
			}
		}
		return false
	})
}

// sourcedIfThere knows `[ -r FILE ] && . FILE`, and the same with "if".
func (sh *shell) sourcedIfThere(node syntax.Node) (file string, ok bool) {
	var pair []*syntax.Stmt
	if n, ok := node.(*syntax.IfClause); ok && n.Else == nil && len(n.Cond) == 1 {
		pair = slices.Concat(n.Cond, n.Then)
	} else if n, ok := node.(*syntax.BinaryCmd); ok && n.Op == syntax.AndStmt {
		pair = []*syntax.Stmt{n.X, n.Y}
	}
	var words [][]string
	for _, stmt := range pair {
		call, simple := stmt.Cmd.(*syntax.CallExpr)
		if !simple || stmt.Negated || stmt.Background || len(call.Assigns) > 0 || len(pair) != 2 {
			return "", false
		}
		words = append(words, sh.fields(call.Args))
	}
	if words == nil || len(words[1]) != 2 || words[1][0] != "." && (words[1][0] != "source" || !sh.bash) {
		return "", false
	}
	file = words[1][1]
	return file, slices.ContainsFunc([]string{"-e", "-f", "-r", "-s"}, func(test string) bool {
		return slices.Equal(words[0], []string{"[", test, file, "]"}) || slices.Equal(words[0], []string{"test", test, file})
	})
}

func (sh *shell) call(call *syntax.CallExpr, when certainty) {
	if len(call.Args) == 0 {
		for _, a := range call.Assigns {
			sh.set(a.Name.Value, sh.valueOf(a, when), when)
		}
		return
	}
	sh.certain = when == always
	words := append(sh.fields(call.Args), "", "")
	sh.certain = false
	for words[0] == "command" || words[0] == "builtin" || words[0] == "-p" || words[0] == "--" {
		words = words[1:]
	}
	for _, a := range call.Assigns { // they outlast some commands, in some shells
		sh.set(a.Name.Value, sh.valueOf(a, when), max(when, perhaps))
	}
	switch words[0][strings.LastIndex(words[0], "/")+1:] {
	case ".", "source":
		if words[0] == "source" && !sh.bash {
			when = max(when, perhaps)
		}
		sh.source(words[1], when, when == always)
	case "start-stop-daemon", "supervise-daemon":
		for _, a := range call.Assigns {
			sh.export(a.Name.Value, when)
		}
		sh.launchers, sh.launched = append(sh.launchers, call), sh.launched || when != anytime
	case "read", "unset", "getopts":
		for _, name := range words[1:] {
			if words[0] == "unset" && words[1] != "-f" && sh.isSure(when) && !sh.exportAll { // under which dash keeps it exported
				delete(sh.values, name)
				delete(sh.exported, name)
			} else if syntax.ValidName(name) {
				sh.set(name, "", anytime)
			}
		}
	case "set":
		sh.setOptions(words[1:], when)
	case "eval", "export", "readonly", "local", "declare", "typeset": // the usual spelling of the others is a DeclClause
		sh.fail(fmt.Errorf("it uses %s in a way that only running it would show", words[0]))
	}
}

// isSure reports whether a command is sure to run before the server starts.
func (sh *shell) isSure(when certainty) bool { return when == always && !sh.launched }

// setOptions follows "set -a" and "set +a".
func (sh *shell) setOptions(words []string, when certainty) {
	for i, word := range words {
		if word == "--" || word == "" {
			return
		}
		if word[0] != '-' && word[0] != '+' || !strings.Contains(word, "a") && words[i+1] != "allexport" {
			continue
		}
		if sh.exportAll = word[0] == '-'; when != always {
			sh.fail(errors.New("it uses set -a or set +a under a condition"))
		}
	}
}

// declare expands all the values before it sets any, as a shell does.
func (sh *shell) declare(clause *syntax.DeclClause, when certainty) {
	if len(clause.Assigns) > 0 {
		sh.fail(fmt.Errorf("it uses %s after an assignment, on which shells differ", clause.Variant.Value))
		return
	}
	var values []string
	for _, a := range clause.Args {
		if a.Name == nil {
			sh.fail(fmt.Errorf("it gives %s more than names and assignments", clause.Variant.Value))
			return
		}
		values = append(values, sh.valueOf(a, when))
	}
	for i, a := range clause.Args {
		if !a.Naked {
			sh.set(a.Name.Value, values[i], when)
		}
		if clause.Variant.Value == "export" {
			sh.export(a.Name.Value, when)
		}
	}
}

func (sh *shell) export(name string, when certainty) {
	sh.doubted[name] = sh.doubted[name] || !sh.exported[name] && !sh.isSure(when)
	sh.exported[name], sh.settingsExport = true, sh.settingsExport || sh.depth > 0
}

func (sh *shell) valueOf(a *syntax.Assign, when certainty) string {
	sh.certain = when == always
	value, err := expand.Literal(sh.config(), unescaped(a.Value))
	sh.certain = false
	if err != nil || sh.vague != "" || a.Append || a.Array != nil || a.Index != nil {
		return unknownValue(a.Name.Value)
	}
	return value
}

// unescaped quotes each character that follows a backslash, which [expand.Literal] would keep.
func unescaped(word *syntax.Word) *syntax.Word {
	if word == nil {
		return nil
	}
	var parts []syntax.WordPart
	for _, part := range word.Parts {
		for lit, ok := part.(*syntax.Lit); ok; lit, ok = part.(*syntax.Lit) {
			before, after, _ := strings.Cut(lit.Value, `\`)
			if after == "" {
				break
			}
			parts, part = append(parts, &syntax.Lit{Value: before}, &syntax.SglQuoted{Value: after[:1]}), &syntax.Lit{Value: after[1:]}
		}
		parts = append(parts, part)
	}
	return &syntax.Word{Parts: parts}
}

// set keeps a variable known through an assignment that may not happen only if the
// script itself makes that, and it would change none of the variable's words.
func (sh *shell) set(name, value string, when certainty) {
	if sh.exportAll || sh.exported[name] {
		sh.export(name, when)
	}
	if sh.isSure(when) {
		sh.values[name] = value
	} else if when == anytime || sh.depth > 0 || sh.exported[name] || !slices.Equal(strings.Fields(value), strings.Fields(sh.values[name])) {
		sh.doubted[name] = true
	}
}

// starts returns the arguments of each call that might start a daemon.
func (sh *shell) starts() (all [][]string) {
	for digit := range 9 { // a function has arguments of its own
		sh.doubted[fmt.Sprint(digit+1)] = true
	}
	for _, call := range sh.launchers {
		all = append(all, sh.fields(call.Args[1:]))
	}
	return all
}

// environment returns the exported variables. It leaves out a PATH of unknown value,
// to which scripts commonly add.
func (sh *shell) environment() map[string]string {
	env := map[string]string{}
	for name := range sh.exported {
		value, set := sh.values[name]
		if sh.doubted[name] {
			value, set = unknownValue(name), true
		}
		if set && (name != "PATH" || !isUnknown(value)) {
			env[name] = value
		}
	}
	return env
}

// split returns the words that a shell would make of text.
func (sh *shell) split(text string) []string {
	var words []*syntax.Word
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(strings.ReplaceAll(text, unknown+"$", unknown+`\$`))) {
		if err != nil {
			sh.fail(errors.New("its arguments are more than words"))
			break
		}
		words = append(words, word)
	}
	return sh.fields(words)
}

func (sh *shell) fields(words []*syntax.Word) (all []string) {
	for _, word := range words {
		fields, err := expand.Fields(sh.config(), word)
		if err != nil || sh.vague != "" {
			fields = []string{unknown + cmp.Or(sh.vague, "an argument") + unknown}
		}
		all = append(all, fields...)
	}
	return all
}

// config begins an expansion.
func (sh *shell) config() *expand.Config {
	sh.vague = ""
	return &expand.Config{
		Env: sh, ReadDir2: os.ReadDir,
		CmdSubst:  func(io.Writer, *syntax.CmdSubst) error { sh.vague = "a command's output"; return nil },
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return "", errors.ErrUnsupported },
	}
}

// Get implements [expand.Environ].
func (sh *shell) Get(name string) expand.Variable {
	value, set := sh.values[name]
	if (sh.doubted[name] || isUnknown(value)) && name != "IFS" { // which every expansion asks for
		sh.vague = "$" + name
	}
	if !set {
		return expand.Variable{}
	}
	return expand.Variable{Set: true, Kind: expand.String, Str: value}
}

// Set implements [expand.WriteEnviron], for ${NAME:=value}.
func (sh *shell) Set(name string, v expand.Variable) error {
	sh.set(name, v.Str, always)
	sh.doubted[name] = sh.doubted[name] || sh.vague != "" || !sh.certain
	return nil
}

// Each implements [expand.Environ], for expansions that no POSIX shell has.
func (sh *shell) Each(func(string, expand.Variable) bool) { sh.vague = "a list of variables" }
