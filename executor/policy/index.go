package policy

import (
	"path/filepath"
	"slices"
	"strings"
)

// index finds the first of many rules that matches. Rules on arguments, of which
// a host may have one for each service or folder, are looked up and not tried in turn.
type index struct {
	matchers []matcher // strictest first
	general  []int     // those with no arguments
	byPrefix map[string][]int
	byParent map[string][]int
	lengths  []int // of the keys of byPrefix, in order
}

func newIndex(rules []Rule, host Host) *index {
	x := &index{byPrefix: map[string][]int{}, byParent: map[string][]int{}}
	here := func(name string) bool {
		p := newPattern(strings.ToLower(name))
		return p.matches(strings.ToLower(host.Name))
	}
	for _, rule := range rules {
		if rule.Host == nil || slices.ContainsFunc(rule.Host, here) {
			x.matchers = append(x.matchers, newMatcher(rule, host))
		}
	}
	slices.SortStableFunc(x.matchers, func(a, b matcher) int { return b.strictness - a.strictness })
	for i, m := range x.matchers {
		if m.args == nil {
			x.general = append(x.general, i)
			continue
		}
		for _, p := range m.args[0].patterns {
			x.byPrefix[p.prefix], x.lengths = append(x.byPrefix[p.prefix], i), append(x.lengths, len(p.prefix))
			for dir := p.prefix; p.above && dir != "/"; {
				dir = filepath.Dir(dir)
				x.byParent[dir] = append(x.byParent[dir], i)
			}
		}
	}
	slices.Sort(x.lengths)
	x.lengths = slices.Compact(x.lengths)
	return x
}

// first returns the strictest rule that matches, or nil.
func (x *index) first(a *asked) *matcher {
	best := len(x.matchers)
	try := func(candidates []int) {
		for _, i := range candidates {
			if i >= best || x.matchers[i].matches(a) {
				best = min(best, i)
				return
			}
		}
	}
	try(x.general)
	for _, arg := range a.args {
		try(x.byParent[arg.value])
		for _, length := range x.lengths {
			if length <= len(arg.value) {
				try(x.byPrefix[arg.value[:length]])
			}
		}
	}
	if best == len(x.matchers) {
		return nil
	}
	return &x.matchers[best]
}
