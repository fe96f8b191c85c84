package events

// What a host records of the orders that reach it from a fleet's hub.
const (
	Ordered  Type = "ordered"  // an operator's signed order was accepted, and will never be again
	Answered Type = "answered" // it ended in something other than a request's outcome
	Declined Type = "declined" // one was not signed, not for this host, or out of date
)

var fleetTypes = []Type{Ordered, Answered, Declined}

// Remote is the proof that an operator gave an order.
type Remote struct {
	Key string `json:"key"` // SHA256 fingerprint
	// Order is the statement that Signature covers, unless it held a secret or was
	// too long, and so had to be changed before it could be recorded.
	Order     string `json:"order,omitempty"`
	Signature string `json:"signature,omitempty"`
}
