package shell

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// An expansion collects the fields that words expand to. Globs are left as they are written.
type expansion struct {
	split   bool // whether unquoted values break at spaces
	fields  []string
	current strings.Builder
	started bool
}

func (e *expansion) add(text string) {
	e.current.WriteString(text)
	e.started = true
}

func (e *expansion) endField() {
	if e.started {
		e.fields = append(e.fields, e.current.String())
		e.current.Reset()
		e.started = false
	}
}

func (e *expansion) addValue(text string, quoted bool) {
	if quoted || !e.split {
		e.add(text)
		return
	}
	for {
		i := strings.IndexAny(text, " \t\n")
		if i < 0 {
			break
		}
		if i > 0 {
			e.add(text[:i])
		}
		e.endField()
		text = text[i+1:]
	}
	if text != "" {
		e.add(text)
	}
}

// fields expands the words of a command line.
func (w *walker) fields(list []*syntax.Word) []string {
	e := expansion{split: true, fields: make([]string, 0, len(list))}
	for _, word := range list {
		if text := word.Lit(); text != "" && !strings.ContainsAny(text, `\~{`) && w.spend(1+len(text)) {
			e.fields = append(e.fields, text)
			continue
		}
		for _, parts := range w.braces(word) {
			w.expand(&e, parts, false)
			e.endField()
		}
	}
	return e.fields
}

// word expands a word that is not split, such as the value in an assignment.
func (w *walker) word(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	var e expansion
	w.expand(&e, word.Parts, false)
	e.endField()
	return strings.Join(e.fields, " ")
}

func (w *walker) heredoc(r *syntax.Redirect) string {
	if r.Hdoc == nil {
		return ""
	}
	delimiter := r.Word.Lit()
	literal := delimiter == "" || strings.Contains(delimiter, `\`)
	var e expansion
	for _, part := range r.Hdoc.Parts {
		lit, ok := part.(*syntax.Lit)
		switch {
		case !ok:
			w.expand(&e, []syntax.WordPart{part}, true)
		case !w.spend(len(lit.Value)):
		case literal:
			e.add(lit.Value)
		default:
			e.add(unescape(lit.Value, "$`\\"))
		}
	}
	e.endField()
	return strings.Join(e.fields, " ")
}

// braces returns the words that a{b,c} stands for. A range is represented by its two ends.
func (w *walker) braces(word *syntax.Word) [][]syntax.WordPart {
	opened := 0
	for _, part := range word.Parts {
		if lit, ok := part.(*syntax.Lit); ok {
			opened += strings.Count(lit.Value, "{")
		}
	}
	if opened > MaxDepth {
		w.act("shell:limit", "depth")
	}
	if opened == 0 || opened > MaxDepth {
		return [][]syntax.WordPart{word.Parts}
	}
	split := &syntax.Word{Parts: slices.Clone(word.Parts)}
	syntax.SplitBraces(split)
	return w.alternatives(split.Parts)
}

func (w *walker) alternatives(parts []syntax.WordPart) [][]syntax.WordPart {
	heads := [][]syntax.WordPart{nil}
	for _, part := range parts {
		brace, ok := part.(*syntax.BraceExp)
		if !ok {
			if !w.spend(len(heads)) {
				return nil
			}
			for i := range heads {
				heads[i] = append(heads[i], part)
			}
			continue
		}
		var longer [][]syntax.WordPart
		for _, elem := range brace.Elems {
			for _, tail := range w.alternatives(elem.Parts) {
				for _, head := range heads {
					if !w.spend(1 + len(head) + len(tail)) {
						return nil
					}
					longer = append(longer, slices.Concat(head, tail))
				}
			}
		}
		heads = longer
	}
	return heads
}

func (w *walker) expand(e *expansion, parts []syntax.WordPart, quoted bool) {
	for i, part := range parts {
		if !w.spend(1) {
			return
		}
		switch part := part.(type) {
		case *syntax.Lit:
			w.spend(len(part.Value))
			switch {
			case quoted:
				e.add(unescape(part.Value, "$`\\\""))
			case !e.started && (i == 0 || e.split):
				e.add(unescape(w.tilde(part.Value), ""))
			default:
				e.add(unescape(part.Value, ""))
			}
		case *syntax.SglQuoted:
			w.spend(len(part.Value))
			if part.Dollar {
				e.add(escapes(part.Value))
			} else {
				e.add(part.Value)
			}
		case *syntax.DblQuoted:
			if len(part.Parts) == 0 {
				e.add("")
			}
			w.expand(e, part.Parts, true)
		case *syntax.ParamExp:
			for j, value := range w.parameter(part) {
				if !w.spend(1 + len(value)) {
					return
				}
				if j > 0 {
					e.endField()
				}
				e.addValue(value, quoted)
			}
		case *syntax.CmdSubst:
			w.subshell(func() { e.addValue(strings.TrimRight(w.list(part.Stmts, ""), "\n"), quoted) })
		case *syntax.ProcSubst:
			file := "/dev/fd/" + strconv.Itoa(63+len(w.files))
			w.subshell(func() { w.files[file] = []string{w.list(part.Stmts, "")} })
			e.add(file)
		case *syntax.ExtGlob:
			if part.Op == syntax.GlobExcept {
				e.add("*")
			} else {
				e.add(someName + "*")
			}
		default:
			w.nested(func() string { w.substitutions(part); return "" })
			e.add(someName)
		}
	}
}

func (w *walker) tilde(text string) string {
	rest, ok := strings.CutPrefix(text, "~")
	if !ok {
		return text
	}
	user, _, _ := strings.Cut(rest, "/")
	dir := "/home/" + user
	switch user {
	case "":
		dir = w.text("HOME")
	case "+":
		dir = w.text("PWD")
	case "-":
		dir = w.text("OLDPWD")
	case "root":
		dir = "/root"
	}
	if !w.spend(len(dir)) {
		return unknown
	}
	return dir + rest[len(user):]
}

// unescape drops each backslash that stands before one of the special bytes or, given none, before any.
func unescape(text, special string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && (special == "" || strings.IndexByte(special, text[i+1]) >= 0) {
			i++
		}
		out.WriteByte(text[i])
	}
	return out.String()
}

// escapes interprets \n, \x41 and their kin, as $'...' does.
func escapes(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	out, _, err := expand.Format(&expand.Config{}, text, nil)
	if err != nil {
		return unknown
	}
	return out
}
