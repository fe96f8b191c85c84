package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sermo/events"
)

// Permissions is a policy file: rules on who may call what.
type Permissions struct {
	Mode  Mode                  `yaml:"mode" json:"mode"`
	Rules map[string]Permission `yaml:"rules" json:"rules"`
	File  string                `yaml:"-" json:"-"` // empty if there is none
}

// Permission is one rule. It matches a request that meets every condition given.
type Permission struct {
	Effect     Effect           `yaml:"effect" json:"effect"`
	Capability AnyOf            `yaml:"capability" json:"capability,omitempty"`
	Tier       AnyOf            `yaml:"tier" json:"tier,omitempty"`
	Role       AnyOf            `yaml:"role" json:"role,omitempty"`
	Caller     AnyOf            `yaml:"caller" json:"caller,omitempty"`
	Source     AnyOf            `yaml:"source" json:"source,omitempty"`
	Host       AnyOf            `yaml:"host" json:"host,omitempty"`
	Args       map[string]AnyOf `yaml:"args" json:"args,omitempty"`
	Time       *Hours           `yaml:"time" json:"time,omitempty"`
}

// Mode says what a policy file does to the default rules.
type Mode string

// The modes.
const (
	Tighten Mode = "tighten"
	Replace Mode = "replace"
)

// Values implements Enum.
func (Mode) Values() []string { return Strings([]Mode{Tighten, Replace}) }

// Effect is what a rule says of the requests that it matches.
type Effect string

// The effects.
const (
	Allow           Effect = "allow"
	RequireApproval Effect = "require_approval"
	Deny            Effect = "deny"
)

// Values implements Enum, from the mildest to the strictest.
func (Effect) Values() []string { return Strings([]Effect{Allow, RequireApproval, Deny}) }

// The values of a rule's role and source.
var (
	Roles   = []string{"operator", "agent", "sermo"}
	Sources = []events.Source{events.Manual, events.Plan, events.Fleet, events.Boot, events.Rule, events.Recovery}
)

func (p *Permission) validate() error {
	for _, caller := range p.Caller {
		if name, ok := strings.CutPrefix(strings.ToLower(caller), events.FleetCaller); ok && name != "" {
			continue
		}
		if _, err := User(caller).Lookup(); err != nil {
			return At(err, "caller")
		}
	}
	return cmp.Or(required(choice{"effect", p.Effect != ""}),
		eachOneOf("tier", p.Tier, Strings(events.Tiers)), eachOneOf("role", p.Role, Roles), eachOneOf("source", p.Source, Strings(Sources)))
}

// eachOneOf also brings the values to lower case.
func eachOneOf(key string, values AnyOf, names []string) error {
	for i := range values {
		values[i] = strings.ToLower(values[i])
		if err := OneOf(key, values[i], names); err != nil {
			return At(err, key)
		}
	}
	return nil
}

// Hours is a part of the day, such as 09:00-17:00 or 22:00-06:00.
type Hours struct{ from, until int } // in minutes after midnight

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hours) UnmarshalText(text []byte) error {
	first, second, _ := strings.Cut(strings.ReplaceAll(string(text), " ", ""), "-")
	from, err1 := time.Parse("15:04", first)
	until, err2 := time.Parse("15:04", strings.Replace(second, "24:00", "00:00", 1))
	if err1 != nil || err2 != nil || first == second {
		return fmt.Errorf("%q is not a part of the day such as 09:00-17:00", text)
	}
	*h = Hours{60*from.Hour() + from.Minute(), 60*until.Hour() + until.Minute()}
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (h Hours) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%02d:%02d-%02d:%02d", h.from/60, h.from%60, h.until/60, h.until%60), nil
}

// Include reports whether the given minute after midnight is within the hours.
func (h Hours) Include(minute int) bool {
	if h.from < h.until {
		return h.from <= minute && minute < h.until
	}
	return minute >= h.from || minute < h.until
}

// Beside returns the path of something in the configuration's folder.
func (s Site) Beside(name string) string { return filepath.Join(filepath.Dir(s.File), name) }

// ApproversFile returns the file of the keys that may approve.
func (c *Config) ApproversFile() string {
	return cmp.Or(string(c.Access.Approvers), c.Beside("approvers"))
}

// ReadPermissions reads file, or if that is empty, policy.yml beside the
// configuration if there is one. arguments names those of each capability, and
// spell gives one's value the spelling that requests have.
func (s Site) ReadPermissions(file string, arguments map[string][]string, spell func(name, value string) (string, error)) (*Permissions, error) {
	p := &Permissions{Mode: Tighten, File: cmp.Or(file, s.Beside("policy.yml"))}
	text, err := ReadGuarded(p.File)
	if errors.Is(err, fs.ErrNotExist) && file == "" {
		return &Permissions{Mode: Tighten}, nil
	} else if err != nil {
		return nil, err
	}
	doc, err := Parse(p.File, text)
	if err == nil {
		err = doc.Decode(p)
	}
	if err != nil {
		return nil, err
	}
	if doc.root == nil { // as after an editor's failed save, which must not lift every rule
		return nil, &Error{File: p.File, Err: errors.New("the file is empty; for no rules of your own, write rules: {}")}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Rules)) {
		err := p.Rules[name].checkNames(arguments, spell)
		if p.Mode == Tighten && p.Rules[name].Effect == Allow {
			err = At(errors.New("in tighten mode a rule can allow nothing; that takes mode: replace"), "effect")
		}
		if err != nil {
			return nil, doc.errorAt(doc.root, "", At(err, "rules", name))
		}
	}
	return p, nil
}

// checkNames refuses a rule that a slip of the hand would keep from ever matching.
func (p Permission) checkNames(arguments map[string][]string, spell func(name, value string) (string, error)) error {
	capabilities := slices.Sorted(maps.Keys(arguments))
	if err := eachOneOf("capability", p.Capability, capabilities); err != nil {
		return err
	}
	var known []string
	for _, name := range capabilities {
		if p.Capability == nil || slices.Contains(p.Capability, name) {
			known = append(known, arguments[name]...)
		}
	}
	slices.Sort(known)
	known = slices.Compact(known)
	for name, values := range p.Args {
		err := OneOf("argument", name, known)
		for i := 0; i < len(values) && err == nil; i++ {
			values[i], err = spell(name, values[i])
		}
		if err != nil {
			return At(err, "args", name)
		}
	}
	return nil
}
