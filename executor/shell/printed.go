package shell

import (
	"cmp"
	"encoding/base64"
	"path"
	"slices"
	"strings"
)

// everything is what a listing prints when it names all of its kind, as "docker ps -q" does.
const everything = "*"

// setupVerbs mark the programs whose output is meant for eval and only sets up the shell.
var setupVerbs = words{"init", "env", "*-env", "shellenv", "hook", "shell.*", "completion*", "activate", "export*", "--bash", "--zsh", "--completion*"}

// envFiles hold such set-up too.
var envFiles = words{"*.env", ".env.*", "*/.env.*"}

// setupScript is what they print: unknown, but not a wholly unknown script.
const setupScript = unknown + " " + unknown

// cacheQueries print the folder of a tool's cache.
var cacheQueries = words{"go env GO*CACHE", "* cache dir", "* config get cache", "brew --cache", "pnpm store path"}

// uncommittedDiff is what "git diff" prints.
const uncommittedDiff = "diff " + unknown

// printed returns what a call would print, as far as that decides what a later command does.
func (w *walker) printed(c *call, stdin string) string {
	if file := c.lastOperand(); (words{"cat", "grep", "sed"}).match(c.program) && (stdin == setupScript || envFiles.match(file) && w.contents(file) == "") {
		return setupScript
	}
	switch c.program {
	case "curl", "wget": // whatever the URL is called
		return unknown
	case "echo":
		return echo(c.args)
	case "printf":
		return w.printf(c.args)
	case "cat":
		return w.cat(c.operands, stdin)
	case "tee", "sort", "uniq", "tac":
		return cmp.Or(stdin, unknown)
	case "head", "tail":
		return someOf(cmp.Or(stdin, unknown))
	case "grep":
		return narrow(c, stdin)
	case "awk":
		return awk(c.operand(0), stdin)
	case "cut", "tr", "sed":
		if stdin == everything || strings.HasPrefix(stdin, pidsOf) {
			return stdin
		}
	case "base64":
		if c.has("-d", "-D", "--decode") && stdin != "" && w.spend(len(stdin)) {
			if text, err := base64.StdEncoding.DecodeString(stdin); err == nil {
				return string(text)
			}
		}
	case "mktemp":
		return "/tmp/tmp." + someName
	case "date", "uuidgen", "seq", "hostname", "id", "uname", "nproc":
		return someName
	case "whoami":
		return w.text("USER")
	case "pwd":
		if w.physical(c) {
			return w.realpath(".")
		}
		return w.text("PWD")
	case "realpath", "readlink":
		return w.realpath(c.operand(0))
	case "dirname":
		return w.resolve(c.operand(0) + "/..")
	case "basename":
		return path.Base(c.operand(0))
	case "which":
		return onPath(c.operand(0))
	case "ls":
		if c.has("-d") {
			return strings.Join(c.operands, "\n")
		}
		if strings.Contains(c.operand(0), "*") {
			return c.operand(0)
		}
		return everything
	case "git":
		if c.has("--show-toplevel") {
			return cmp.Or(w.project, unknown)
		}
		if c.operand(0) == "ls-files" && len(c.operands) == 1 {
			return everything
		}
		if c.has("--name-only") {
			return "./" + someName
		}
		if c.operand(0) == "diff" && len(c.operands) == 1 {
			return uncommittedDiff
		}
	case "docker":
		if (words{"ps", "ls", "list", "images"}).match(c.lastOperand()) && !c.has("-f", "--filter", "-l", "-n") && c.operand(0) != "compose" {
			return everything
		}
	case "kubectl":
		if c.operand(0) == "get" {
			return listedResources(c)
		}
	case "ssh-agent", "dircolors", "lesspipe":
		return ""
	default:
		if pids := listedProcesses(c); pids != "" {
			return pids
		}
		if strings.Contains(c.file, "/") && isShellScript(w.contents(c.file)) {
			return w.run(slices.Concat([]string{"sh", c.file}, c.args), stdin)
		}
		if cacheQueries.match(c.program + " " + strings.Join(c.args, " ")) {
			return w.home + "/.cache/" + c.program
		}
		if slices.ContainsFunc(c.args, setupVerbs.match) {
			return setupScript
		}
	}
	if c.operand(0) == "completion" {
		return setupScript
	}
	return unknown
}

