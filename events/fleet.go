package events

import "math"

// What a host records of the orders that reach it from a fleet's hub.
const (
	Ordered  Type = "ordered"  // an operator's signed order was accepted, and will never be again
	Answered Type = "answered" // it ended in something other than a request's outcome
	Declined Type = "declined" // one was not signed, not for this host, or out of date
)

var fleetTypes = []Type{Ordered, Answered, Declined}

// Remote is the proof that an operator gave an order.
type Remote struct {
	Key string `json:"key,omitempty"` // SHA256 fingerprint
	// Order is the statement that Signature covers, unless it held a secret or was
	// too long, and so had to be changed before it could be recorded.
	Order     string `json:"order,omitempty"`
	Signature string `json:"signature,omitempty"`
	// Executor is all that a plan's step has: the caller whose order set the plan going.
	Executor *Actor `json:"executor,omitempty"`
}

// FleetCaller starts the name of an operator who calls through a fleet.
const FleetCaller = "fleet:"

const fleetUID = math.MaxUint32 // no account has it

// FleetActor returns the caller whose SSH key has the given name.
func FleetActor(name string) *Actor { return &Actor{UID: fleetUID, User: FleetCaller + name} }

// InFleet reports whether a is such a caller, who has no real uid or pid.
func (a *Actor) InFleet() bool { return a != nil && a.UID == fleetUID }
