package api

import (
	"encoding/json"

	"sermo/config"
	"sermo/events"
	"sermo/projector"
)

// Capability describes a typed operation.
type Capability struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Tier        events.Tier     `json:"tier"`
	Schema      json.RawMessage `json:"schema"` // of its arguments
}

// Capabilities is the answer of GET /v1/capabilities.
type Capabilities struct {
	Capabilities []Capability `json:"capabilities"`
}

// Call is posted to /v1/calls, and runs a capability through the gate.
type Call struct {
	Capability string      `json:"capability"`
	Args       events.Args `json:"args,omitempty"`
	Reason     string      `json:"reason,omitempty"`
	Run        string      `json:"run,omitempty"`
	// ReadOnly refuses any capability that changes something, whatever policy allows.
	ReadOnly bool `json:"read_only,omitempty"`
	// DryRun returns the verdict, with a preview, in place of an outcome.
	DryRun bool `json:"dry_run,omitempty"`
}

// Called is the outcome of a Call, or the verdict of a dry run. A refusal is an
// outcome too, and not an Error.
type Called struct {
	*events.Event
	Output  json.RawMessage `json:"output,omitempty"` // from the host: capped, free of secrets, and not to be trusted
	Preview *events.Preview `json:"preview,omitempty"`
	DryRun  bool            `json:"dry_run,omitempty"`
}

// Propose is posted to /v1/plans, and answered with a projector.Plan. So are
// GET /v1/plans/ID, and posts to /v1/plans/ID/approve (an events.Approval),
// reject (a Reason) and execute, which waits for the end.
type Propose struct {
	Goal  string `json:"goal" yaml:"goal"`
	Steps []Step `json:"steps" yaml:"steps"`
	Run   string `json:"run,omitempty" yaml:"-"`
	// DryRun returns the plan as it would be, with no id, and records nothing.
	DryRun bool `json:"dry_run,omitempty" yaml:"-"`
}

// Step is one step of a plan to be proposed.
type Step struct {
	Capability string      `json:"capability" yaml:"capability"`
	Args       events.Args `json:"args,omitempty" yaml:"args"`
}

// Reason says why, for the log.
type Reason struct {
	Reason string `json:"reason,omitempty"`
}

// Approvers comes from GET /v1/approvers, and is what a client needs in order to sign.
type Approvers struct {
	Origin string   `json:"origin"`
	Keys   []string `json:"keys"` // SHA256 fingerprints
}

// RunEvent is posted to /v1/runs, and records a step of an agent's run.
type RunEvent struct {
	Run     string        `json:"run"`  // a ULID
	Type    events.Type   `json:"type"` // RunStarted, ModelCall, Flagged or RunEnded
	Message string        `json:"message,omitempty"`
	Model   *events.Model `json:"model,omitempty"`
	Plan    string        `json:"plan,omitempty"`
	Result  events.Result `json:"result,omitempty"` // ok or failed
}

// Eval is posted to /v1/eval, and answered with its decision event.
type Eval struct {
	Command string   `json:"command"`
	Cwd     string   `json:"cwd,omitempty"`
	Home    string   `json:"home,omitempty"`
	Hook    string   `json:"hook,omitempty"`
	Packs   []string `json:"packs,omitempty"`
	Unlock  []string `json:"unlock,omitempty"`
	DryRun  bool     `json:"dry_run,omitempty"`
}

// IssueUnlock is posted to /v1/unlocks, and answered with its event.
type IssueUnlock struct {
	Unlock   events.Unlock   `json:"unlock"`
	Approval events.Approval `json:"approval"`
	Reason   string          `json:"reason,omitempty"`
}

// Unlocks is the answer of GET /v1/unlocks.
type Unlocks struct {
	Unlocks []projector.Unlock `json:"unlocks"`
}

// Read takes a goal and steps from a YAML or JSON file, or for "-" from standard input.
func (p *Propose) Read(file string) error {
	if file == "-" {
		file = "/dev/stdin"
	}
	text, err := config.ReadInput(file)
	if err != nil {
		return err
	}
	doc, err := config.Parse(file, text)
	if err != nil {
		return err
	}
	return doc.Decode(p)
}
