package projector

import (
	"maps"
	"slices"
	"time"

	"sermo/events"
)

// Service is what the log says of one service.
type Service struct {
	State   events.State    `json:"state,omitempty"`
	Main    events.Process  `json:"main,omitzero"`
	Orphans []events.Orphan `json:"orphans,omitempty"`
	Changed events.Moment   `json:"changed,omitzero"` // the last action's end or observed change; Main and Orphans are of its boot
	Booted  string          `json:"booted,omitempty"` // the last boot in which it was up, or had its boot start

	Hold      Hold            `json:"hold,omitzero"`
	Lifted    Hold            `json:"lifted,omitzero"` // by the last start, for an undo to put back
	Locks     map[string]Lock `json:"locks,omitempty"`
	Automatic []events.Moment `json:"automatic,omitempty"` // when rules acted, oldest first
	Owed      events.Moment   `json:"owed,omitzero"`       // when a start or restart was found interrupted

	Busy   int               `json:"busy,omitempty"`   // open requests
	Acting bool              `json:"acting,omitempty"` // one of them is approved
	Last   Last              `json:"last,omitzero"`
	Alerts map[string]string `json:"alerts,omitempty"` // by rule
}

// Hold records a stop that was made on purpose.
type Hold struct {
	By   events.Source `json:"by,omitempty"`
	Boot string        `json:"boot,omitempty"` // set if the hold ends with this boot
}

// Lock is a named lock that was taken and not yet released or reclaimed.
type Lock struct {
	events.Lock
	Since  events.Moment `json:"since"` // taken or last renewed
	By     *events.Actor `json:"by,omitempty"`
	Reason string        `json:"reason,omitempty"`
}

// Left returns how long the lock has until it expires.
func (l Lock) Left(now events.Moment) time.Duration { return l.TTL - now.Since(l.Since) }

// Last is the newest outcome.
type Last struct {
	Request string        `json:"request"`
	Action  events.Action `json:"action"`
	Source  events.Source `json:"source"`
	Result  events.Result `json:"result"`
	Time    time.Time     `json:"time"`
}

// In returns the service as of the given boot. No process outlives a reboot, so
// one recorded earlier must not be mistaken for whatever has its pid now.
func (s Service) In(boot string) Service {
	if s.Changed.Boot != boot {
		s.State, s.Main, s.Orphans = events.Stopped, events.Process{}, nil
	}
	if s.Hold.Boot != "" && s.Hold.Boot != boot {
		s.Hold = Hold{}
	}
	return s
}

// approve applies a request's intent as soon as it may run, so that a crash in
// the middle of it neither forgets a stop nor refunds an automatic action.
func (s *Service) approve(r *Request, at events.Moment) {
	s.Acting, s.Owed = true, events.Moment{}
	switch {
	case r.Action == events.Stop && r.Undo:
		s.Hold = s.Lifted
	case r.Action == events.Stop:
		s.Hold = Hold{By: r.Source}
	case r.Action == events.Start, r.Action == events.Restart:
		if !s.State.Up() {
			s.Lifted = s.Hold
		}
		s.Hold = Hold{}
	}
	switch r.Source {
	case events.Rule:
		s.Automatic = slices.Concat(s.Automatic[max(0, len(s.Automatic)+1-historyLimit):], []events.Moment{at})
	case events.Boot:
		s.Booted = at.Boot
	}
}

func (s *Service) finish(r *Request, e *events.Event) {
	s.Acting = s.Acting && !r.Approved
	s.Last = Last{Request: e.Request, Action: r.Action, Source: r.Source, Result: e.Result, Time: e.Time}
	switch {
	case !r.Approved:
	case e.Result == events.Interrupted && (r.Action == events.Start || r.Action == events.Restart):
		s.Owed = e.Moment
	case e.State != "":
		if s.see(e); r.Action == events.Stop && e.Result == events.Failed && e.State.Up() {
			s.Hold = Hold{} // it was never told to stop, and still has to be looked after
		}
		if e.Orphans != nil {
			s.Orphans = e.Orphans
		}
	}
}

func (s *Service) observe(e *events.Event) {
	switch {
	case e.Action == events.Stop && s.Owed.Boot == "":
		// The init system also stops everything at shutdown, which is no reason
		// to leave it stopped after the next boot.
		if s.Hold.By == "" {
			s.Hold = Hold{By: events.Manual, Boot: e.Boot}
		}
	case e.State.Up() && !s.In(e.Boot).State.Up():
		s.Hold, s.Owed = Hold{}, events.Moment{}
	case e.State.Up() && e.Process != s.Main:
		s.Owed = events.Moment{}
	}
	s.see(e)
}

func (s *Service) see(e *events.Event) {
	s.Orphans = s.In(e.Boot).Orphans
	s.State, s.Main, s.Changed = e.State, e.Process, e.Moment
	if e.State.Up() {
		s.Booted = e.Boot
	}
}

func (s *Service) changeLock(e *events.Event) {
	switch name := e.Lock.Name; e.Type {
	case events.Locked:
		s.Locks = with(s.Locks, name, Lock{Lock: *e.Lock, Since: e.Moment, By: e.Actor, Reason: e.Reason})
	case events.Renewed:
		held := s.Locks[name]
		held.Lock, held.Since = *e.Lock, e.Moment
		s.Locks = with(s.Locks, name, held)
	default:
		s.Locks = without(s.Locks, name)
	}
}

// with and without change a copy of a map.

func with[V any](m map[string]V, key string, value V) map[string]V {
	changed := map[string]V{}
	maps.Copy(changed, m)
	changed[key] = value
	return changed
}

func without[V any](m map[string]V, key string) map[string]V {
	changed := maps.Clone(m)
	if delete(changed, key); len(changed) == 0 {
		return nil
	}
	return changed
}
