package events

// fleetTypes lists the types of event that only a fleet has.
var fleetTypes []Type

// Remote is the fleet's part of an event.
type Remote struct{}
