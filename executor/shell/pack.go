package shell

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// A Pack is one parsed file of rules. Make one with [ParsePack].
type Pack struct {
	packFile
	source string
	digest [sha256.Size]byte
}

type packFile struct {
	Family string           `yaml:"family"`
	OptIn  bool             `yaml:"opt_in"` // applies only when Input.Packs names the family
	Sets   map[string]words `yaml:"sets"`
	Tools  map[string]*tool `yaml:"tools"`
	Rules  []rule           `yaml:"rules"`
}

type rule struct {
	ID      string   `yaml:"id"`
	Effect  Effect   `yaml:"effect"`
	Fixed   bool     `yaml:"fixed"` // no unlock key lifts it
	Message string   `yaml:"message"`
	Instead string   `yaml:"instead"`
	Match   []string `yaml:"match"`
	Deny    []string `yaml:"deny"`  // examples that the rule must stop
	Allow   []string `yaml:"allow"` // examples that it must let pass

	family string
	optIn  bool
}

func (r *rule) finding() Finding {
	return Finding{
		RuleID:     r.ID,
		Family:     r.family,
		Effect:     cmp.Or(r.Effect, Deny),
		Message:    r.Message,
		Suggestion: r.Instead,
		Liftable:   !r.Fixed,
	}
}

// words is a list written in YAML as one string, with spaces between the items.
type words []string

func (ws *words) UnmarshalText(text []byte) error {
	*ws = strings.Fields(string(text))
	return nil
}

// ParsePack reads a pack from YAML and refuses unknown keys. Errors cite name, which is usually the
// file's path. Without its folder and extension it is also the family, unless the pack gives one.
func ParsePack(name string, text []byte) (Pack, error) {
	text = bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\uFEFF")), []byte("\r\n"), []byte("\n"))
	p := Pack{source: name}
	if err := yaml.Load(text, &p.packFile, yaml.WithKnownFields(), yaml.WithUniqueKeys()); err != nil {
		if at := (*yaml.LoadError)(nil); errors.As(err, &at) && at.Mark.Line > 0 {
			problem, _, _ := strings.Cut(at.Message, " in type ")
			return Pack{}, fmt.Errorf("cannot read %s:%d: %s", name, at.Mark.Line, problem)
		}
		return Pack{}, fmt.Errorf("cannot read %s: %w", name, err)
	}
	p.Family = cmp.Or(p.Family, strings.TrimSuffix(path.Base(name), path.Ext(name)))
	p.digest = sha256.Sum256(append([]byte(p.Family+"\n"), text...))
	for i, r := range p.Rules {
		if err := r.validate(); err != nil {
			return Pack{}, fmt.Errorf("cannot read %s: rule %d (%s) %w", name, i+1, r.ID, err)
		}
	}
	return p, nil
}

func (r *rule) validate() error {
	switch {
	case r.ID == "" || strings.Trim(r.ID, "abcdefghijklmnopqrstuvwxyz0123456789-") != "":
		return errors.New("needs an id of lower-case letters, digits and dashes")
	case r.Effect != "" && r.Effect != Ask && r.Effect != Deny:
		return fmt.Errorf("has the effect %q, which is neither ask nor deny", r.Effect)
	case r.Message == "" || r.Instead == "":
		return errors.New(`needs a "message" and an "instead"`)
	case len(r.Match) == 0:
		return errors.New(`needs a pattern under "match"`)
	case len(r.Deny) == 0 || len(r.Allow) == 0:
		return errors.New(`needs an example under "deny" and one under "allow"`)
	}
	return nil
}

// define adds a pack's sets and tools, which the patterns of any pack may then use.
func (b *Rulebook) define(p Pack, sets map[string]words) error {
	if p.OptIn && !slices.Contains(b.optIn, p.Family) {
		b.optIn = append(b.optIn, p.Family)
	}
	for name, set := range p.Sets {
		if _, taken := sets[name]; taken {
			return fmt.Errorf("the set %q is already defined", name)
		}
		sets[name] = set
	}
	for name, t := range p.Tools {
		t = cmp.Or(t, &tool{})
		if b.tools[name] != nil || b.aliases[name] != nil {
			return fmt.Errorf("the tool %q is already defined", name)
		}
		if !slices.Contains(languages, t.Language) {
			return fmt.Errorf("the tool %q has the language %q, not one of %q", name, t.Language, languages[1:])
		}
		b.tools[name] = t
		for _, alias := range t.Aliases {
			if b.tools[alias] != nil || b.aliases[alias] != nil {
				return fmt.Errorf("the tool %q is already defined", alias)
			}
			b.aliases[alias] = strings.Fields(name)
		}
	}
	return nil
}

func (b *Rulebook) compile(p Pack, sets map[string]words) error {
	for _, r := range p.Rules {
		if b.rules[r.ID] != nil {
			return fmt.Errorf("the rule %q is already defined", r.ID)
		}
		r.family, r.optIn = p.Family, p.OptIn
		b.rules[r.ID] = &r
		for _, text := range r.Match {
			programs, pat, err := parsePattern(text, sets)
			if err != nil {
				return fmt.Errorf("rule %s: pattern %q: %w", r.ID, text, err)
			}
			pat.rule = &r
			for _, program := range programs {
				b.patterns[program] = append(b.patterns[program], pat)
			}
		}
	}
	return nil
}

// exampleInput is the setting in which every rule's examples are judged.
func exampleInput(command string) Input {
	return Input{
		Command: command,
		Cwd:     "/home/dev/code/app",
		Home:    "/home/dev",
		Own:     []string{"/opt/ops/sermo.yml", "/opt/ops/packs"},
		Managed: []Service{{Name: "web", Units: []string{"nginx.service"}, Executables: []string{"/usr/sbin/nginx"}, PIDs: []int{812}}},
	}
}

func (b *Rulebook) checkExamples(r *rule) error {
	stops := func(command string) bool {
		in := exampleInput(command)
		if r.optIn {
			in.Packs = []string{r.family}
		}
		return slices.ContainsFunc(b.Judge(in), func(f Finding) bool { return f.RuleID == r.ID })
	}
	for _, command := range r.Deny {
		if !stops(command) {
			return fmt.Errorf("rule %s does not stop its deny example %q", r.ID, command)
		}
	}
	if i := slices.IndexFunc(r.Allow, stops); i >= 0 {
		return fmt.Errorf("rule %s stops its allow example %q", r.ID, r.Allow[i])
	}
	return nil
}
