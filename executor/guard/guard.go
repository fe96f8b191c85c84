// Package guard puts the shell judge to work on a host: it knows the services
// that sermo manages and the unlock keys, and records every decision.
package guard

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sermo/config"
	"sermo/events"
	"sermo/events/redact"
	"sermo/executor"
	"sermo/executor/shell"
)

// ErrInvalid wraps a mistake in what the guard was asked.
var ErrInvalid = errors.New("cannot ask the shell guard that")

// Rules is the built-in rules, and the packs in the folder "packs" beside the
// configuration. They are read when first needed.
type Rules func() (*shell.Rulebook, error)

// RulesOf returns the rules that go with cfg.
func RulesOf(cfg *config.Config) Rules {
	return sync.OnceValues(func() (*shell.Rulebook, error) {
		dir := cfg.Beside("packs")
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, &config.Error{File: dir, Err: err}
		}
		var packs []shell.Pack
		for _, entry := range entries {
			if ext := strings.ToLower(filepath.Ext(entry.Name())); ext != ".yml" && ext != ".yaml" || entry.Name()[0] == '.' {
				continue
			}
			file := filepath.Join(dir, entry.Name())
			text, err := config.ReadFile(file)
			if err != nil {
				return nil, err
			}
			pack, err := shell.ParsePack(file, text)
			if err != nil {
				return nil, &config.Error{File: dir, Err: err}
			}
			packs = append(packs, pack)
		}
		book, err := shell.Load(packs...)
		if err == nil {
			err = book.CheckPacks(cfg.Shell.Packs)
		}
		if err != nil {
			return nil, &config.Error{File: dir, Err: err}
		}
		return book, nil
	})
}

// Guard judges shell commands for a host.
type Guard struct {
	x      *executor.Executor
	origin string

	mu      sync.Mutex
	rules   Rules
	unlocks sync.Mutex // held from reading a key's state until its change is part of the state
	turns   sync.Map   // by uid, a channel that limits its look-ups; see judge
}

// New returns the guard of the host whose log has the given origin.
func New(x *executor.Executor, origin string) *Guard {
	return &Guard{x: x, origin: origin, rules: RulesOf(x.Config())}
}

// Use puts other rules in force.
func (g *Guard) Use(rules Rules) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.rules = rules
}

func (g *Guard) rulebook() (*shell.Rulebook, error) {
	g.mu.Lock()
	rules := g.rules
	g.mu.Unlock()
	return rules()
}

// Digest identifies the rules in force. It is empty if they cannot be read.
func (g *Guard) Digest() string {
	book, err := g.rulebook()
	if err != nil {
		return ""
	}
	return book.Digest()
}

// Question is a command that somebody is about to run.
type Question struct {
	shell.Input
	Hook   string
	Unlock []string // keys
	DryRun bool     // only marks the record
	By     *events.Actor
	GID    uint32 // of the caller's process
}

// Decide judges a command and returns the decision once that is on disk. With an
// error there is no decision, and the command must not run.
func (g *Guard) Decide(q Question) (*events.Event, error) {
	book, err := g.rulebook()
	if err != nil {
		return nil, err
	}
	if err := book.CheckPacks(q.Packs); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	q.Packs, q.Managed, q.Own = slices.Concat(q.Packs, g.x.Config().Shell.Packs), g.managed(), g.own()
	findings := g.judge(book, q, lookupTime)
	j := &events.Judgement{
		SchemaVersion: events.DecisionSchema, DecisionID: events.NewID(), RulebookDigest: book.Digest(), DryRun: q.DryRun,
		Command: clean(q.Command), Cwd: clean(q.Cwd), Hook: clean(q.Hook), Reasons: []events.Objection{}, Suggestions: []string{},
	}
	if len(findings) > 0 && len(q.Unlock) > 0 {
		g.unlocks.Lock()
		defer g.unlocks.Unlock()
		findings, j.Lifted, j.Suggestions = g.lift(findings, q)
	}
	for _, finding := range findings {
		j.Reasons = append(j.Reasons, objection(finding))
		if finding.Suggestion != "" && !slices.Contains(j.Suggestions, finding.Suggestion) {
			j.Suggestions = append(j.Suggestions, finding.Suggestion)
		}
	}
	j.Decision = string(shell.Decide(findings))
	e := &events.Event{Type: events.Decision, Actor: q.By, Judgement: j}
	if j.Lifted == nil {
		return e, g.x.Append(e)
	}
	return e, g.x.Record(e) // so that the next use of the key counts this one
}

func objection(f shell.Finding) events.Objection {
	return events.Objection{RuleID: f.RuleID, Family: f.Family, Message: f.Message}
}

func (g *Guard) managed() (services []shell.Service) {
	cfg := g.x.Config()
	for _, name := range g.x.Services() {
		service := shell.Service{Name: name}
		if spec, _ := cfg.Service(name); spec != nil {
			service.Units, service.Executables = spec.Spellings(), spec.Programs()
		}
		if pid := g.x.History(name).Main.PID; pid != 0 {
			service.PIDs = []int{pid}
		}
		services = append(services, service)
	}
	return services
}

// own returns the files and folders that the guard depends on, wherever this host keeps them.
func (g *Guard) own() []string {
	cfg, policy := g.x.Config(), g.x.Policy().File
	if policy != "" {
		policy, _ = filepath.Abs(policy) // as --policy gave it
	}
	paths := append([]string{
		cfg.File, cfg.Beside("packs"), cfg.Beside("services"), cfg.Beside("policy.yml"), policy, cfg.ApproversFile(),
		string(cfg.Audit.Key), string(cfg.Paths.State), string(cfg.Paths.Runtime),
	}, programs()...)
	return slices.DeleteFunc(paths, func(path string) bool { return !filepath.IsAbs(path) })
}

// programs returns the daemon's executable, and the client beside it.
var programs = sync.OnceValue(func() []string {
	daemon, err := os.Executable()
	if err != nil {
		return nil // the rules know the usual places
	}
	return []string{daemon, filepath.Join(filepath.Dir(daemon), "sermo")}
})

// clean makes a caller's text fit to be signed. Only the two ends of a long one
// are kept, so only enough around those is searched for secrets.
func clean(text string) string {
	const margin = 8 * events.MaxText
	if len(text) > 2*margin {
		const half = events.MaxText/2 - 32
		head, tail := redact.Shapes(text[:margin]), redact.Shapes(text[len(text)-margin:])
		return events.Clip(fmt.Sprintf("%s\n[truncated: %d bytes in all]\n%s", head[:min(half, len(head))], len(text), tail[max(0, len(tail)-half):]))
	}
	return redact.Clean(text)
}
