package config

import (
	"cmp"
	"errors"
	"time"
)

// Fleet is this daemon's parts in a fleet. It may have any of the three.
type Fleet struct {
	Join      Path `yaml:"join,omitempty"`      // the file that `fleet enrol` made for this host
	Operators Path `yaml:"operators,omitempty"` // OpenSSH public keys whose orders it takes

	Hub Path `yaml:"hub,omitempty"` // the configuration of a hub node to run

	Witness Path     `yaml:"witness,omitempty"` // the fleet's folder
	Silence Duration `yaml:"silence,omitempty"` // how long a host may go unheard
}

func (f *Fleet) validate() error {
	f.Silence = cmp.Or(f.Silence, Duration(2*time.Minute))
	switch {
	case f.Operators != "" && f.Join == "":
		return At(errors.New("only a host that joins a fleet takes orders; add join"), "operators")
	case f.Silence.D() < time.Second:
		return At(errors.New("must be at least 1s"), "silence")
	}
	return nil
}
