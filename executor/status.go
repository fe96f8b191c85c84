package executor

import (
	"slices"

	"sermo/events"
	"sermo/executor/lock"
	"sermo/executor/parallel"
	"sermo/executor/proc"
	"sermo/projector"
)

// Status asks the back end how one service is now. It waits for no worker.
func (x *Executor) Status(name string) (projector.Status, error) {
	name, err := x.Resolve(name)
	if err != nil {
		return projector.Status{}, err
	}
	return x.status(name, x.locks.List(), events.Now(), true), nil
}

// StatusOfAll is Status for each service that is configured or has been acted on.
func (x *Executor) StatusOfAll() []projector.Status {
	names, files, now := x.Services(), x.locks.List(), events.Now()
	all := make([]projector.Status, len(names))
	parallel.Each(len(names), 8, func(i int) { all[i] = x.status(names[i], files, now, false) })
	return all
}

// Services names those of the configuration, and those in the log that need none.
func (x *Executor) Services() []string {
	cfg := x.Config()
	var unlisted []string
	x.View(func(s *projector.State) {
		for name := range s.Services {
			if cfg.Services[name] == nil && cfg.Broken[name] == nil {
				unlisted = append(unlisted, name)
			}
		}
	})
	names := cfg.Names()
	for _, name := range unlisted {
		if spec, _ := cfg.Service(name); spec != nil && spec.Name == name {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (x *Executor) status(name string, files lock.Listing, now events.Moment, ask bool) projector.Status {
	history := x.History(name)
	s := projector.Status{
		Service: name, State: events.Unknown, Busy: history.Busy, Locks: x.activeLocks(files, name),
		Orphans: history.Orphans, Alerts: history.Alerts, Last: history.Last,
	}
	spec, err := x.Config().Service(name)
	if err != nil {
		s.Problem = x.Clean(name, err.Error())
		return s
	}
	// Between actions, the log is told at once of all that befalls a process that
	// sermo runs, as long as the disk has room for the log.
	main := history.Main
	if s.State = history.State; ask || spec.Command == nil || history.Busy > 0 || x.journal.Low() {
		status, err := x.observe(x.backend(spec))
		s.State, main, s.Problem = status.State, status.Main, status.Pending
		if err != nil {
			s.Problem = x.Clean(name, err.Error())
		} else if s.State != history.State || main != history.Main {
			x.Look(name)
		}
	}
	s.Held = history.Hold.By != ""
	s.Cooldown = max(history.Cooldown(spec.Policy, now), history.Budget(spec.Policy, now))
	if s.PID = main.PID; s.PID != 0 {
		s.Uptime = proc.Age(main, now)
		s.OldBinary = x.host.OldBinary(name, main)
	}
	return s
}
