package shell

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A pattern is written like the command that it matches:
//
//	git push -f|--force !--dry-run ... main|release/*
//
// The first word names programs. A word with a leading dash is an option that must be present, anywhere,
// with one of the values after "=" if there are any. Other words match the operands in order; "..."
// skips any number of them and a final "$" allows no more. "|" separates choices, "*" is any text,
// "<name>" is the choices of a set, a leading "!" negates a word, and "a&!b" is a but not b.
type pattern struct {
	rule     *rule
	options  []optionTest
	operands []operandTest
}

type optionTest struct {
	names, values words
	negated       bool
}

type operandTest struct {
	choices, except words
	gap             bool
}

func (t operandTest) accepts(c *call, operand int) bool {
	return (t.choices == nil || c.names(operand, t.choices)) && !t.except.match(c.operands[operand])
}

func parsePattern(text string, sets map[string]words) (programs words, p *pattern, err error) {
	fields := strings.Fields(text)
	if len(fields) == 0 {
		return nil, nil, errors.New("names no program")
	}
	choices := func(list string) (all words) {
		for choice := range strings.SplitSeq(list, "|") {
			if !strings.HasPrefix(choice, "<") {
				all = append(all, choice)
			} else if set, ok := sets[strings.Trim(choice, "<>")]; ok {
				all = append(all, set...)
			} else {
				err = fmt.Errorf("there is no set %s", choice)
			}
		}
		return all
	}
	programs, p = choices(fields[0]), &pattern{}
	open := true
	for _, field := range fields[1:] {
		field, negated := strings.CutPrefix(field, "!")
		switch {
		case strings.HasPrefix(field, "-"):
			names, values, hasValues := strings.Cut(field, "=")
			test := optionTest{names: choices(names), negated: negated}
			if hasValues {
				test.values = choices(values)
			}
			p.options = append(p.options, test)
		case field == "$":
			open = false
		case field == "...":
			p.operands = append(p.operands, operandTest{gap: true})
		default:
			wanted, unwanted, hasExceptions := strings.Cut(field, "&!")
			test := operandTest{choices: choices(wanted)}
			if negated {
				test = operandTest{except: test.choices}
			} else if hasExceptions {
				test.except = choices(unwanted)
			}
			p.operands = append(p.operands, test)
		}
	}
	if open {
		p.operands = append(p.operands, operandTest{gap: true})
	}
	return programs, p, err
}

func (p *pattern) matches(c *call) bool {
	for _, test := range p.options {
		if test.present(c) == test.negated {
			return false
		}
	}
	return wildcard(len(p.operands), len(c.operands),
		func(i int) bool { return p.operands[i].gap },
		func(i, j int) bool { return p.operands[i].accepts(c, j) })
}

func (t optionTest) present(c *call) bool {
	if t.values == nil {
		return c.has(t.names...)
	}
	return slices.ContainsFunc(c.values(t.names...), func(value string) bool {
		return t.values.match(strings.ReplaceAll(value, " ", "")) // a pattern has no spaces, but JSON may
	})
}

// match reports whether s matches one of the words, in which "*" is any text. It ignores ASCII case.
func (ws words) match(s string) bool {
	for _, glob := range ws {
		if glob == bareStar {
			if s == everything {
				return true
			}
			continue
		}
		if s != "" && glob != "" && (differ(glob[0], s[0]) || differ(glob[len(glob)-1], s[len(s)-1])) {
			continue
		}
		if wildcard(len(glob), len(s),
			func(i int) bool { return glob[i] == '*' },
			func(i, j int) bool { return !differ(glob[i], s[j]) }) {
			return true
		}
	}
	return false
}

// bareStar is the glob for a star itself.
const bareStar = `\*`

func differ(glob, b byte) bool { return glob != '*' && lower(glob) != lower(b) }

func lower(b byte) byte {
	if 'A' <= b && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}

// wildcard matches m tests, some of them gaps, against n items. It only ever returns to the latest
// gap, so it takes at most m×n steps.
func wildcard(m, n int, gap func(test int) bool, accepts func(test, item int) bool) bool {
	test, lastGap, resume := 0, -1, 0
	for item := 0; item < n; {
		switch {
		case test < m && gap(test):
			if test == m-1 {
				return true
			}
			lastGap, resume = test, item
			test++
		case test < m && accepts(test, item):
			test++
			item++
		case lastGap < 0:
			return false
		default:
			resume++
			test, item = lastGap+1, resume
		}
	}
	for test < m && gap(test) {
		test++
	}
	return test == m
}
