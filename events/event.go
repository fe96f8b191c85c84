// Package events is the vocabulary of the log: everything that sermo knows or
// does is one of these, written once as a line of JSON.
//
// A change to the host is three events that share a request id: Requested, then
// a Verdict listing every check, then exactly one Outcome.
package events

import (
	"encoding/json"
	"fmt"
	"time"
)

// Type says what an event records.
type Type string

// The path of a request.
const (
	Requested Type = "requested"
	Verdict   Type = "verdict"
	Outcome   Type = "outcome"
)

// What happens around requests.
const (
	Observed   Type = "observed"  // a service changed without a request
	Locked     Type = "locked"    // a named lock was taken
	Renewed    Type = "renewed"   // its owner still runs, so its TTL starts again
	Released   Type = "released"  // a caller gave it up
	Reclaimed  Type = "reclaimed" // it expired, or its owner ended
	Alert      Type = "alert"     // the condition named by Rule began
	Recovered  Type = "recovered" // and ended
	Frozen     Type = "frozen"
	Unfrozen   Type = "unfrozen"
	Configured Type = "configured"
)

// The log's record of itself.
const (
	Checkpoint Type = "checkpoint"
	Opened     Type = "opened"  // the first line of a log
	Rotated    Type = "rotated" // a new key signs from here on
	Pruned     Type = "pruned"  // old lines were removed under the retention setting
	Torn       Type = "torn"    // an unfinished commit was set aside after a crash
)

// Types lists every type of event.
var Types = append([]Type{
	Requested, Verdict, Outcome,
	Observed, Locked, Renewed, Released, Reclaimed, Alert, Recovered, Frozen, Unfrozen, Configured,
	Proposed, Approved, Rejected, Expired, Executing, Executed,
	Decision, UnlockIssued, UnlockRevoked, RunStarted, ModelCall, Flagged, RunEnded,
	Checkpoint, Opened, Rotated, Pruned, Torn,
}, fleetTypes...)

// Event is one line of the log. Type decides which fields are set.
type Event struct {
	Seq     uint64 `json:"seq,omitempty"`
	Type    Type   `json:"type"`
	Request string `json:"request,omitempty"`
	Service string `json:"service,omitempty"`
	Action  Action `json:"action,omitempty"`

	Args Args `json:"args,omitempty"` // of a capability, whose name is the action
	Lineage

	Source  Source        `json:"source,omitempty"`
	Actor   *Actor        `json:"actor,omitempty"`
	Rule    string        `json:"rule,omitempty"`
	Reason  string        `json:"reason,omitempty"`
	Timeout time.Duration `json:"timeout_ns,omitempty"`

	Approved     *bool   `json:"approved,omitempty"`
	Result       Result  `json:"result,omitempty"`
	Message      string  `json:"message,omitempty"`
	Checks       []Check `json:"checks,omitempty"`
	ConfigDigest string  `json:"config_digest,omitempty"`
	PolicyDigest string  `json:"policy_digest,omitempty"`

	State State `json:"state,omitempty"`
	Process
	Orphans []Orphan `json:"orphans,omitempty"`

	*Judgement
	Lock     *Lock      `json:"lock,omitempty"`
	Sandbox  *Sandbox   `json:"sandbox,omitempty"`
	Proposal *Proposal  `json:"proposal,omitempty"`
	Approval *Approval  `json:"approval,omitempty"`
	Unlock   *Unlock    `json:"unlock,omitempty"`
	Model    *Model     `json:"model,omitempty"`
	Fleet    *Remote    `json:"fleet,omitempty"`
	Log      *LogChange `json:"log,omitempty"`
	Note     string     `json:"note,omitempty"`

	Moment
	Host    string `json:"host,omitempty"`
	Version string `json:"version,omitempty"`
}

// Lineage ties an event to the larger thing that it is part of.
type Lineage struct {
	Run  string `json:"run,omitempty"` // of an agent
	Plan string `json:"plan,omitempty"`
	Step int    `json:"step,omitempty"` // of the plan, from 1
	Undo bool   `json:"undo,omitempty"` // it undoes that step
}

// Decode parses one line of the log.
func Decode(line []byte) (*Event, error) {
	e := new(Event)
	if err := json.Unmarshal(line, e); err != nil {
		return nil, fmt.Errorf("cannot decode event: %w", err)
	}
	return e, nil
}

// IsApproved reports whether e is a verdict that lets its request run.
func (e *Event) IsApproved() bool { return e.Approved != nil && *e.Approved }

// Reply starts a later event of the request that e belongs to.
func (e *Event) Reply(t Type) *Event {
	return &Event{Type: t, Request: e.Request, Service: e.Service, Action: e.Action, Source: e.Source, Lineage: e.Lineage}
}

// Actor is a caller as the kernel reported it.
type Actor struct {
	UID   uint32 `json:"uid"`
	User  string `json:"user,omitempty"`
	PID   int    `json:"pid,omitempty"`
	Agent bool   `json:"agent,omitempty"` // it called with less than an operator's rights
}

// Lock is a named lock on a service. Its TTL runs from the moment of the event
// that took or last renewed it.
type Lock struct {
	Name            string        `json:"name"`
	TTL             time.Duration `json:"ttl_ns"`
	Unit            string        `json:"unit,omitempty"` // or init script, by which it follows its service to another name
	OwnerPID        int           `json:"owner_pid,omitempty"`
	OwnerStartTicks uint64        `json:"owner_start_ticks,omitempty"`
}

// Owner returns the process that holds the lock, or the zero Process.
func (l Lock) Owner() Process { return Process{PID: l.OwnerPID, StartTicks: l.OwnerStartTicks} }

// LogChange is the body of the events in which the log describes itself.
type LogChange struct {
	// Opened
	Format   int    `json:"format,omitempty"`
	Origin   string `json:"origin,omitempty"`
	Previous string `json:"previous,omitempty"` // origin of the log that this one replaces

	// Opened, Torn: evidence that was set aside
	Kept   string `json:"kept,omitempty"`
	SHA256 string `json:"sha256,omitempty"`

	// Rotated: the one handover. Pruned: all of them in the removed part.
	Handovers []string `json:"handovers,omitempty"`

	// Pruned: what lines 1 to Through established
	Through  uint64          `json:"through,omitempty"`
	Frontier []string        `json:"frontier,omitempty"`
	Open     []OpenRequest   `json:"open,omitempty"`
	State    json.RawMessage `json:"state,omitempty"`
}

// OpenRequest is a request that has no outcome yet.
type OpenRequest struct {
	Request  string `json:"request"`
	Service  string `json:"service,omitempty"`
	Action   Action `json:"action,omitempty"`
	Approved *bool  `json:"approved,omitempty"` // nil until it has a verdict
}