func onPath(program string) string { return "/usr/bin/" + path.Base(program) }

func isShellScript(text string) bool {
	first, _, _ := strings.Cut(text[:min(len(text), 128)], "\n")
	return text != "" && (!strings.HasPrefix(first, "#!") || strings.Contains(first, "sh"))
}

func echo(args []string) string {
	interpret := false
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' && strings.Trim(args[0][1:], "neE") == "" {
		interpret = interpret || strings.Contains(args[0], "e")
		args = args[1:]
	}
	text := strings.Join(args, " ") + "\n"
	if interpret {
		return escapes(text)
	}
	return text
}

// printf fills each % directive with an argument as it is, repeating the format while any remain.
func (w *walker) printf(args []string) string {
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	if len(args) == 0 {
		return ""
	}
	if args[0] == "-v" && len(args) > 1 {
		w.set(args[1], unknown)
		return ""
	}
	format, args := escapes(args[0]), args[1:]
	var out strings.Builder
	for w.spend(len(format)) {
		before := len(args)
		for rest := format; rest != ""; {
			text, directive, _ := strings.Cut(rest, "%")
			out.WriteString(text)
			if directive = strings.TrimLeft(directive, "-+ #.0123456789"); directive == "" {
				break
			}
			if directive[0] == '%' {
				out.WriteByte('%')
			} else if len(args) > 0 {
				out.WriteString(args[0])
				args = args[1:]
			}
			rest = directive[1:]
		}
		if len(args) == 0 || len(args) == before {
			break
		}
	}
	return strings.ReplaceAll(out.String(), "\x00", "\n")
}

func (w *walker) cat(files []string, stdin string) string {
	if len(files) == 0 {
		return cmp.Or(stdin, unknown)
	}
	var out strings.Builder
	for _, file := range files {
		text := w.contents(file)
		switch daemon, isPidfile := strings.CutSuffix(path.Base(file), ".pid"); {
		case file == "-":
			text = stdin
		case isPidfile:
			text = pidsOf + daemon + "$"
		case text == "":
			text = unknown
		}
		if w.spend(len(text)) {
			out.WriteString(text)
		}
	}
	return out.String()
}

// narrow returns what is left of a listing after grep.
func narrow(c *call, stdin string) string {
	wanted := cmp.Or(strings.Join(c.values("-e"), "|"), c.operand(0))
	switch {
	case stdin == "":
		return unknown
	case c.has("-v"):
		return stdin
	case (words{"^drop*"}).match(wanted): // picks the statements out of a dump
		return "drop table " + unknown
	}
	return matching(stdin, wanted)
}

func matching(listing, expression string) string {
	if listing == pidsOf {
		return pidsOf + processExpression(expression)
	}
	return someOf(listing)
}

// awk returns what is left of a listing after an awk program, going by the condition that it begins with.
func awk(program, stdin string) string {
	if stdin != everything && !strings.HasPrefix(stdin, pidsOf) {
		return unknown
	}
	condition, _, _ := strings.Cut(program, "{")
	if first, _, _ := strings.Cut(condition, "&&"); strings.Contains(first, "!") {
		return stdin
	}
	if i := strings.IndexAny(condition, `/"`); i >= 0 {
		expression, _ := quoted(condition[i:], condition[i:i+1], true)
		return matching(stdin, expression)
	}
	if strings.Contains(condition, "$") {
		return someOf(stdin)
	}
	return stdin
}

// listedResources returns the names that "kubectl get KIND" prints.
func listedResources(c *call) string {
	formats := c.values("-o", "--output")
	switch byName := slices.Contains(formats, "name"); {
	case len(c.operands) != 2 || formats != nil && !byName:
	case !c.has("-l", "--selector", "--field-selector") && !strings.Contains(c.operands[1], "/"):
		return everything
	case byName:
		return c.operands[1] + "/" + someName
	}
	return unknown
}

// someOf turns a listing of everything in a folder into one of a part of it.
func someOf(listing string) string {
	if listing == pidsOf {
		return unknown
	}
	if dir, ok := strings.CutSuffix(strings.TrimSuffix(listing, "\n"), everything); ok {
		return dir + someName
	}
	return listing
}
