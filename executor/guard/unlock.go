package guard

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sermo/config"
	"sermo/events"
	"sermo/executor/shell"
	"sermo/projector"
	"sermo/signer/approval"
)

// lift drops the findings that the caller's keys lift. It does so only if that
// leaves nothing to deny, so that no use of a key is spent in vain.
func (g *Guard) lift(findings []shell.Finding, q Question) (left []shell.Finding, lifted []events.Objection, hints []string) {
	left, hints = slices.Clone(findings), []string{}
	for _, key := range q.Unlock {
		unlock, problem := g.unlock(key, q.Command)
		i := slices.IndexFunc(left, func(f shell.Finding) bool { return f.Liftable && f.RuleID == unlock.Rule })
		switch {
		case problem != "":
			hints = append(hints, "An unlock key was given, but it is "+problem+".")
		case i >= 0:
			o := objection(left[i])
			o.UnlockID = unlock.ID
			left, lifted = slices.Delete(left, i, i+1), append(lifted, o)
		}
	}
	if shell.Decide(left) == shell.Deny {
		return findings, nil, slices.Compact(hints)
	}
	return left, lifted, slices.Compact(hints)
}

func (g *Guard) unlock(key, command string) (unlock projector.Unlock, problem string) {
	known := false
	g.x.View(func(s *projector.State) { unlock, known = s.Unlocks[events.Digest(key)] })
	approvers, _ := approval.ReadKeys(g.x.Config().ApproversFile())
	switch _, listed := approvers.Names[unlock.Approval.Key]; {
	case !known:
		return unlock, "not one that this host issued"
	case !listed:
		return unlock, "from someone who is no longer an approver"
	case unlock.Command != "" && unlock.Command != events.Digest(command):
		return unlock, "for another command"
	}
	return unlock, unlock.Ended(events.Now())
}

// Issue records an unlock key that an approver has signed for.
func (g *Guard) Issue(u events.Unlock, a events.Approval, reason string, by *events.Actor) (*events.Event, error) {
	book, err := g.rulebook()
	if err != nil {
		return nil, err
	}
	if err := approval.Accept(&a, a.OfUnlock(u), g.origin, g.x.Config().ApproversFile()); err != nil {
		return nil, err
	}
	g.unlocks.Lock()
	defer g.unlocks.Unlock()
	switch rule, known := book.Rule(u.Rule); {
	case !known:
		return nil, fmt.Errorf("%w: %w", ErrInvalid, config.OneOf("rule", u.Rule, book.RuleIDs()))
	case !rule.Liftable:
		return nil, fmt.Errorf("%w: no key lifts %s", ErrInvalid, u.Rule)
	case len(u.ID) != len(events.Digest("")) || u.Uses < 0 || slices.ContainsFunc(g.Unlocks(), func(o projector.Unlock) bool { return o.ID == u.ID }):
		return nil, fmt.Errorf("%w: the key is malformed, or was issued before", ErrInvalid)
	}
	e := &events.Event{Type: events.UnlockIssued, Actor: by, Reason: clean(reason), Unlock: &u, Approval: &a}
	return e, g.x.Record(e)
}

// Unlocks returns every key that was issued, oldest first.
func (g *Guard) Unlocks() (all []projector.Unlock) {
	g.x.View(func(s *projector.State) { all = slices.Collect(maps.Values(s.Unlocks)) })
	slices.SortFunc(all, func(a, b projector.Unlock) int { return a.Issued.Time.Compare(b.Issued.Time) })
	return all
}

// Revoke ends the one key whose id starts with prefix.
func (g *Guard) Revoke(prefix string, by *events.Actor) (*events.Event, error) {
	g.unlocks.Lock()
	defer g.unlocks.Unlock()
	found := slices.DeleteFunc(g.Unlocks(), func(u projector.Unlock) bool { return !strings.HasPrefix(u.ID, prefix) })
	if len(found) != 1 {
		return nil, fmt.Errorf("%w: the id fits %s; sermo unlock-key --list shows them", ErrInvalid, events.Count(len(found), "key"))
	}
	e := &events.Event{Type: events.UnlockRevoked, Actor: by, Unlock: &found[0].Unlock}
	return e, g.x.Record(e)
}
