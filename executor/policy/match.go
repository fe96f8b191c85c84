package policy

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sermo/config"
	"sermo/events"
)

var (
	tiers   = config.Strings(events.Tiers)
	sources = config.Strings(config.Sources)
)

// asked is a question laid out for being held against many rules.
type asked struct {
	Question
	traits uint32 // one bit each for its tier, role and source
	args   []argument
	uid    int64 // -1 for sermo itself
	minute int
}

type argument struct{ name, value string }

// bit gives each of names a bit of its own, from shift on.
func bit(names []string, name string, shift int) uint32 {
	return 1 << (shift + slices.Index(names, name) + 1)
}

// refused returns the bits of the names that allowed leaves out, if it is given.
func refused(names []string, allowed config.AnyOf, shift int) uint32 {
	if allowed == nil {
		return 0
	}
	bits := uint32(0xff) << shift
	for _, name := range allowed {
		bits &^= bit(names, name, shift)
	}
	return bits
}

// matcher is a rule made ready to match.
type matcher struct {
	refused      uint32
	args         []condition
	capabilities []string
	uids         []int64
	hours        *config.Hours
	strictness   int
	Ruling
}

type condition struct {
	name     string
	patterns []pattern
}

func newMatcher(rule Rule, host Host) matcher {
	m := matcher{
		Ruling: Ruling{rule.Effect, rule.Name}, strictness: slices.Index(rule.Effect.Values(), string(rule.Effect)),
		refused:      refused(tiers, rule.Tier, 0) | refused(config.Roles, rule.Role, 8) | refused(sources, rule.Source, 16),
		capabilities: rule.Capability, hours: rule.Time,
	}
	for _, caller := range rule.Caller {
		uid := int64(-2) // a user who has gone is nobody
		if account, err := config.User(caller).Lookup(); err == nil {
			uid, _ = strconv.ParseInt(account.Uid, 10, 64)
		}
		m.uids = append(m.uids, uid)
	}
	for name, values := range rule.Args {
		c := condition{name: name}
		for _, value := range values {
			for _, spelling := range slices.Compact([]string{value, host.Resolve(name, value)}) {
				p := newPattern(spelling)
				p.above = p.path && rule.Effect != config.Allow
				c.patterns = append(c.patterns, p)
			}
		}
		m.args = append(m.args, c)
	}
	return m
}

func (m *matcher) matches(a *asked) bool {
	if m.refused&a.traits != 0 || m.uids != nil && !slices.Contains(m.uids, a.uid) {
		return false
	}
	for i := range m.args {
		if !m.args[i].matches(a.args) {
			return false
		}
	}
	return (m.capabilities == nil || slices.Contains(m.capabilities, a.Capability)) &&
		(m.hours == nil || m.hours.Include(a.minute))
}

func (c *condition) matches(args []argument) bool {
	for _, arg := range args {
		if arg.name != c.name {
			continue
		}
		for i := range c.patterns {
			if c.patterns[i].matches(arg.value) {
				return true
			}
		}
	}
	return false
}

// pattern is text in which * stands for anything. One that is a path covers all
// that is below it and, in a rule that forbids, the folders that contain it.
type pattern struct {
	prefix      string
	rest        []string // the text after each *
	path, above bool
}

func newPattern(text string) pattern {
	path := strings.HasPrefix(text, "/")
	if path {
		text = filepath.Clean(text)
	}
	parts := strings.Split(text, "*")
	return pattern{prefix: parts[0], rest: parts[1:], path: path}
}

func (p *pattern) matches(value string) bool {
	value, ok := strings.CutPrefix(value, p.prefix)
	if !ok {
		return p.above && within(p.prefix, value)
	}
	if len(p.rest) == 0 {
		return value == "" || p.path && (value[0] == '/' || p.prefix == "/")
	}
	last := p.rest[len(p.rest)-1]
	for _, part := range p.rest[:len(p.rest)-1] {
		if _, value, ok = strings.Cut(value, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(value, last) || p.path && strings.Contains(value, last+"/")
}

// within reports whether path lies below dir.
func within(path, dir string) bool {
	return len(path) > len(dir) && (dir == "/" || path[len(dir)] == '/' && path[:len(dir)] == dir)
}
