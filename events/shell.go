package events

import (
	"crypto/sha256"
	"fmt"
)

// The shell guard's record.
const (
	Decision      Type = "decision"
	UnlockIssued  Type = "unlock_issued"
	UnlockRevoked Type = "unlock_revoked"
)

// DecisionSchema is the version of docs/decision.schema.json that Judgement follows.
const DecisionSchema = 1

// Judgement is the body of a Decision: what the guard made of a shell command.
type Judgement struct {
	SchemaVersion  int         `json:"schema_version"`
	Decision       string      `json:"decision"` // allow, ask or deny
	DecisionID     string      `json:"decision_id"`
	Command        string      `json:"command"`
	Cwd            string      `json:"cwd,omitempty"`
	Hook           string      `json:"hook,omitempty"` // the coding agent that asked
	Reasons        []Objection `json:"reasons"`
	Suggestions    []string    `json:"suggestions"`
	Lifted         []Objection `json:"lifted,omitempty"`
	RulebookDigest string      `json:"rulebook_digest"`
	DryRun         bool        `json:"dry_run"`
}

// Objection is a rule that a command breaks.
type Objection struct {
	RuleID   string `json:"rule_id"`
	Family   string `json:"family"`
	Message  string `json:"message"`
	UnlockID string `json:"unlock_id,omitempty"` // of the key that lifted it
}

// Unlock describes a key that lifts one shell rule. The key itself is known only
// to its holder.
type Unlock struct {
	ID      string `json:"id"` // Digest of the key
	Rule    string `json:"rule,omitempty"`
	Command string `json:"command,omitempty"` // Digest of the only command that it is for
	Uses    int    `json:"uses,omitempty"`    // 0 is any number
}

// UnlockPrefix starts every unlock key, so that one is recognised wherever it stands.
const UnlockPrefix = "sermo-unlock-"

// Digest returns the SHA-256 of text, in hex.
func Digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// OfUnlock returns the statement that issues an unlock key.
func (a Approval) OfUnlock(u Unlock) []byte {
	return a.statement("unlock key", u.ID, fmt.Sprintf("rule %q, command %q, uses %d", u.Rule, u.Command, u.Uses))
}
