package config

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"sermo/events"
)

// Service is one thing that sermo looks after.
type Service struct {
	Name string `yaml:"-"`
	Uses string `yaml:"uses,omitempty"`

	// Exactly one of these four is the back end.
	Command Argv    `yaml:"command,omitempty"`
	Unit    string  `yaml:"unit,omitempty"`
	OpenRC  string  `yaml:"openrc,omitempty"`
	Script  *Script `yaml:"script,omitempty"`

	Runs     `yaml:",inline"`
	Pidfile  Path      `yaml:"pidfile,omitempty"`
	Identity *Identity `yaml:"identity,omitempty"`
	Reload   *Reload   `yaml:"reload,omitempty"`
	Stop     Stop      `yaml:"stop,omitempty"`

	Database *bool `yaml:"database,omitempty"` // it never gets SIGKILL, from sermo or on sermo's behalf
	Listens  *bool `yaml:"listens,omitempty"`  // it has started only once it listens on a socket, wherever that is
	Spares   bool  `yaml:"-"`                  // its children outlive it on purpose, as sshd's sessions do

	Preflight  map[string]Check `yaml:"preflight,omitempty"`
	Guards     map[string]Guard `yaml:"guards,omitempty"`
	Postflight map[string]Check `yaml:"postflight,omitempty"`

	KeepRunning bool            `yaml:"keep_running,omitempty"`
	Needs       []string        `yaml:"needs,omitempty"`
	Rules       map[string]Rule `yaml:"rules,omitempty"`

	Defaults `yaml:",inline"`

	recipe   *recipe        // set if the preflight "config" is made from the unit's or script's command
	checker  *profile       // set if it is made from that or from the service's own command
	options  Path           // set if that check is the one for a PostgreSQL cluster; see diverted
	folders  []Folder       // that its init script makes
	launched func() *Launch // see Current
}

// Runs is the setting in which a service's commands run, its probes included.
type Runs struct {
	User User              `yaml:"user,omitempty"`
	Dir  Path              `yaml:"dir,omitempty"`
	Env  map[string]string `yaml:"env,omitempty"`

	// Only a unit or an init script says these.
	Groups   []string `yaml:"-" json:"-"` // besides the user's own
	LowPorts bool     `yaml:"-" json:"-"` // it has CAP_NET_BIND_SERVICE
}

// Script is the back end for a service with control commands of its own.
type Script struct {
	Start  Argv `yaml:"start"`
	Stop   Argv `yaml:"stop,omitempty"`
	Reload Argv `yaml:"reload,omitempty"`
}

// Identity says what a process has to be before sermo takes it for the service.
type Identity struct {
	Exe  Exe  `yaml:"exe"`
	User User `yaml:"user"`
}

// Reload says how a service is made to read its configuration again.
type Reload struct {
	Signal  Signal `yaml:"signal,omitempty"`
	Command Argv   `yaml:"command,omitempty"`
}

// Stop says how far sermo may go to end a service.
type Stop struct {
	Signal     Signal      `yaml:"signal,omitempty"`
	Grace      Duration    `yaml:"grace,omitempty"`
	ForceKill  bool        `yaml:"force_kill"`
	KillOnlyIf *KillOnlyIf `yaml:"kill_only_if,omitempty"`
}

// KillOnlyIf names the only leftovers that may be signalled.
type KillOnlyIf struct {
	ExeAny []Exe  `yaml:"exe_any"`
	Users  []User `yaml:"users"`
}

// Policy limits automatic actions. Nothing in it has a built-in value.
type Policy struct {
	Cooldown   Duration `yaml:"cooldown,omitempty"`
	MaxActions Count    `yaml:"max_actions,omitempty"`
	Window     Duration `yaml:"window,omitempty"`
	Backoff    Backoff  `yaml:"backoff,omitempty"`
}

// MaxActionsLimit is the highest max_actions, and so how many automatic actions
// have to be remembered for each service.
const MaxActionsLimit = 100

// Backoff multiplies the cooldown with each automatic action in a row.
type Backoff struct {
	Factor float64  `yaml:"factor,omitempty"`
	Max    Duration `yaml:"max,omitempty"`
}

// Log bounds the files that hold a service's output.
type Log struct {
	MaxSize Size  `yaml:"max_size,omitempty"`
	Keep    Count `yaml:"keep,omitempty"`
}

