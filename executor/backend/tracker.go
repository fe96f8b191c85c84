package backend

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"sermo/events"
	"sermo/executor/proc"
)

// tracker knows a service's main process, from when it was started or identified
// until it ends, whatever it execs and whatever happens to its binary.
//
// The log learns of a new process only with the outcome, so the tracker also
// keeps a record in the runtime folder for a daemon that is killed before then.
type tracker struct {
	record  string
	changed func()
	once    sync.Once

	mu        sync.Mutex
	handle    *proc.Handle // the newest main process, which may have ended
	last      events.Process
	contained bool // it is in the service's cgroup, and so are all its descendants
}

// restore finds the main process again when a daemon first meets the service.
func (t *tracker) restore(logged events.Process, family proc.Family) {
	t.once.Do(func() {
		var boot string
		var recorded events.Process
		text, _ := os.ReadFile(t.record)
		if _, err := fmt.Sscan(string(text), &boot, &recorded.PID, &recorded.StartTicks); err != nil || boot != events.BootID() {
			recorded = logged
		} else if recorded.PID == 0 { // killed between the fork and writing down its pid
			recorded = eldest(family, recorded.StartTicks)
		}
		if t.adopt(recorded, family) != nil {
			t.last = recorded // its session may have left something behind
		}
	})
}

// eldest returns the family's first session leader among those started since.
func eldest(family proc.Family, since uint64) (first events.Process) {
	members, _ := family.Search()
	contained, _ := family.Cgroup.Members()
	for _, m := range slices.Concat(members, contained) {
		if m.Session == m.PID && m.StartTicks >= since && (first.PID == 0 || m.StartTicks < first.StartTicks) {
			first = m.Process
		}
	}
	return first
}

// save cannot fail in a way that matters: without a record, the process is still
// found as a leftover, and is not started twice.
func (t *tracker) save(p events.Process) {
	if f, err := os.OpenFile(t.record, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = fmt.Fprintf(f, "%s %10d %20d\n", events.BootID(), p.PID, p.StartTicks)
		_ = f.Close()
	}
}

// spawn starts the main process.
func (t *tracker) spawn(c proc.Command, out *os.File) (*proc.Handle, error) {
	t.save(events.Process{StartTicks: uint64(events.Now().Uptime / proc.Tick)})
	h, err := c.Spawn(out, t.changed)
	if err == nil {
		t.set(h, c.Family.Cgroup != "")
	}
	return h, err
}

// adopt takes a running process as the main one. The caller has identified it.
func (t *tracker) adopt(p events.Process, family proc.Family) error {
	if h := t.running(); h != nil && h.Process == p {
		return nil
	}
	h, err := proc.Open(p, t.changed)
	if err == nil {
		t.set(h, family.Cgroup.Contains(proc.CgroupOf(p.PID)))
	}
	return err
}

func (t *tracker) set(h *proc.Handle, contained bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.handle != nil {
		t.handle.Close()
	}
	t.handle, t.last, t.contained = h, h.Process, contained
	t.save(h.Process)
}

func (t *tracker) newest() *proc.Handle {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.handle
}

// running returns the main process, or nil if there is none.
func (t *tracker) running() *proc.Handle {
	if h := t.newest(); h != nil && !h.Exited() {
		return h
	}
	return nil
}

// ending says how the last main process ended, if it has.
func (t *tracker) ending() string {
	h := t.newest()
	if h == nil || !h.Exited() {
		return ""
	}
	return fmt.Sprint("pid ", h.PID, " ", h.Ending())
}

// members lists the family, by its cgroup alone if that is known to hold it all.
func (t *tracker) members(family proc.Family) ([]proc.Info, error) {
	t.mu.Lock()
	last, contained := t.last, t.contained
	t.mu.Unlock()
	members, err := family.Cgroup.Members()
	if contained || family.Cgroup != "" && last.PID == 0 {
		return members, err
	}
	found, searchErr := family.Search(last)
	for _, info := range found {
		if !slices.ContainsFunc(members, func(m proc.Info) bool { return m.PID == info.PID }) {
			members = append(members, info)
		}
	}
	return members, errors.Join(err, searchErr)
}

// forget drops a dead main process that left nothing behind, before its pid can
// come to name somebody else's session.
func (t *tracker) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = events.Process{}
}

func (t *tracker) inCgroup() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.contained
}
