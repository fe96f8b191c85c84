package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sermo/config/catalog"
)

// profile is what the catalog knows of one kind of server.
type profile struct {
	name    string
	Units   []string `yaml:"units"` // patterns of its units' and init scripts' names
	Aliases []string `yaml:"aliases"`

	Database bool     `yaml:"database"`
	Listens  bool     `yaml:"listens"`
	Spares   bool     `yaml:"spares"`
	Signal   Signal   `yaml:"signal"`
	Grace    Duration `yaml:"grace"`
	Timeout  Duration `yaml:"timeout"`
	Workers  []string `yaml:"workers"` // users whose copies of the program may be ended as leftovers

	// These say how a command that runs the server becomes one that checks it.
	Programs []string `yaml:"programs"` // patterns of the names that it may run, if not those of the installs
	Omit     []string `yaml:"omit"`     // words that the check does not take; "-k VALUE" is an option and its value
	Files    []string `yaml:"files"`    // words after which a configuration is named
	Running  running  `yaml:"running"`

	// Foreground applies to a service that has a command of its own.
	Foreground struct {
		Check  []string `yaml:"check"` // these options make the command only check its configuration
		Reload Signal   `yaml:"reload"`
	} `yaml:"foreground"`

	Installs []install `yaml:"installs"` // the first that is found applies
}

// install is one way in which distributions lay a server out. In its paths and
// commands, $INSTANCE is what follows the @ of the unit's name, $VERSION the
// number in that name, $CLUSTER what follows the version, and $CHECK the
// foreground's options. In config, $PROGRAM and $ARGS are the two parts of the
// command that runs the server: the service's own, its unit's or script's, or else Command.
type install struct {
	Program  string           `yaml:"program"`
	Where    Path             `yaml:"where"`    // this has to exist too
	Instance bool             `yaml:"instance"` // it is for the instances of a template
	Users    []string         `yaml:"users"`    // the first that exists runs it and its probes; else root
	Pidfile  string           `yaml:"pidfile"`
	Makes    []Path           `yaml:"makes"`   // the folders that its init script makes for root
	Command  Argv             `yaml:"command"` // what a package's wrapper runs, if not just the program
	Options  string           `yaml:"options"` // a cluster's pg_ctl.conf
	Config   *Check           `yaml:"config"`
	Ready    *Check           `yaml:"ready"`
	Guards   map[string]Guard `yaml:"guards"`
}

// follows reports whether the check is made from the command that runs the server.
func (in *install) follows() bool {
	return in.Config != nil && slices.Contains(in.Config.Command, "$ARGS")
}

// profiles parses the catalog, which a test has shown to be sound.
var profiles = sync.OnceValue(func() (all []*profile) {
	entries, _ := catalog.Files.ReadDir(".")
	for _, entry := range entries {
		p := &profile{name: strings.TrimSuffix(entry.Name(), ".yml")}
		text, _ := catalog.Files.ReadFile(entry.Name())
		doc, err := Parse(entry.Name(), text)
		if err == nil {
			err = doc.Decode(p)
		}
		if err != nil {
			panic(err)
		}
		all = append(all, p)
	}
	return all
})

// profileOf finds a profile by its own name or by that of a unit or init script.
func profileOf(name string) *profile {
	name = strings.TrimSuffix(name, ".service")
	for _, p := range profiles() {
		if name == p.name || slices.Contains(p.Aliases, name) || MatchesAny(p.Units, name) {
			return p
		}
	}
	return nil
}

// IsDatabase reports whether the catalog knows a unit for a database's.
func IsDatabase(unit string) bool {
	p := profileOf(unit)
	return p != nil && p.Database
}

func profileNames() (names []string) {
	for _, p := range profiles() {
		names = append(names, p.name)
	}
	return names
}

// MatchesAny reports whether name matches one of the shell patterns.
func MatchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, name)
		return matches
	})
}

// apply fills in whatever the service leaves unsaid. unit is the name of its unit
// or init script, if it has one.
func (p *profile) apply(s *Service, unit string) error {
	s.Uses, s.Spares = p.name, p.Spares
	s.Stop.Signal, s.Stop.Grace, s.Timeout = cmp.Or(s.Stop.Signal, p.Signal), cmp.Or(s.Stop.Grace, p.Grace), cmp.Or(s.Timeout, p.Timeout)
	if p.Listens {
		s.Listens = cmp.Or(s.Listens, new(true))
	}
	if p.Database {
		if s.Database = cmp.Or(s.Database, new(true)); !*s.Database {
			return At(fmt.Errorf("%s is a database, and no setting changes that", p.name), "database")
		}
	}
	if s.Command != nil {
		return p.applyToCommand(s)
	}
	if in, fill := p.install(unit); in != nil {
		p.applyInstall(s, in, fill)
	}
	return nil
}

// install picks the layout that this host has, or else the first, whose check
// will then fail and say what is missing.
func (p *profile) install(unit string) (found *install, fill *strings.Replacer) {
	_, instance, templated := strings.Cut(unit, "@")
	_, cluster, _ := strings.Cut(instance, "-")
	version := strings.TrimLeft(unit, "abcdefghijklmnopqrstuvwxyz@-")
	version, _, _ = strings.Cut(version, "-")
	variables := []string{"$INSTANCE", instance, "$CLUSTER", cluster, "$VERSION", version}
	special := slices.ContainsFunc(p.Installs, func(in install) bool { return in.Instance })
	for _, in := range p.Installs {
		if in.Instance != templated && (special || !in.follows()) {
			continue
		}
		in.Program = strings.NewReplacer(variables...).Replace(in.Program)
		programs, _ := filepath.Glob(in.Program)
		if programs != nil && (in.Where == "" || exists(string(in.Where))) {
			in.Program, found = programs[len(programs)-1], &in
			break
		}
		found = cmp.Or(found, &in)
	}
	if found == nil {
		return nil, nil
	}
	return found, strings.NewReplacer(append(variables, "$PROGRAM", found.Program)...)
}

