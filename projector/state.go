// Package projector folds events into the state that decisions rest on: locks,
// cooldown, backoff, who stopped what, and which requests are open.
//
// It does no I/O and reads no clock, so replaying a log gives the very state
// that the daemon had when it wrote it.
package projector

import (
	"slices"

	"sermo/config"
	"sermo/events"
)

// State is everything that the events so far establish.
type State struct {
	Seq          uint64              `json:"seq"`
	Services     map[string]*Service `json:"services"`
	Open         map[string]*Request `json:"open"` // by id
	Plans        map[string]Plan     `json:"plans"`
	Flags        []Flag              `json:"flags,omitempty"` // oldest first
	Unlocks      map[string]Unlock   `json:"unlocks"`
	NewestID     string              `json:"newest_id,omitempty"` // a later id cannot be a repeat
	Frozen       *Freeze             `json:"frozen,omitempty"`
	PolicyDigest string              `json:"policy_digest,omitempty"`
	ConfigDigest string              `json:"config_digest,omitempty"`
	Alerts       map[string]string   `json:"alerts,omitempty"` // those of the host, by rule
	Counts       Counts              `json:"counts"`
}

// Request is a request that has no outcome yet.
type Request struct {
	Seq     uint64        `json:"seq"`
	At      events.Moment `json:"at"`
	Service string        `json:"service"`
	Action  events.Action `json:"action"`
	Source  events.Source `json:"source"`
	events.Lineage
	Approved bool `json:"approved,omitempty"`
}

// Freeze is who threw the kill switch, and why.
type Freeze struct {
	By     *events.Actor `json:"by,omitempty"`
	Reason string        `json:"reason,omitempty"`
}

// New returns the state before any event.
func New() *State {
	return &State{Services: map[string]*Service{}, Open: map[string]*Request{}, Plans: map[string]Plan{}, Unlocks: map[string]Unlock{}}
}

// Service returns what is known of a service, which may be nothing. Apply never
// changes the maps and slices in it, so the copy stays good.
func (s *State) Service(name string) Service {
	if service := s.Services[name]; service != nil {
		return *service
	}
	return Service{}
}

// Apply folds in the next event.
func (s *State) Apply(e *events.Event) {
	s.Seq = e.Seq
	service := s.Services[e.Service]
	if service == nil {
		service = new(Service)
		if e.Service != "" {
			s.Services[e.Service] = service
		}
	}
	alerts := &service.Alerts
	if e.Service == "" {
		alerts = &s.Alerts
	}
	request := s.Open[e.Request]
	s.Counts.apply(e, request)
	if e.Plan != "" {
		s.applyToPlan(e)
	}

	switch {
	case e.Type == events.Requested:
		s.Open[e.Request] = &Request{Seq: e.Seq, At: e.Moment, Service: e.Service, Action: e.Action, Source: e.Source, Lineage: e.Lineage}
		s.NewestID = max(s.NewestID, e.Request)
		service.Busy++
	case e.Type == events.Verdict && request != nil && e.IsApproved():
		request.Approved = true
		service.approve(request, e.Moment)
	case e.Type == events.Outcome && request != nil:
		delete(s.Open, e.Request)
		service.Busy--
		service.finish(request, e)
	case e.Type == events.Observed:
		service.observe(e)
	case e.Unlock != nil, e.Judgement != nil:
		s.applyToUnlocks(e)
	case e.Lock != nil:
		service.changeLock(e)
	case e.Type == events.Alert:
		*alerts = with(*alerts, e.Rule, e.Message)
	case e.Type == events.Recovered:
		if *alerts = without(*alerts, e.Rule); e.Rule == OrphansAlert {
			service.Orphans = nil
		}
	case e.Type == events.Flagged:
		s.flag(e)
	case e.Type == events.RunEnded:
		s.Flags = slices.DeleteFunc(s.Flags, func(f Flag) bool { return f.Run == e.Run })
	case e.Type == events.Frozen:
		s.Frozen = &Freeze{By: e.Actor, Reason: e.Reason}
	case e.Type == events.Unfrozen:
		s.Frozen = nil
	case e.Type == events.Configured:
		s.ConfigDigest, s.PolicyDigest = e.ConfigDigest, e.PolicyDigest
	}
}

// OrphansAlert names the alert that stands while a service has orphans.
const OrphansAlert = string(events.OrphanProcesses)

// historyLimit is how many automatic actions are remembered for each service.
const historyLimit = config.MaxActionsLimit
