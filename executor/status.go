package executor

import (
	"maps"
	"slices"

	"sermo/events"
	"sermo/executor/proc"
	"sermo/projector"
)

// Status looks at the named services as they are now, or with no names at all
// that are configured or have been acted on. It waits for no worker.
func (x *Executor) Status(names ...string) ([]projector.Status, error) {
	cfg := x.Config()
	if len(names) == 0 {
		names = cfg.Names()
		var logged []string
		x.View(func(s *projector.State) { logged = slices.Collect(maps.Keys(s.Services)) })
		for _, name := range logged {
			if _, known := slices.BinarySearch(names, name); !known {
				if spec, _ := cfg.Service(name); spec != nil {
					names = append(names, name)
					slices.Sort(names)
				}
			}
		}
	}
	files, now := x.locks.List(), events.Now()
	all := make([]projector.Status, 0, len(names))
	for _, name := range names {
		name, err := x.Resolve(name)
		if err != nil {
			return nil, err
		}
		history := x.History(name)
		s := projector.Status{
			Service: name, State: events.Unknown, Busy: history.Busy, Locks: x.activeLocks(files, name),
			Orphans: history.Orphans, Alerts: history.Alerts, Last: history.Last,
		}
		spec, err := cfg.Service(name)
		if err == nil {
			s.Cooldown = max(history.Cooldown(spec.Policy, now), history.Budget(spec.Policy, now))
			status, unseen := x.observe(x.backend(spec))
			s.State, s.PID, s.Problem, err = status.State, status.Main.PID, status.Pending, unseen
			if s.Held = history.Hold.By != "" && !s.State.Up(); s.PID != 0 {
				s.Uptime = proc.Age(status.Main, now)
				_, s.OldBinary = proc.Exe(s.PID)
			}
			if err == nil && (status.State != history.State || status.Main != history.Main) {
				x.Look(name)
			}
		}
		if err != nil {
			s.Problem = x.Clean(name, err.Error())
		}
		all = append(all, s)
	}
	return all, nil
}
