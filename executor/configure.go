package executor

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"sermo/config"
	"sermo/events"
	"sermo/executor/policy"
	"sermo/projector"
)

// brokenAlert names the alert of a service whose configuration cannot be used.
const brokenAlert = "config"

// Configure records the configuration in force again, as after a start at which
// the disk had no room for that.
func (x *Executor) Configure(cfg *config.Config, by *events.Actor) error {
	return x.Apply(cfg, x.Policy(), by)
}

// Apply records cfg and p and puts them in force. Requests under way finish under
// the configuration that judged them, and no service is touched.
func (x *Executor) Apply(cfg *config.Config, p *policy.Policy, by *events.Actor) error {
	if err := x.checkChange(cfg); err != nil {
		return err
	}
	var recorded string
	var alerted []string
	x.View(func(s *projector.State) {
		recorded = s.ConfigDigest + s.PolicyDigest
		for name, service := range s.Services {
			if _, ok := service.Alerts[brokenAlert]; ok {
				alerted = append(alerted, name)
			}
		}
	})
	if recorded != cfg.Digest+p.Digest {
		e := &events.Event{
			Type: events.Configured, Actor: by, ConfigDigest: cfg.Digest, PolicyDigest: p.Digest,
			Message: fmt.Sprintf("%s from %s", events.Count(len(cfg.Services), "service"), cfg.File),
		}
		if err := x.Record(e); err != nil {
			return err
		}
	}
	old := x.settings.Swap(&settings{cfg, p}).config
	var err error
	for _, name := range slices.Concat(alerted, slices.Sorted(maps.Keys(cfg.Broken))) {
		if cause := cfg.Broken[name]; config.CheckName(name) == nil {
			message := ""
			if cause != nil {
				message = cause.Error()
			}
			err = errors.Join(err, x.SetAlert(name, brokenAlert, cause != nil, message))
		}
	}
	if old != cfg {
		x.lookAtAll()
	}
	return err
}

// checkChange refuses what a running daemon cannot follow.
func (x *Executor) checkChange(cfg *config.Config) error {
	old := x.Config()
	if cfg.Paths != old.Paths || cfg.Audit.Key != old.Audit.Key {
		return &config.Error{File: cfg.File, Err: errors.New("paths and audit.key change only when sermod starts")}
	}
	for name, spec := range cfg.Services {
		if was := old.Services[name]; was != nil && was.Backend() != spec.Backend() && x.History(name).State.Up() {
			return &config.Error{File: cfg.File, Err: fmt.Errorf("%s is running under %s; stop it before it changes to %s", name, was.Backend(), spec.Backend())}
		}
	}
	return nil
}

// Freeze throws the kill switch, or takes it back.
func (x *Executor) Freeze(frozen bool, by *events.Actor, reason string) (*events.Event, error) {
	e := &events.Event{Type: events.Unfrozen, Actor: by, Reason: x.Clean("", reason)}
	if frozen {
		e.Type = events.Frozen
	}
	return e, x.Record(e)
}
