// Package api is the daemon's interface on its unix socket, HTTP and JSON, and a
// client for it. docs/api.md lists the endpoints.
//
// No message says who the caller is: the daemon asks the kernel.
package api

import (
	"sermo/config"
	"sermo/events"
	"sermo/projector"
)

// Request asks for an action.
type Request struct {
	ID      string          `json:"id,omitempty"`
	Service string          `json:"service"`
	Action  events.Action   `json:"action"`
	Reason  string          `json:"reason,omitempty"`
	Timeout config.Duration `json:"timeout,omitzero"`
	DryRun  bool            `json:"dry_run,omitempty"`
	// Progress asks for a line of Progress whenever a slow request starts to wait
	// for something else, before the line with the outcome.
	Progress bool `json:"progress,omitempty"`
}

// Progress says what a request is waiting for.
type Progress struct {
	Waiting string `json:"waiting"`
}

// Status is the host as `sermo status` shows it.
type Status struct {
	Services []projector.Status `json:"services"`
	Frozen   *projector.Freeze  `json:"frozen,omitempty"`
	Alerts   map[string]string  `json:"alerts,omitempty"`
	Sinks    []Sink             `json:"sinks,omitempty"`
	Daemon   Daemon             `json:"daemon"`
}

// Sink is how far behind the log one sink is.
type Sink struct {
	Name    string `json:"name"`
	Lag     uint64 `json:"lag"` // in events
	Problem string `json:"problem,omitempty"`
}

// Daemon describes the daemon that answered.
type Daemon struct {
	PID          int    `json:"pid"`
	Version      string `json:"version"`
	OnDemand     bool   `json:"on_demand"` // it serves requests but monitors nothing
	Origin       string `json:"origin"`
	Seq          uint64 `json:"seq"`
	ConfigDigest string `json:"config_digest"`
	Goroutines   int    `json:"goroutines"`
}

// Lock asks for a named lock, or for its release.
type Lock struct {
	Service string          `json:"service"`
	Name    string          `json:"name,omitempty"`
	TTL     config.Duration `json:"ttl,omitzero"`
	Reason  string          `json:"reason,omitempty"`
	Owned   bool            `json:"owned,omitempty"` // it lasts as long as the calling process
}

// Configured is the answer to a reload.
type Configured struct {
	Digest   string `json:"config_digest"`
	Services int    `json:"services"`
	Changed  bool   `json:"changed"`
}

// Checkpoint is the newest signed note.
type Checkpoint struct {
	Origin string `json:"origin"`
	Size   uint64 `json:"size"`
	Note   string `json:"note"`
}

// RoleHeader gives up all rights beyond an agent's for one call. Its value is "agent".
const RoleHeader = "Sermo-Role"
