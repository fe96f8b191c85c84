package projector

import "sermo/events"

// Counts are the running totals that metrics show.
type Counts struct{}

// apply counts e. request is the open request that e belongs to, if any.
func (*Counts) apply(*events.Event, *Request) {}