// Backend returns the name of the service's back end.
func (s *Service) Backend() string { return s.backends()[0] }

func (s *Service) backends() []string {
	return chosen(choice{"command", s.Command != nil}, choice{"unit", s.Unit != ""},
		choice{"openrc", s.OpenRC != ""}, choice{"script", s.Script != nil})
}

// IsDatabase reports whether the service must never be killed.
func (s *Service) IsDatabase() bool { return s.Database != nil && *s.Database }

// Equal reports whether two configurations of a service say the same.
func (s *Service) Equal(other *Service) bool { return reflect.DeepEqual(s, other) }

// Probes returns all of the service's probes.
func (s *Service) Probes() (probes []*Probe) {
	for _, checks := range []map[string]Check{s.Preflight, s.Postflight} {
		for _, check := range checks {
			probes = append(probes, &check.Probe)
		}
	}
	for _, guard := range s.Guards {
		probes = append(probes, guard.Probe())
	}
	for _, rule := range s.Rules {
		probes = append(probes, rule.Probe())
	}
	return probes
}

// Commands returns all that may be run for the service. Some may be empty.
func (s *Service) Commands() []Argv {
	commands := []Argv{s.Command}
	if s.Script != nil {
		commands = append(commands, s.Script.Start, s.Script.Stop, s.Script.Reload)
	}
	if s.Reload != nil {
		commands = append(commands, s.Reload.Command)
	}
	for _, p := range s.Probes() {
		commands = append(commands, p.Command)
	}
	return commands
}

// Programs returns the programs that the configuration says a service runs.
func (s *Service) Programs() (programs []string) {
	if s.Command != nil {
		programs = append(programs, s.Command[0])
	}
	if s.Identity != nil {
		programs = append(programs, string(s.Identity.Exe))
	}
	if s.Stop.KillOnlyIf != nil {
		programs = append(programs, Strings(s.Stop.KillOnlyIf.ExeAny)...)
	}
	return programs
}

// check validates the service as a whole, once all its layers are applied.
func (s *Service) check() error {
	if err := exactlyOne(s.backends(), "a service needs one back end: command, unit, openrc or script"); err != nil {
		return err
	}
	switch {
	case s.Script != nil && (s.Pidfile == "" || s.Identity == nil):
		return At(errors.New("a script needs pidfile and identity, so that sermo can tell which process it started"), "script")
	case s.Command != nil && s.Pidfile != "" && s.Uses == "":
		return At(errors.New("a command stays in the foreground and has no pidfile; use script for a program that detaches"), "pidfile")
	case s.Stop.ForceKill && s.IsDatabase():
		return At(errors.New("a database is never killed; give it a longer stop.grace and timeout instead"), "stop", "force_kill")
	case s.OpenRC != "" && s.Reload != nil && s.Reload.Signal != 0 && s.Identity == nil:
		return At(errors.New("a signal needs identity, since a pidfile alone does not say what a process is"), "reload")
	case s.Stop.ForceKill && s.Stop.KillOnlyIf == nil:
		return At(errors.New("force_kill needs kill_only_if, with exe_any and users"), "stop", "force_kill")
	case s.Stop.ForceKill && s.Stop.Grace >= s.Timeout:
		return At(fmt.Errorf("the timeout of %s would always come before the grace of %s is up; lengthen one or shorten the other", s.Timeout.D(), s.Stop.Grace.D()), "stop", "force_kill")
	case s.acts() && s.Policy.Cooldown == 0:
		return At(errors.New("automatic actions need policy.cooldown, here or under defaults; try policy: {cooldown: 30s}"), "policy")
	}
	return At(s.Policy.check(), "policy")
}

// acts reports whether sermo may act on the service of its own accord.
func (s *Service) acts() bool {
	for _, rule := range s.Rules {
		if rule.Then != ThenAlert {
			return true
		}
	}
	return s.KeepRunning
}

func (p Policy) check() error {
	switch {
	case (p.MaxActions == 0) != (p.Window == 0):
		return errors.New("max_actions and window go together")
	case p.MaxActions > MaxActionsLimit:
		return At(fmt.Errorf("the most is %d", MaxActionsLimit), "max_actions")
	case p.Backoff != Backoff{} && (p.Backoff.Factor < 1 || p.Backoff.Max < p.Cooldown || p.Backoff.Max == 0):
		return At(errors.New("backoff needs a factor of 1 or more and a max no shorter than the cooldown"), "backoff")
	}
	return nil
}

