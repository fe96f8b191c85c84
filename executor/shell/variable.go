package shell

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// parameter returns the elements that $name or ${name...} expands to.
func (w *walker) parameter(p *syntax.ParamExp) []string {
	if p.Param == nil {
		return []string{unknown}
	}
	value, known := w.variable(p.Param.Value)
	if p.Short {
		return value
	}
	var operand string
	w.nested(func() string {
		if p.Index != nil {
			w.substitutions(p.Index)
		}
		if p.Slice != nil {
			for _, bound := range []syntax.ArithmExpr{p.Slice.Offset, p.Slice.Length} {
				if bound != nil {
					w.substitutions(bound)
				}
			}
		}
		if p.Repl != nil {
			w.word(p.Repl.Orig)
			w.word(p.Repl.With)
		}
		if p.Exp != nil {
			operand = w.word(p.Exp.Word)
		}
		return ""
	})
	if index, ok := p.Index.(*syntax.Word); ok {
		if i, err := strconv.Atoi(index.Lit()); err == nil && 0 <= i && i < len(value) {
			value = value[i : i+1]
		}
	}
	switch {
	case p.Length:
		return []string{someName}
	case p.Excl || p.Slice != nil || p.Repl != nil:
		return []string{unknown}
	case p.Exp == nil:
		return value
	}
	text := strings.Join(value, " ")
	w.spend(len(text))
	switch p.Exp.Op {
	case syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
		return value
	case syntax.AssignUnset, syntax.AssignUnsetOrNull:
		if !known || text == "" {
			w.set(p.Param.Value, operand)
		}
		fallthrough
	case syntax.DefaultUnset, syntax.DefaultUnsetOrNull:
		if !known || text == "" {
			return []string{operand}
		}
		return value
	case syntax.AlternateUnset, syntax.AlternateUnsetOrNull:
		if known && text != "" {
			return []string{operand}
		}
	case syntax.RemSmallSuffix, syntax.RemLargeSuffix:
		if operand == "/*" {
			return []string{w.resolve(text + "/..")}
		}
		if !strings.ContainsAny(operand, "*?[") {
			return []string{strings.TrimSuffix(text, operand)}
		}
	default:
	}
	return []string{unknown}
}

// variable is like get, but also knows $1 and $*.
func (w *walker) variable(name string) ([]string, bool) {
	if name == "*" {
		return w.get("@")
	}
	n, err := strconv.Atoi(name)
	if err != nil || n < 1 {
		return w.get(name)
	}
	args, known := w.get("@")
	switch {
	case !known:
		return args, false
	case n > len(args):
		return []string{""}, true
	}
	return args[n-1 : n], true
}

func (w *walker) assign(a *syntax.Assign) {
	var value []string
	if a.Array == nil {
		value = []string{w.word(a.Value)}
	} else {
		for _, elem := range a.Array.Elems {
			if elem.Value != nil {
				value = append(value, w.fields([]*syntax.Word{elem.Value})...)
			}
		}
	}
	if a.Index != nil {
		w.substitutions(a.Index)
	}
	if a.Name == nil || a.Naked {
		return
	}
	switch old, _ := w.get(a.Name.Value); {
	case a.Index != nil, a.Append && a.Array != nil:
		if w.spend(len(old)) {
			value = slices.Concat(old, value)
		}
	case a.Append:
		value[0] = w.text(a.Name.Value) + value[0]
		w.spend(len(value[0]))
	}
	w.set(a.Name.Value, value...)
}
