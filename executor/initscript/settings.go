package initscript

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

// misparsed matches what the parser takes otherwise than a shell: a carriage return,
// a NUL, and a backslash at the end of a comment that follows a command.
var misparsed = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)[\r\x00]|^[ \t]*[^#\s].*(\\\n.*)?#.*\\$`)
})

// checkSettings refuses a sourced file unless each part of it is on the list of those
// whose effect is known, and the same in every shell.
func checkSettings(file *syntax.File, text []byte) error {
	line := 0
	if at := misparsed().FindIndex(text); at != nil {
		line = 1 + bytes.Count(text[:at[0]], []byte("\n"))
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if _, subshell := node.(*syntax.CmdSubst); subshell || line > 0 { // it gives an unknown value, and sets none
			return false
		}
		if !isFollowed(node) {
			line = int(node.Pos().Line())
		}
		return true
	})
	if line > 0 {
		return fmt.Errorf("only running it would show what line %d of %s does", line, file.Name)
	}
	return nil
}

func isFollowed(node syntax.Node) bool {
	switch n := node.(type) {
	case nil, *syntax.File, *syntax.Word, *syntax.IfClause, *syntax.CaseClause, *syntax.CaseItem, *syntax.Block:
		return true
	case *syntax.Stmt:
		return !n.Background && !n.Coprocess
	case *syntax.Redirect:
		return n.Op == syntax.RdrOut && n.Word.Lit() == "/dev/null" || n.Op == syntax.DplOut && n.Word.Lit() == "1"
	case *syntax.BinaryCmd:
		return n.Op == syntax.AndStmt || n.Op == syntax.OrStmt
	case *syntax.CallExpr:
		return len(n.Args) == 0 || len(n.Assigns) == 0 && isFollowedCommand(n.Args)
	case *syntax.DeclClause:
		return n.Variant.Value == "export" && len(n.Assigns) == 0
	case *syntax.Assign:
		return n.Name != nil && isOrdinary(n.Name.Value) && !n.Append && n.Index == nil && n.Array == nil
	case *syntax.Lit:
		return !strings.Contains(n.Value, "~")
	case *syntax.SglQuoted:
		return !n.Dollar
	case *syntax.DblQuoted:
		return !n.Dollar
	case *syntax.ParamExp:
		return isFollowedParameter(n)
	}
	return false
}

func isFollowedCommand(words []*syntax.Word) bool {
	switch args := words[1:]; words[0].Lit() {
	case ":", "true", "false", "test", "[", "echo", "ulimit", "umask":
		return true
	case ".":
		return len(args) == 1
	case "set":
		return len(args) == 1 && (args[0].Lit() == "-a" || args[0].Lit() == "+a")
	case "unset":
		return !slices.ContainsFunc(args, func(name *syntax.Word) bool { return !isOrdinary(name.Lit()) })
	}
	return false
}

// isOrdinary leaves out the variables that the shell itself goes by, or keeps up.
func isOrdinary(name string) bool {
	return syntax.ValidName(name) && !slices.Contains([]string{"IFS", "OPTIND", "LINENO", "PPID", "_"}, name)
}

// isFollowedParameter knows $NAME, and ${NAME:-WORD} and its like.
func isFollowedParameter(p *syntax.ParamExp) bool {
	if p.Excl || p.Length || p.Index != nil || p.Slice != nil || p.Repl != nil || p.Names != 0 || !isOrdinary(p.Param.Value) {
		return false
	}
	return p.Exp == nil || (p.Exp.Word == nil || isPlain(p.Exp.Word.Parts)) && slices.Contains([]syntax.ParExpOperator{
		syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AlternateUnset, syntax.AlternateUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull,
	}, p.Exp.Op)
}

// isPlain reports whether a word means the same inside double quotes as outside, and sets nothing.
func isPlain(parts []syntax.WordPart) bool {
	return !slices.ContainsFunc(parts, func(part syntax.WordPart) bool {
		switch p := part.(type) {
		case *syntax.Lit:
			return strings.Contains(p.Value, `\`)
		case *syntax.DblQuoted:
			return !isPlain(p.Parts)
		case *syntax.ParamExp:
			return p.Exp != nil
		}
		_, output := part.(*syntax.CmdSubst)
		return !output
	})
}
