// Package shell judges a shell command without running it.
//
// [Load] compiles the built-in rules and any of the user's packs into a [Rulebook], once.
// [Rulebook.Judge] then parses a command as Bash, follows it as a shell would (variables, cd, loops,
// functions, pipes, wrappers, scripts inside scripts) and matches every program that would run
// against the rules. It does no I/O and knows nothing of the host but its [Input].
//
// Judge returns every finding rather than a decision, so that a caller holding an unlock key can drop
// the one finding that the key names, if it is [Finding.Liftable], and [Decide] on the rest.
//
// What many programs can do is first brought to one spelling, called an act: rm, find -delete and
// Python's rmtree all become "file:delete". docs/shell-guard.md lists the acts and the rule format.
package shell

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"slices"
)

// Past any of these limits a command draws an ask.
const (
	// MaxSize is the length of the longest command that is judged, in bytes.
	MaxSize = 2 << 20
	// MaxDepth is how deeply commands, expansions and wrappers may nest.
	MaxDepth = 100
	// MaxEntries is how many entries of folders are read to find the symlinks that globs match.
	MaxEntries = 100_000

	// Loops, functions and expansions may multiply a command up to this much work, in bytes handled.
	baseBudget    = 1 << 20
	budgetPerByte = 24
)

// An Effect is what a finding, or a list of them, asks the caller to do.
type Effect string

// The effects, from the mildest. No finding has the effect Allow.
const (
	Allow Effect = "allow"
	Ask   Effect = "ask"
	Deny  Effect = "deny"
)

// Input is a command and all that the judge may know about where it would run.
type Input struct {
	Command string
	Cwd     string    // absolute, and taken for the project's folder; empty if unknown
	Home    string    // absolute; empty if unknown
	Packs   []string  // opt-in packs to apply; see [Rulebook.CheckPacks]
	Managed []Service // the services that must be stopped through sermo
	Own     []string  // the files and folders that this host's guard depends on, absolute and clean

	Files Files // if nil, paths are judged only as they are written
}

// Files is the caller's file system. No folder in a path that it is given is a symlink. An error is
// fs.ErrNotExist for what is missing or hidden and ENOTDIR below a plain file; any other draws an ask.
type Files interface {
	// Readlink returns the target of a symlink, or "" for any other file.
	Readlink(path string) (string, error)
	// ReadDir returns a folder's entries, but no more than limit.
	ReadDir(path string, limit int) ([]fs.DirEntry, error)
}

// A Service is one that sermo manages, with the ways a command could refer to it.
type Service struct {
	Name        string
	Units       []string // systemd units or init scripts, with or without ".service"
	Executables []string // paths or base names
	PIDs        []int
}

// A Finding is one rule's objection. It never quotes the command, so it holds no secrets.
type Finding struct {
	RuleID     string
	Family     string
	Effect     Effect
	Message    string
	Suggestion string
	Liftable   bool // false for the rules that protect the guard: no unlock key may drop this finding
}

// Decide returns the strongest effect among findings, or Allow if there are none.
func Decide(findings []Finding) Effect {
	decision := Allow
	for _, f := range findings {
		if f.Effect == Deny {
			return Deny
		}
		decision = Ask
	}
	return decision
}

// A Rulebook is a compiled set of packs. It is immutable and safe for concurrent use.
type Rulebook struct {
	digest   string
	optIn    []string
	rules    map[string]*rule
	tools    map[string]*tool // by name, such as "git" or "git push"
	aliases  map[string][]string
	patterns map[string][]*pattern // by program
}

//go:embed rules/*.yml
var builtinRules embed.FS

// Load compiles the built-in packs and then the given ones. A pack can add rules, tools and sets, but
// not redefine one. A rule of a given pack must agree with its own examples.
func Load(packs ...Pack) (*Rulebook, error) {
	all, err := builtinPacks()
	if err != nil {
		return nil, err
	}
	b := &Rulebook{
		rules:    map[string]*rule{},
		tools:    map[string]*tool{},
		aliases:  map[string][]string{},
		patterns: map[string][]*pattern{},
	}
	all = append(all, packs...)
	sets := map[string]words{"unknown": {"*" + unknown + "*"}, "everything": {bareStar}}
	digest := sha256.New()
	for _, p := range all {
		if err := b.define(p, sets); err != nil {
			return nil, fmt.Errorf("cannot load %s: %w", p.source, err)
		}
		digest.Write(p.digest[:])
	}
	b.digest = fmt.Sprintf("sha256:%x", digest.Sum(nil))
	for _, p := range all {
		if err := b.compile(p, sets); err != nil {
			return nil, fmt.Errorf("cannot load %s: %w", p.source, err)
		}
	}
	for _, p := range packs {
		for _, r := range p.Rules {
			if err := b.checkExamples(b.rules[r.ID]); err != nil {
				return nil, fmt.Errorf("cannot load %s: %w", p.source, err)
			}
		}
	}
	return b, nil
}

func builtinPacks() ([]Pack, error) {
	entries, err := builtinRules.ReadDir("rules")
	if err != nil {
		return nil, fmt.Errorf("cannot list the built-in rules: %w", err)
	}
	packs := make([]Pack, len(entries))
	for i, entry := range entries {
		text, err := builtinRules.ReadFile("rules/" + entry.Name())
		if err != nil {
			return nil, fmt.Errorf("cannot read the built-in rules: %w", err)
		}
		if packs[i], err = ParsePack(entry.Name(), text); err != nil {
			return nil, err
		}
	}
	return packs, nil
}

// Digest identifies the text of every loaded pack, as "sha256:" and 64 hex digits.
func (b *Rulebook) Digest() string { return b.digest }

// CheckPacks returns an error unless every name is that of a loaded opt-in pack.
func (b *Rulebook) CheckPacks(names []string) error {
	for _, name := range names {
		if !slices.Contains(b.optIn, name) {
			return fmt.Errorf("cannot find the pack %q: the opt-in packs are %q", name, b.optIn)
		}
	}
	return nil
}

// Rule returns the finding that the rule with this id reports, and whether there is such a rule.
func (b *Rulebook) Rule(id string) (Finding, bool) {
	r, ok := b.rules[id]
	if !ok {
		return Finding{}, false
	}
	return r.finding(), true
}

// RuleIDs returns the id of every rule, sorted.
func (b *Rulebook) RuleIDs() []string { return slices.Sorted(maps.Keys(b.rules)) }

// Judge returns one finding for each rule that the command breaks, in the order met. It takes time
// linear in the command's length. A panic or an unknown pack gives a denial with the id "guard-error".
func (b *Rulebook) Judge(in Input) (findings []Finding) {
	defer func() {
		if cause := recover(); cause != nil {
			findings = []Finding{failure(fmt.Errorf("cannot judge the command: %v", cause))}
		}
	}()
	if err := b.CheckPacks(in.Packs); err != nil {
		return []Finding{failure(err)}
	}
	w := newWalker(b, in)
	w.judge()
	return w.findings
}

func failure(err error) Finding {
	return Finding{
		RuleID:     "guard-error",
		Family:     "guard",
		Effect:     Deny,
		Message:    err.Error(),
		Suggestion: "Show this message to the person who runs sermo.",
	}
}
