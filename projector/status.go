package projector

import (
	"fmt"
	"time"

	"sermo/events"
)

// Status is a service as `sermo status` shows it.
type Status struct {
	Service   string            `json:"service"`
	State     events.State      `json:"state"`
	PID       int               `json:"pid"`
	Uptime    time.Duration     `json:"uptime_ns,omitempty"`
	OldBinary bool              `json:"old_binary,omitempty"` // its program was replaced or removed since it started
	Held      bool              `json:"held,omitempty"`       // stopped on purpose
	Busy      int               `json:"open_requests,omitempty"`
	Locks     []LockStatus      `json:"locks,omitempty"`
	Cooldown  time.Duration     `json:"cooldown_ns,omitempty"` // until a rule may act again
	Orphans   []events.Orphan   `json:"orphans,omitempty"`
	Alerts    map[string]string `json:"alerts,omitempty"`
	Last      Last              `json:"last_outcome,omitzero"`
	Problem   string            `json:"problem,omitempty"` // why its state is unknown, or what the init system is doing
}

// LockStatus is a lock that blocks actions now.
type LockStatus struct {
	Name     string        `json:"name"`
	Left     time.Duration `json:"left_ns,omitempty"`
	OwnerPID int           `json:"owner_pid,omitempty"`
	By       *events.Actor `json:"by,omitempty"`
	Reason   string        `json:"reason,omitempty"`
	Problem  string        `json:"problem,omitempty"` // why its file cannot be read
}

// Describe says who holds the lock, and until when.
func (l LockStatus) Describe() string {
	switch held := "held" + events.ByWhom(l.By, l.Reason); {
	case l.Problem != "":
		return l.Problem
	case l.OwnerPID != 0:
		return fmt.Sprintf("%s until pid %d ends", held, l.OwnerPID)
	default:
		return held + " for another " + events.Span(l.Left)
	}
}