func (r *Runs) validate() error {
	for name := range r.Env {
		if name == "" || strings.ContainsAny(name, "= ") {
			return At(errors.New("not a name for a variable"), "env", name)
		}
	}
	return nil
}

func (s *Script) validate() error { return required(choice{"start", s.Start != nil}) }

func (i *Identity) validate() error {
	return required(choice{"exe", i.Exe != ""}, choice{"user", i.User != ""})
}

func (k *KillOnlyIf) validate() error {
	return required(choice{"exe_any", len(k.ExeAny) > 0}, choice{"users", len(k.Users) > 0})
}

func (r *Reload) validate() error {
	return exactlyOne(chosen(choice{"signal", r.Signal != 0}, choice{"command", r.Command != nil}),
		"reload needs a signal or a command")
}

// Check is a probe that runs before or after an action.
type Check struct {
	Probe    `yaml:",inline"`
	Optional bool `yaml:"optional,omitempty"`
}

// Condition holds when its `when` probe passes, or its `unless` probe fails.
type Condition struct {
	When   *Probe `yaml:"when,omitempty"`
	Unless *Probe `yaml:"unless,omitempty"`
}

// Probe returns whichever probe is set.
func (c Condition) Probe() *Probe { return cmp.Or(c.When, c.Unless) }

// Holds reports whether the condition holds, given its probe's answer.
func (c Condition) Holds(passed bool) bool { return passed == (c.When != nil) }

func (c *Condition) validate() error {
	return exactlyOne(chosen(choice{"when", c.When != nil}, choice{"unless", c.Unless != nil}), "give when or unless")
}

// Guard blocks some actions while its condition holds.
type Guard struct {
	Condition `yaml:",inline"`
	Blocks    []Action `yaml:"blocks"`
	NoOn      []Count  `yaml:"no_on,omitempty"`
}

// Doubts reports whether an exit code that would open the guard may as well mean that its command
// went wrong. test and grep say no with 1, and systemctl and init scripts with 3.
func (g Guard) Doubts(code int) bool {
	return g.When != nil && !slices.Contains([]int{0, 1, 3}, code) && !slices.Contains(g.NoOn, Count(code))
}

// Covers reports whether the guard has a say in the action.
func (g Guard) Covers(a events.Action) bool { return slices.Contains(g.Blocks, Action(a)) }

func (g *Guard) validate() error {
	if g.NoOn != nil && (g.When == nil || g.When.Command == nil) {
		return At(errors.New("no_on is only for a guard with when and a command"), "no_on")
	}
	if slices.ContainsFunc(g.NoOn, func(code Count) bool { return code == 126 || code == 127 || code > 255 }) {
		return At(errors.New("an exit code is at most 255, and 126 and 127 say that the command could not run"), "no_on")
	}
	return cmp.Or(g.Condition.validate(), required(choice{"blocks", len(g.Blocks) > 0}))
}

// Rule acts, or alerts, once its condition has held for long enough.
type Rule struct {
	Condition `yaml:",inline"`
	Every     Duration `yaml:"every,omitempty"`
	For       Duration `yaml:"for,omitempty"`
	Failures  Count    `yaml:"failures,omitempty"`
	OutOf     Count    `yaml:"out_of,omitempty"`
	Then      Then     `yaml:"then"`
}

func (r *Rule) validate() error {
	if err := cmp.Or(r.Condition.validate(), required(choice{"then", r.Then != ""})); err != nil {
		return err
	}
	r.Every = cmp.Or(r.Every, defaultEvery)
	r.OutOf = cmp.Or(r.OutOf, r.Failures)
	switch metric := r.Probe().Metric; {
	case metric.OfHost() && r.Then != ThenAlert:
		return At(fmt.Errorf("%s measures the whole host, so it may only alert; a service's own metrics may act", metric), "then")
	case r.For != 0 && r.Failures != 0:
		return At(errors.New("give for or failures, not both"), "for")
	case r.OutOf != 0 && (r.Failures == 0 || r.Failures > r.OutOf || r.OutOf > 1000):
		return At(errors.New("out_of needs failures, and is between that and 1000"), "out_of")
	}
	return nil
}
