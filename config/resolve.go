package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// resolve reads a service, and layers it over its profile and the defaults.
func (c *Config) resolve(name string, def definition) (*Service, error) {
	s := c.blank(name)
	if err := def.doc.decode(def.node, reflect.ValueOf(s).Elem(), def.key); err != nil {
		return nil, err
	}
	return s, def.fail(c.complete(s))
}

// blank returns a service with the defaults that no profile has a say in.
func (c *Config) blank(name string) *Service {
	s := &Service{Name: name, Defaults: c.Defaults}
	s.Timeout = 0
	return s
}

// complete finds the service's unit and profile, fills in the rest, and checks the whole.
func (c *Config) complete(s *Service) error {
	var p *profile
	if s.Uses != "" {
		if p = profileOf(strings.ToLower(s.Uses)); p == nil {
			return At(OneOf("profile", s.Uses, profileNames()), "uses")
		}
	}
	var unit string
	if j, key, ok := s.namedJob(); ok {
		actual, err := j.resolve()
		switch absent := errors.Is(err, errNotInstalled); {
		case err == nil, absent && key != "": // the back end will say that it is absent, for as long as it is
			unit, p = s.bind(actual), cmp.Or(p, profileOf(actual.name))
		case key != "":
			return At(err, key)
		case !absent && profileOf(s.Name) != nil:
			return err
		}
	}
	if known := profileOf(unit); known != nil && known.Database && known != p {
		return At(fmt.Errorf("%s is %s, a database", unit, known.name), "uses")
	}
	if p != nil {
		if err := p.apply(s, unit); err != nil {
			return err
		}
	}
	s.Timeout = cmp.Or(s.Timeout, c.Defaults.Timeout)
	s.Stop.Signal, s.Stop.Grace = cmp.Or(s.Stop.Signal, builtinStop.Signal), cmp.Or(s.Stop.Grace, builtinStop.Grace)
	return s.check()
}

// namedJob returns the unit or init script that the service names, and the key
// that does so, which is none if it is the service's own name.
func (s *Service) namedJob() (j job, key string, ok bool) {
	switch {
	case s.Unit != "":
		return job{systemd, s.Unit}, "unit", true
	case s.OpenRC != "":
		return job{openRC, s.OpenRC}, "openrc", true
	case s.Command != nil || s.Script != nil:
		return j, "", false
	}
	if j.system, _ = hostInit(); s.Uses != "" {
		return job{j.system, strings.ToLower(s.Uses)}, "uses", true
	}
	return job{j.system, s.Name}, "", true
}

// bind makes j the service's back end, and returns the name that its profile goes by.
func (s *Service) bind(j job) string {
	if j.system == systemd {
		s.Unit = j.file()
		return j.name
	}
	if s.OpenRC = j.name; j.name == "postgresql" { // Debian's one script runs every cluster
		if units := startedClusters(); len(units) == 1 {
			return units[0]
		}
	}
	return j.name
}

// claim is the error of a broken service, with the job that it is about, so that
// its guards and locks cannot be got round by another spelling.
type claim struct {
	error
	job job
}

func (c claim) Unwrap() error { return c.error }

// claiming adds to a service's error whatever job can still be made out.
func claiming(name string, def definition, err error) error {
	s := &Service{Name: name}
	for key, value := range pairs(def.node) {
		switch key.Value {
		case "unit":
			s.Unit = value.Value
		case "openrc":
			s.OpenRC = value.Value
		case "uses":
			s.Uses = value.Value
		case "command", "script":
			return err
		}
	}
	j, _, _ := s.namedJob()
	j, _ = j.resolve()
	return claim{err, j}
}

func (s *Service) job() job {
	if s.OpenRC != "" {
		return job{openRC, s.OpenRC}
	}
	return job{systemd, strings.TrimSuffix(s.Unit, ".service")}
}

// owner returns the name of the configured service that is about j, or "".
func (c *Config) owner(j job) string {
	for name, err := range c.Broken {
		if broken, ok := err.(claim); ok && broken.job == j { //nolint:errorlint // it is never wrapped
			return name
		}
	}
	for name, s := range c.Services {
		if s.job() == j {
			return name
		}
	}
	return ""
}

