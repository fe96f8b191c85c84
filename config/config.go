// Package config reads sermo's configuration, strictly: an unknown key or value
// is an error that gives the file, the line and the nearest right name.
//
// Load returns every service resolved, with defaults and its catalog profile
// applied. A Config is never changed after that, so it can be shared freely.
package config

import (
	"errors"
	"maps"
	"slices"
)

// Config is the whole configuration of a daemon.
type Config struct {
	Site     `yaml:",inline"`
	Defaults Defaults            `yaml:"defaults,omitempty"`
	Audit    Audit               `yaml:"audit,omitempty"`
	Access   Access              `yaml:"access,omitempty"`
	Sandbox  Sandbox             `yaml:"sandbox,omitempty"`
	Shell    Shell               `yaml:"shell,omitempty"`
	Services map[string]*Service `yaml:"services,omitempty"`
	Delivery `yaml:",inline"`
	Nats     `yaml:",inline"`

	Broken map[string]error `yaml:"-" json:"-"` // services that could not be read, and why
	Digest string           `yaml:"-" json:"-"` // of the resolved configuration
}

// Defaults apply to every service that does not say otherwise.
type Defaults struct {
	Timeout    Duration `yaml:"timeout,omitempty"`
	StartGrace Duration `yaml:"start_grace,omitempty"`
	Policy     Policy   `yaml:"policy,omitempty"`
	Log        Log      `yaml:"log,omitempty"`
}

// Audit configures the signed log.
type Audit struct {
	Key    Path     `yaml:"key,omitempty"`
	Retain Duration `yaml:"retain,omitempty"` // zero keeps everything
}

// Access says who may talk to the daemon, besides root and its own user.
type Access struct {
	Operators []Principal `yaml:"operators,omitempty"`
	Agents    []Principal `yaml:"agents,omitempty"`
	Approvers Path        `yaml:"approvers,omitempty"`
}

// Sandbox says what to do on a kernel that cannot confine capabilities.
type Sandbox struct {
	AllowUnconfined bool `yaml:"allow_unconfined,omitempty"`
}

// Shell configures the shell guard.
type Shell struct {
	Packs []string `yaml:"packs,omitempty"` // opt-in packs that apply to every caller
}

// Names returns the names of all services, broken ones too, in order.
func (c *Config) Names() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(c.Services)), maps.Keys(c.Broken))
	slices.Sort(names)
	return names
}

// Err reports every broken service. A daemon starts in spite of them, but
// `config check` and a reload do not accept them.
func (c *Config) Err() error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(c.Broken)) {
		errs = append(errs, c.Broken[name])
	}
	return errors.Join(errs...)
}
