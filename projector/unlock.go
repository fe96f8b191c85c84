package projector

import (
	"sermo/events"
)

// Unlock is a key that was issued to lift a shell rule. It stays known after it
// has ended, so that its approval cannot be sent in again.
type Unlock struct {
	events.Unlock
	Approval events.Approval `json:"approval"`
	Issued   events.Moment   `json:"issued"`
	Used     int             `json:"used"`
	Revoked  bool            `json:"revoked,omitempty"`
}

// Ended says why the key lifts nothing any more, or returns "".
func (u Unlock) Ended(now events.Moment) string {
	switch {
	case u.Revoked:
		return "revoked"
	case u.Uses > 0 && u.Used >= u.Uses:
		return "used up"
	case u.Approval.Lasts(u.Issued, now) <= 0:
		return "expired"
	}
	return ""
}

func (s *State) applyToUnlocks(e *events.Event) {
	change := func(id string, f func(*Unlock)) {
		if u, ok := s.Unlocks[id]; ok {
			f(&u)
			s.Unlocks[id] = u
		}
	}
	switch {
	case e.Type == events.UnlockIssued && e.Approval != nil:
		s.Unlocks[e.Unlock.ID] = Unlock{Unlock: *e.Unlock, Approval: *e.Approval, Issued: e.Moment}
	case e.Type == events.UnlockRevoked:
		change(e.Unlock.ID, func(u *Unlock) { u.Revoked = true })
	case e.Judgement != nil:
		for _, lifted := range e.Lifted {
			change(lifted.UnlockID, func(u *Unlock) { u.Used++ })
		}
	}
}
