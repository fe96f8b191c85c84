package executor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"sermo/config"
	"sermo/events"
	"sermo/executor/policy"
	"sermo/executor/proc"
	"sermo/projector"
)

// configAlert names the alert of a service whose configuration cannot be used.
const configAlert = "config"

// Configure records the configuration in force, at start-up, and again if the disk
// had no room for that.
func (x *Executor) Configure(cfg *config.Config, by *events.Actor) error {
	return x.Apply(cfg, x.Policy(), by)
}

// Apply records cfg and p and puts them in force. Requests under way finish under
// the configuration that judged them, and no service is touched.
func (x *Executor) Apply(cfg *config.Config, p *policy.Policy, by *events.Actor) error {
	var recorded string
	logged := map[string]projector.Service{}
	x.View(func(s *projector.State) {
		recorded = s.ConfigDigest + s.PolicyDigest
		for name := range s.Services {
			logged[name] = s.Service(name).In(events.BootID())
		}
	})
	old := x.Config()
	if err := checkChange(old, cfg, logged); err != nil {
		return &config.Error{File: cfg.File, Err: err}
	}
	changes := movedLocks(cfg, logged)
	if recorded != cfg.Digest+p.Digest {
		changes = append([]*events.Event{{
			Type: events.Configured, Actor: by, ConfigDigest: cfg.Digest, PolicyDigest: p.Digest,
			Message: fmt.Sprintf("%s from %s", events.Count(len(cfg.Services), "service"), cfg.File),
		}}, changes...)
	}
	if changes != nil {
		if err := x.Record(changes...); err != nil {
			return err
		}
	}
	x.settings.Store(&settings{cfg, p})
	for _, e := range changes {
		if e.Type == events.Released {
			_ = x.locks.Remove(e.Service, e.Lock.Name) // under that name it blocks nothing
		}
	}
	err := x.alertOn(cfg, logged)
	if old != cfg {
		x.lookAtAll()
	}
	return err
}

// checkChange refuses what a running daemon cannot follow.
func checkChange(old, cfg *config.Config, logged map[string]projector.Service) error {
	if cfg.Paths != old.Paths || cfg.Audit.Key != old.Audit.Key {
		return errors.New("paths and audit.key change only when sermod starts")
	}
	for name, was := range old.Services {
		switch now, err := cfg.Service(name); {
		case !logged[name].State.Up():
		case now != nil && was.Backend() != now.Backend():
			return fmt.Errorf("%s is running under %s; stop it before it changes to %s", name, was.Backend(), now.Backend())
		case errors.Is(err, config.ErrNoService) && was.Command != nil:
			return fmt.Errorf("%s is running, and nothing could stop it any more; stop it before you remove or rename it", name)
		}
	}
	return nil
}

// movedLocks returns the events by which locks follow a unit to its new name.
func movedLocks(cfg *config.Config, logged map[string]projector.Service) (moves []*events.Event) {
	for name, history := range logged {
		for _, held := range history.Locks {
			now, _ := cfg.Service(cmp.Or(held.Unit, name))
			if now == nil || now.Name == name {
				continue
			}
			moved := held.Lock
			if moved.OwnerPID == 0 {
				moved.TTL = max(1, held.Left(events.Now()))
			}
			moves = append(moves,
				&events.Event{Type: events.Locked, Service: now.Name, Lock: &moved, Actor: held.By, Reason: held.Reason},
				&events.Event{Type: events.Released, Service: name, Lock: &held.Lock, Message: "the service is now called " + now.Name})
		}
	}
	return moves
}

// alertOn raises an alert for each service that cfg leaves out of reach, and ends
// the alerts that nothing in cfg could end any more.
func (x *Executor) alertOn(cfg *config.Config, logged map[string]projector.Service) (err error) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(logged)), maps.Keys(cfg.Broken))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		spec, problem := cfg.Service(name)
		if config.CheckName(name) != nil {
			continue
		}
		if main := logged[name].Main; errors.Is(problem, config.ErrNoService) {
			problem = nil
			if main.PID != 0 && proc.Alive(main) && proc.Mark(main) != "" {
				problem = fmt.Errorf("it has left the configuration, but pid %d still runs", main.PID)
			}
		}
		if problem != nil {
			err = errors.Join(err, x.SetAlert(name, configAlert, true, problem.Error()))
			continue
		}
		for alert := range logged[name].Alerts {
			if alert == projector.OrphansAlert || alert == string(events.CheckMaxActions) && spec != nil && spec.Policy.MaxActions > 0 {
				continue
			}
			if spec == nil || spec.Rules[alert].Then == "" {
				err = errors.Join(err, x.SetAlert(name, alert, false, "the configuration has changed"))
			}
		}
	}
	return err
}
