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
	callers      []string
	uids         []int64 // of callers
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
		capabilities: rule.Capability, callers: rule.Caller, hours: rule.Time,
	}
	for _, caller := range rule.Caller {
		uid := int64(-2) // a user who has gone, or is a fleet's, is nobody here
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
	if m.refused&a.traits != 0 || m.uids != nil && !m.matchesCaller(a) {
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

func (m *matcher) matchesCaller(a *asked) bool {
	if a.Actor.InFleet() {
		return slices.ContainsFunc(m.callers, func(name string) bool { return strings.EqualFold(name, a.Actor.User) })
	}
	return slices.Contains(m.uids, a.uid)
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

// pattern is text in which * stands for anything. In a path it stands within one
// name, and the pattern covers all that is below it. In a rule that forbids, it
// also covers the folders that contain it.
type pattern struct {
	prefix      string     // up to the first *
	names       [][]string // of a path, or else the whole text; each is split at its stars
	path, above bool
}

func newPattern(text string) pattern {
	p, names := pattern{path: strings.HasPrefix(text, "/")}, []string{text}
	if p.path {
		text = filepath.Clean(text)
		names = splitPath(text)
	}
	p.prefix, _, _ = strings.Cut(text, "*")
	for _, name := range names {
		p.names = append(p.names, strings.Split(name, "*"))
	}
	return p
}

func splitPath(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

func (p *pattern) matches(value string) bool {
	if !p.path {
		return fits(p.names[0], value)
	}
	names := splitPath(value)
	for i, name := range names[:min(len(names), len(p.names))] {
		if !fits(p.names[i], name) {
			return false
		}
	}
	return strings.HasPrefix(value, "/") && (p.above || len(names) >= len(p.names))
}

// fits reports whether value is the parts with anything between them.
func fits(parts []string, value string) bool {
	value, ok := strings.CutPrefix(value, parts[0])
	if len(parts) == 1 || !ok {
		return ok && value == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, value, ok = strings.Cut(value, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(value, parts[len(parts)-1])
}
