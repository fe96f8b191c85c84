package executor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"sermo/events"
	"sermo/projector"
)

// recoverService makes the one start that is owed to a service which an
// interrupted request left down, or in the middle of going down.
func (x *Executor) recoverService(service string) {
	history := x.History(service)
	spec, _ := x.Config().Service(service)
	if spec == nil || history.Owed.Boot == "" || history.State.Up() || history.Busy > 0 || history.Orphans != nil {
		return
	}
	if events.Now().Since(history.Owed) > spec.Timeout.D() || history.Last.Source == events.Recovery && history.Last.Result.Refused() {
		return
	}
	x.mu.Lock()
	w := x.worker(service)
	x.mu.Unlock()
	if w.recovered != history.Owed {
		w.recovered = history.Owed
		_, _ = x.Submit(&events.Event{Service: service, Action: events.Start, Source: events.Recovery, Reason: "an interrupted request left it down"})
	}
}

// Recover closes the requests that the last daemon left open, without running
// them again, and then looks at every service.
func (x *Executor) Recover() error {
	var closing []*events.Event
	x.View(func(s *projector.State) {
		for _, id := range slices.SortedFunc(maps.Keys(s.Open), func(a, b string) int { return cmp.Compare(s.Open[a].Seq, s.Open[b].Seq) }) {
			open := s.Open[id]
			if x.jobs[id] != nil {
				continue // this daemon's own
			}
			message := "the daemon ended before its verdict; nothing was done"
			if open.Approved {
				message = "the daemon ended while it ran; it will not be run again"
			}
			closing = append(closing, &events.Event{
				Type: events.Outcome, Request: id, Service: open.Service, Action: open.Action, Source: open.Source, Lineage: open.Lineage,
				Result: events.Interrupted, Message: message,
			})
		}
	})
	if closing != nil {
		if err := x.Record(closing...); err != nil {
			return fmt.Errorf("cannot close the interrupted requests: %w", err)
		}
	}
	x.View(func(*projector.State) { x.unsettled = false })
	x.lookAtAll()
	return nil
}
