// Package hub is what the parts of a fleet share: its folder, the hub's
// configuration, and the messages that pass through the hub.
//
// The hub is trusted for delivery only. An order is signed by an operator's SSH
// key, an answer by the key that its host was enrolled with, and a log by itself.
package hub

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"sermo/cmd/internal/api"
	"sermo/events"
	"sermo/projector"
)

// Stream is the hub's copy of every log. A message is one or more whole lines of
// one host's, on the subject fleet.HOST.ENROLMENT.
const Stream = "FLEET"

// The headers of such a message.
const (
	OriginHeader = "Sermo-Origin"
	LastHeader   = "Sermo-Last"  // seq of its last line
	BaseHeader   = "Sermo-Base"  // on the first of a pruned log: the frontier of the lines that are gone
	SizeHeader   = "Sermo-Size"  // bytes that the host has at the hub, with this message
	ShareHeader  = "Sermo-Share" // how many MiB it may have, as it was last told
)

// DefaultShare is how many MiB a host may have at the hub. Each host keeps to its share
// itself: JetStream can limit a subject's messages, but not their bytes.
const DefaultShare = 1024

// A host's account at the hub has these subjects, and nothing else is in it.
const (
	LogSubject  = "log"  // adds to its copy
	LastSubject = "last" // gets the newest message of its copy
	AskSubject  = "ask"  // brings it a Question
)

// MaxPayload leaves room for the longest event and its headers.
const MaxPayload = events.MaxLine + 1<<16

// Question is a message to a host. Without an order it asks for a Report.
type Question struct {
	Nonce     string `json:"nonce"`
	Order     []byte `json:"order,omitempty"` // Order.Statement
	Signature string `json:"signature,omitempty"`
	Service   string `json:"service,omitempty"`   // report on this one
	Services  bool   `json:"services,omitempty"`  // or on all
	Share     uint32 `json:"share_mib,omitempty"` // the roster's
}

// Answer has a Report, a Result, or neither while the order is still under way.
type Answer struct {
	Report *Report `json:"report,omitempty"`
	Result *Result `json:"result,omitempty"`
}

// Report is how a host stands.
type Report struct {
	Checkpoint string             `json:"checkpoint"`
	Key        string             `json:"key"` // that signed it, in note form
	Lag        uint64             `json:"lag"` // events that the hub does not have yet
	Version    string             `json:"version"`
	Frozen     bool               `json:"frozen,omitempty"`
	Alerts     map[string]string  `json:"alerts,omitempty"`
	Services   []projector.Status `json:"services,omitempty"`
}

// Result is how an order ended on one host.
type Result struct {
	Result  events.Result   `json:"result"`
	Message string          `json:"message,omitempty"`
	Service string          `json:"service,omitempty"`
	State   events.State    `json:"state,omitempty"`
	PID     int             `json:"pid,omitempty"`
	Running map[string]int  `json:"running,omitempty"` // the pids of the services that have to settle
	Output  json.RawMessage `json:"output,omitempty"`
	Plan    *projector.Plan `json:"plan,omitempty"`
}

// Declined is the result of an order that the host would not even consider.
const Declined events.Result = "declined"

// Task is what an order asks for: one of the first four.
type Task struct {
	Request  *api.Request     `json:"request,omitempty"`
	Call     *api.Call        `json:"call,omitempty"`
	Propose  *api.Propose     `json:"propose,omitempty"`
	Plan     string           `json:"plan,omitempty"`     // to execute,
	Approval *events.Approval `json:"approval,omitempty"` // or with this, to approve
	DryRun   bool             `json:"dry_run,omitempty"`
}

// Order is a task for one host, until a time. The host acts on an id only once.
type Order struct {
	ID      string    `json:"id"`
	Host    string    `json:"host"`
	Origin  string    `json:"origin"` // of the log that will remember the id
	Expires time.Time `json:"expires"`
	Task
}

// The title keeps an order from passing for any other statement that a key signs.
const orderTitle = "sermo fleet order\n"

// Statement returns what an operator signs.
func (o Order) Statement() []byte {
	text, _ := json.Marshal(o) // it has only plain values
	return append([]byte(orderTitle), text...)
}

// ParseOrder is the inverse of Statement. It refuses a field that it does not
// know, which might have been a restriction.
func ParseOrder(statement []byte) (o Order, err error) {
	text, ok := bytes.CutPrefix(statement, []byte(orderTitle))
	if !ok {
		return o, errors.New("the statement is not an order")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&o); err != nil {
		return o, fmt.Errorf("cannot read the order, which may need a newer sermod: %w", err)
	}
	o.ID, err = events.ParseID(o.ID)
	return o, err
}

func answering(question, answer []byte) []byte {
	digest := sha256.Sum256(question)
	return slices.Concat([]byte("sermo fleet answer\n"), digest[:], answer)
}

// Seal signs the answer to one question.
func (a Answer) Seal(key ed25519.PrivateKey, question []byte) []byte {
	text, _ := json.Marshal(a) // likewise
	return append(ed25519.Sign(key, answering(question, text)), text...)
}

// ErrForged means that an answer did not come from the host that was asked.
var ErrForged = errors.New("the answer is not signed by the host's key")

func openAnswer(key ed25519.PublicKey, question, sealed []byte) (a Answer, err error) {
	const n = ed25519.SignatureSize
	if len(sealed) < n || !ed25519.Verify(key, answering(question, sealed[n:]), sealed[:n]) {
		return a, ErrForged
	}
	return a, json.Unmarshal(sealed[n:], &a)
}
