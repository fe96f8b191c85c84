package initscript

import (
	"bytes"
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
)

// unknown stands on both sides of the name of a value that cannot be worked out.
// No real word holds it.
const unknown = "\uFFFE"

func isUnknown(word string) bool { return strings.Contains(word, unknown) }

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
	for name := range strings.FieldsSeq("@ * # ? $ ! PATH HOME USER LOGNAME HOSTNAME RANDOM") {
		sh.doubted[name] = true
	}
	maps.Copy(sh.values, env)
	return sh
}

func (sh *shell) fail(err error) { sh.err = cmp.Or(sh.err, err) }

// source passes over a file that is missing, and the distribution's libraries of functions.
func (sh *shell) source(file string, when certainty) {
	if strings.HasPrefix(strings.TrimPrefix(file, "/usr"), "/lib/") {
		return
	}
	switch text, err := readRegular(file); {
	case !filepath.IsAbs(file) || isUnknown(file) || sh.depth > 3:
		sh.fail(fmt.Errorf("it sources %s", strings.ReplaceAll(file, unknown, "")))
	case err == nil:
		sh.depth++
		sh.run(file, text, when)
		sh.depth--
	case !errors.Is(err, fs.ErrNotExist):
		sh.fail(err)
	}
}

func (sh *shell) run(file string, text []byte, when certainty) {
	parsed, err := syntax.NewParser().Parse(bytes.NewReader(text), file)
	if err != nil {
		sh.fail(err)
		return
	}
	for _, stmt := range parsed.Stmts {
		sh.walk(stmt, when)
	}
}

func (sh *shell) walk(root syntax.Node, when certainty) {
	syntax.Walk(root, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Stmt:
			return true
		case *syntax.CallExpr:
			sh.call(n, when)
		case *syntax.DeclClause:
			sh.declare(n, when)
		case *syntax.FuncDecl:
			sh.functions = append(sh.functions, n.Name.Value)
			sh.walk(n.Body, anytime)
		case *syntax.WordIter:
			sh.doubted[n.Name.Value] = true
		case nil, *syntax.Word:
		default:
			if file, ok := sh.sourcedIfThere(n); ok {
				sh.source(file, when)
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
		if !simple || stmt.Negated || len(pair) != 2 {
			return "", false
		}
		words = append(words, sh.fields(call.Args))
	}
	if words == nil || len(words[1]) != 2 || words[1][0] != "." && words[1][0] != "source" {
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
			sh.assign(a, when)
		}
		return
	}
	sh.certain = when == always
	words := append(sh.fields(call.Args), "", "")
	sh.certain = false
	switch words[0][strings.LastIndex(words[0], "/")+1:] {
	case ".", "source":
		sh.source(words[1], when)
	case "start-stop-daemon", "supervise-daemon":
		sh.launchers, sh.launched = append(sh.launchers, call), sh.launched || when != anytime
		for _, a := range call.Assigns {
			sh.assign(a, when)
		}
	case "read", "unset", "getopts":
		for _, name := range words[1:] {
			if when == always && words[0] == "unset" {
				delete(sh.values, name)
			} else {
				sh.doubted[name] = true
			}
		}
	case "set":
		sh.exportAll = sh.exportAll || strings.HasPrefix(words[1], "-") && strings.Contains(words[1], "a")
	case "eval":
		sh.fail(errors.New("it uses eval"))
	}
}

func (sh *shell) declare(clause *syntax.DeclClause, when certainty) {
	for _, a := range clause.Args {
		if a.Name == nil {
			continue
		}
		if !a.Naked {
			sh.assign(a, when)
		}
		if clause.Variant.Value == "export" {
			sh.export(a.Name.Value)
		}
	}
}

func (sh *shell) export(name string) {
	sh.exported[name], sh.settingsExport = true, sh.settingsExport || sh.depth > 0
}

// assign keeps a variable known through an assignment that may not happen only if
// that would change none of its words.
func (sh *shell) assign(a *syntax.Assign, when certainty) {
	name := a.Name.Value
	sh.certain = when == always
	value, err := expand.Literal(sh.config(), a.Value)
	sh.certain = false
	if err != nil || sh.vague != "" || a.Append || a.Array != nil || a.Index != nil {
		value = unknown + "$" + name + unknown
	}
	if sh.exportAll {
		sh.export(name)
	}
	if when == always && !sh.launched {
		sh.values[name] = value
	} else if when == anytime || !slices.Equal(strings.Fields(value), strings.Fields(sh.values[name])) {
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

// environment returns the exported variables whose values are known.
func (sh *shell) environment() map[string]string {
	env := maps.Clone(sh.values)
	maps.DeleteFunc(env, func(name, value string) bool { return !sh.exported[name] || sh.doubted[name] || isUnknown(value) })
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
	sh.values[name], sh.doubted[name] = v.Str, sh.doubted[name] || sh.vague != "" || !sh.certain
	return nil
}

// Each implements [expand.Environ], for expansions that no POSIX shell has.
func (sh *shell) Each(func(string, expand.Variable) bool) { sh.vague = "a list of variables" }
