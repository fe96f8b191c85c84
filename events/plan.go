package events

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"
)

// The life of a plan.
const (
	Proposed  Type = "proposed"
	Approved  Type = "approved"
	Rejected  Type = "rejected" // by a person, or at once by policy
	Expired   Type = "expired"
	Executing Type = "executing"
	Executed  Type = "executed" // with its result, whatever that is
)

// Proposal is a plan as it is shown, signed and run.
type Proposal struct {
	Goal  string `json:"goal"`
	Steps []Step `json:"steps"`
}

// Step is one call of a capability in a plan.
type Step struct {
	Capability string  `json:"capability"`
	Args       Args    `json:"args,omitempty"`
	Tier       Tier    `json:"tier,omitempty"`
	Preview    Preview `json:"preview,omitzero"`
	Allowed    bool    `json:"allowed,omitempty"` // policy asks for no approval of it
}

// NeedsApproval reports whether any step does.
func (p Proposal) NeedsApproval() bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return !s.Allowed })
}

// Hash covers all that an approver is shown. Each value goes in as a netstring,
// so that it depends on no encoder.
func (p Proposal) Hash() string {
	sum := sha256.New()
	add := func(values ...string) {
		for _, value := range values {
			fmt.Fprintf(sum, "%d:%s,", len(value), value)
		}
	}
	add(p.Goal)
	for _, step := range p.Steps {
		add(step.Capability, fmt.Sprint(len(step.Args)))
		for _, name := range slices.Sorted(maps.Keys(step.Args)) {
			add(name, step.Args[name])
		}
		add(step.Preview.Summary, step.Preview.Manifest, step.Preview.Undo, fmt.Sprint(len(step.Preview.Items)))
		add(step.Preview.Items...)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// Approval is an approver's SSH signature over a statement.
type Approval struct {
	Origin    string    `json:"origin"` // of the one log, and so host, that it is for
	Expires   time.Time `json:"expires"`
	Signature string    `json:"signature"`          // as ssh-keygen -Y sign writes it
	Key       string    `json:"key,omitempty"`      // SHA256 fingerprint
	Approver  string    `json:"approver,omitempty"` // the key's comment in access.approvers
}

// OfPlan returns the statement that approves a plan.
func (a Approval) OfPlan(id string, p Proposal) []byte {
	return a.statement("plan", id, p.Hash())
}

func (a Approval) statement(kind, id, details string) []byte {
	return fmt.Appendf(nil, "sermo approves %s %s\n%s\non %s\nuntil %s\n", kind, id, details, a.Origin, a.Expires.UTC().Format(time.RFC3339Nano))
}

// Lasts returns how much longer an approval that was given at the moment from
// holds. Setting the clock back does not stretch it.
func (a Approval) Lasts(from, now Moment) time.Duration {
	return min(a.Expires.Sub(now.Time), a.Expires.Sub(from.Time)-now.Since(from))
}

// Capability returns the name of the capability that a request calls. An action
// on a service is the capability service_ACTION.
func (e *Event) Capability() (name string, args Args) {
	if e.Service == "" {
		return string(e.Action), e.Args
	}
	return "service_" + string(e.Action), Args{"service": e.Service}
}