func (p *profile) applyInstall(s *Service, in *install, fill *strings.Replacer) {
	var runner User // root, unless the service says otherwise
	if in.Users != nil {
		runner = append(existing(in.Users), User(in.Users[0]))[0]
	}
	s.Identity = cmp.Or(s.Identity, &Identity{Exe: Exe(in.Program), User: cmp.Or(s.User, runner, "root")})
	if s.Unit == "" {
		s.Pidfile = cmp.Or(s.Pidfile, Path(fill.Replace(in.Pidfile)))
	}
	for _, dir := range in.Makes {
		s.folders = append(s.folders, Folder{Path: dir})
	}
	p.allowWorkers(s, s.Identity.Exe, s.Identity.User)

	filled := func(probe Probe) Probe {
		if probe.Command != nil {
			probe.Command, probe.User = p.fill(probe.Command, fill), cmp.Or(s.User, runner)
		}
		return probe
	}
	if _, given := s.Preflight["config"]; !given && in.Config != nil {
		r := &recipe{p, *in.Config}
		r.User = cmp.Or(s.User, runner)
		usual := Argv{in.Program}
		if in.Command != nil {
			usual = p.fill(in.Command, fill)
		}
		check := r.checkOf(usual)
		if !in.follows() {
			check.Probe, s.options = filled(in.Config.Probe), Path(fill.Replace(in.Options))
		} else if s.Unit+s.OpenRC != "" || s.Script != nil {
			s.recipe, s.checker = r, p
		}
		s.Preflight = withDefault(s.Preflight, "config", check)
	}
	if in.Ready != nil {
		s.Postflight = withDefault(s.Postflight, "ready", Check{filled(in.Ready.Probe), in.Ready.Optional})
	}
	for name, guard := range in.Guards {
		guard.When = new(filled(*guard.When))
		s.Guards = withDefault(s.Guards, name, guard)
	}
}

// fill replaces the variables in one of an install's commands.
func (p *profile) fill(command Argv, variables *strings.Replacer) (argv Argv) {
	for _, arg := range command {
		if arg == "$CHECK" {
			argv = append(argv, p.Foreground.Check...)
		} else {
			argv = append(argv, variables.Replace(arg))
		}
	}
	return argv
}

// applyToCommand checks the configuration that the service's own command names,
// which need not be the distribution's.
func (p *profile) applyToCommand(s *Service) error {
	if s.Reload == nil && p.Foreground.Reload != 0 {
		s.Reload = &Reload{Signal: p.Foreground.Reload}
	}
	i := p.installOf(s.Command[0])
	if filepath.IsAbs(s.Command[0]) && i >= 0 {
		p.allowWorkers(s, Exe(s.Command[0]), cmp.Or(s.User, "root"))
	} else if i >= 0 && exists(p.Installs[i].Program) {
		p.allowWorkers(s, Exe(p.Installs[i].Program), cmp.Or(s.User, "root"))
	}
	in, _ := p.install("")
	if _, given := s.Preflight["config"]; given || in.Config == nil {
		return nil
	}
	check := *in.Config
	switch {
	case check.Optional && !in.follows():
	case !p.runsServer(s.Command[0]) && check.Optional:
		return nil
	case !p.runsServer(s.Command[0]): // a wrapper might take the options for a reason to start
		return At(errors.New("this is not "+p.name+"'s own program, so the profile cannot tell how to check it; add preflight.config"), "command")
	case p.Foreground.Check != nil:
		check = Check{Command: slices.Concat(s.Command, p.Foreground.Check), Timeout: defaultProbeTimeout}
	default:
		check = recipe{p, check}.checkOf(s.Command)
	}
	s.checker = p
	s.Preflight = withDefault(s.Preflight, "config", check)
	return nil
}

// installOf returns the index of the first install whose program has the same name, or -1.
func (p *profile) installOf(program string) int {
	return slices.IndexFunc(p.Installs, func(in install) bool {
		return MatchesAny([]string{strings.ReplaceAll(filepath.Base(in.Program), "$VERSION", "*")}, filepath.Base(program))
	})
}

// runsServer reports whether the profile knows how to make program check instead of serve.
func (p *profile) runsServer(program string) bool {
	if p.Programs != nil {
		return MatchesAny(p.Programs, filepath.Base(program))
	}
	return p.installOf(program) >= 0
}

// allowWorkers lets sermo end the workers that outlive a killed master and keep its port.
func (p *profile) allowWorkers(s *Service, exe Exe, master User) {
	if p.Workers != nil && s.Stop.KillOnlyIf == nil {
		s.Stop.KillOnlyIf = &KillOnlyIf{ExeAny: []Exe{exe}, Users: append(existing(p.Workers), master)}
	}
}

func existing(names []string) (users []User) {
	for _, name := range names {
		if _, err := User(name).Lookup(); err == nil {
			users = append(users, User(name))
		}
	}
	return users
}

func withDefault[V any](m map[string]V, key string, value V) map[string]V {
	merged := map[string]V{key: value}
	maps.Copy(merged, m)
	return merged
}