// claimJobs refuses two services on one unit or init script.
func (c *Config) claimJobs(definitions map[string]definition) {
	owners := map[job]string{}
	for name, err := range c.Broken {
		c.Broken[name] = claiming(name, definitions[name], err)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Services)) {
		j := c.Services[name].job()
		first, taken := owners[j]
		if !taken || j.name == "" {
			owners[j] = name
			continue
		}
		err := fmt.Errorf("%s and %s are both %s; keep one, so that it has one lock and one set of guards", first, name, j.file())
		for _, rival := range []string{first, name} {
			c.Broken[rival] = claim{definitions[rival].fail(err), j}
			delete(c.Services, rival)
		}
	}
}

// ErrNoService wraps the error for a name that is no service.
var ErrNoService = errors.New("cannot find the service")

// Service finds a service by any of its spellings; its Name is the one that it
// goes by. An installed unit or init script needs no configuration. The error for
// a broken service is an *Error.
func (c *Config) Service(name string) (*Service, error) {
	if service := c.Services[name]; service != nil {
		return service, nil
	}
	if err := c.Broken[name]; err != nil {
		return nil, err
	}
	cached, _ := findings.Load(name)
	if last, ok := cached.(finding); ok && last.digest == c.Digest && time.Since(last.at) < time.Second {
		return last.service, nil
	}
	service, err := c.lookUp(name)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoService, err)
	}
	findings.Store(name, finding{service, c.Digest, time.Now()})
	return service, nil
}

// findings serve the several look-ups of one request. They last no longer, since
// packages and clusters come and go under a running daemon.
var findings sync.Map

type finding struct {
	service *Service
	digest  string
	at      time.Time
}

func (c *Config) lookUp(name string) (*Service, error) {
	if service := c.Services[name]; service != nil {
		return service, nil
	}
	system, running := hostInit()
	j, err := job{system, name}.resolve()
	if err == nil || errors.Is(err, errNotInstalled) {
		if owner := c.owner(j); c.Broken[owner] != nil {
			return nil, fmt.Errorf("%s is the service %s, whose configuration is broken: %s", name, owner, c.Broken[owner].Error())
		} else if owner != "" {
			return c.Services[owner], nil
		}
	}
	switch known := profileOf(name) != nil; {
	case CheckName(name) != nil:
		return nil, OneOf("service", name, c.Names())
	case !running && known:
		return nil, fmt.Errorf("neither systemd nor OpenRC runs this host, so %s needs a command or a script in %s", name, c.File)
	case !running:
		return nil, OneOf("service", name, c.Names())
	case errors.Is(err, errNotInstalled) && known:
		return nil, fmt.Errorf("%s is not installed", name)
	case errors.Is(err, errNotInstalled):
		return nil, OneOf("service", name, slices.Concat(c.Names(), system.installed("*"), profileNames()))
	case err != nil:
		return nil, err
	case system == systemd && strings.Contains(j.name, "@") && j.name != "postfix@-" && !j.inUse():
		return nil, unknownInstance(j)
	}
	s := c.blank(j.name)
	if c.Services[s.Name] != nil || c.Broken[s.Name] != nil { // that name is taken by something else
		s.Name += ".service"
	}
	s.bind(j)
	return s, cmp.Or(CheckName(s.Name), c.complete(s))
}

func unknownInstance(j job) error {
	if !strings.HasPrefix(j.name, "postgresql@") {
		return fmt.Errorf("%s is neither running nor enabled; if the name is right, declare it as a service with unit: %s", j.name, j.name)
	}
	var units []string
	for _, c := range clusters() {
		units = append(units, "postgresql@"+c.name)
	}
	return OneOf("service", j.name, units)
}

// Profile returns a catalog profile as it would apply if its server were
// installed, or nil if there is none of that name.
func (c *Config) Profile(name string) *Service {
	s := c.blank(name)
	if s.Uses = name; c.complete(s) != nil {
		return nil
	}
	return s
}
