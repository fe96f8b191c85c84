package verify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/oklog/ulid/v2"

	"sermo/events"
)

// ledger follows each request from `requested` to its outcome.
type ledger struct {
	seen      idSet
	open      map[ulid.ULID]request // out of date for the one at hand, until that is put back
	atHand    atHand
	names     map[string]*name
	recovered uint64 // seq of the newest request that was closed as interrupted
}

// name is a service or an action, stored once.
type name struct {
	text string
	// As a service:
	acting bool // an approved request has no outcome yet
	actor  ulid.ULID
	served uint64 // seq of the newest request that has had its turn
}

type request struct {
	seq              uint64
	service, action  *name
	judged, approved bool
}

// atHand is the request of the last event, which most often is that of the next as well.
type atHand struct {
	request
	id       ulid.ULID
	spelling [ulid.EncodedSize]byte
	open     bool
}

func newLedger() *ledger {
	return &ledger{open: map[ulid.ULID]request{}, names: map[string]*name{}, seen: idSet{late: map[ulid.ULID]bool{}}}
}

func (l *ledger) name(text []byte) *name {
	n := l.names[string(text)]
	if n == nil {
		n = &name{text: string(text)}
		l.names[n.text] = n
	}
	return n
}

// enter checks one event against those before it.
func (l *ledger) enter(h *events.Head) error {
	if !h.Is(events.Requested) && !h.Is(events.Verdict) && !h.Is(events.Outcome) {
		return nil
	}
	if l.takeUp(h.Request) != nil {
		return fmt.Errorf("the %s event has no valid request id", h.Type)
	}
	if problem := l.step(&l.atHand, h); problem != "" {
		return fmt.Errorf("request %s %s", l.atHand.id, problem)
	}
	return nil
}

// takeUp makes the request with this id the one at hand.
func (l *ledger) takeUp(id []byte) error {
	r := &l.atHand
	if r.open && string(id) == string(r.spelling[:]) {
		return nil
	}
	l.putBack()
	parsed, err := ulid.ParseStrict(string(id))
	r.id = parsed
	copy(r.spelling[:], id)
	r.request, r.open = l.open[r.id]
	return err
}

func (l *ledger) putBack() {
	if r := &l.atHand; r.open {
		l.open[r.id], r.open = r.request, false
	}
}

func (l *ledger) step(r *atHand, h *events.Head) (problem string) {
	if h.Is(events.Requested) {
		if !l.seen.add(r.id) {
			return "was requested twice"
		}
		r.request, r.open = request{seq: h.Seq, service: l.name(h.Service), action: l.name(h.Action)}, true
		return ""
	}
	switch {
	case !r.open && l.seen.has(r.id) && h.Is(events.Outcome):
		return "has a second outcome"
	case !r.open && l.seen.has(r.id):
		return "has a verdict after its outcome"
	case !r.open:
		return "was never requested"
	case r.service.text != string(h.Service) || r.action.text != string(h.Action):
		return "changes its service or action on the way"
	}
	if r.service.served = max(r.service.served, r.seq); h.Is(events.Verdict) {
		return r.verdict(string(h.Approved) == "true")
	}
	switch result := events.Result(h.Result); {
	case result == "":
		return "has an outcome with no result"
	case result.Refused() && r.approved:
		return "was approved, yet ends as refused"
	case !result.Refused() && result != events.Interrupted && !r.approved:
		return "ran without an approved verdict"
	case result == events.Interrupted:
		l.recovered = max(l.recovered, r.seq)
	}
	r.service.acting = r.service.acting && !r.approved
	r.open = false
	delete(l.open, r.id)
	return ""
}

func (r *atHand) verdict(approved bool) (problem string) {
	if r.judged {
		return "has a second verdict"
	}
	if approved && r.service.text != "" {
		if r.service.acting {
			return fmt.Sprintf("overlaps request %s on %q, which has no outcome", r.service.actor, r.service.text)
		}
		r.service.acting, r.service.actor = true, r.id
	}
	r.judged, r.approved = true, approved
	return ""
}

// reopen enters the requests that were open where the log was pruned.
func (l *ledger) reopen(open []events.OpenRequest) error {
	for i, r := range open { // in order, which is all that their seqs are needed for
		h := events.Head{Seq: uint64(i), Type: []byte(events.Requested), Request: []byte(r.Request), Service: []byte(r.Service), Action: []byte(r.Action)}
		err := l.enter(&h)
		if err == nil && r.Approved != nil {
			h.Type, h.Approved = []byte(events.Verdict), fmt.Append(nil, *r.Approved)
			err = l.enter(&h)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *ledger) count() uint64 { return l.seen.count }

func (l *ledger) openInOrder() []ulid.ULID {
	l.putBack()
	return slices.SortedFunc(maps.Keys(l.open), func(a, b ulid.ULID) int { return cmp.Compare(l.open[a].seq, l.open[b].seq) })
}

func (l *ledger) stillOpen() []events.OpenRequest {
	open := []events.OpenRequest{}
	for _, id := range l.openInOrder() {
		r := l.open[id]
		o := events.OpenRequest{Request: id.String(), Service: r.service.text, Action: events.Action(r.action.text)}
		if r.judged {
			o.Approved = &r.approved
		}
		open = append(open, o)
	}
	return open
}

// passedBy tells, at the end of the log, a missing outcome from one still to
// come. A service takes its requests in order, and a daemon that starts closes
// all open ones at once, so a request that either has overtaken is not in flight.
func (l *ledger) passedBy() error {
	for _, id := range l.openInOrder() {
		switch r := l.open[id]; {
		case r.service.text != "" && r.seq < r.service.served:
			return fmt.Errorf("request %s has no outcome, though a later request on %q has had its turn", id, r.service.text)
		case r.seq < l.recovered:
			return fmt.Errorf("request %s has no outcome, though a later daemon has closed the requests that were open", id)
		}
	}
	return nil
}

// idSet holds request ids in 16 bytes each. They arrive nearly in order of time,
// so it keeps sorted blocks and inserts near the end.
type idSet struct {
	blocks [][]ulid.ULID
	late   map[ulid.ULID]bool // those that belong before the last block
	count  uint64
}

const idBlock = 1024

func (s *idSet) add(id ulid.ULID) (added bool) {
	if len(s.blocks) == 0 {
		s.blocks = append(s.blocks, make([]ulid.ULID, 0, 2*idBlock))
	}
	last := s.blocks[len(s.blocks)-1]
	if len(s.blocks) > 1 && id.Compare(last[0]) < 0 {
		if s.has(id) {
			return false
		}
		s.late[id] = true
		s.count++
		return true
	}
	i := len(last)
	if i > 0 && id.Compare(last[i-1]) <= 0 {
		if i, added = slices.BinarySearchFunc(last, id, ulid.ULID.Compare); added {
			return false
		}
	}
	last = slices.Insert(last, i, id)
	if len(last) == cap(last) { // retire the older half
		s.blocks[len(s.blocks)-1] = slices.Clone(last[:idBlock])
		s.blocks, last = append(s.blocks, nil), slices.Delete(last, 0, idBlock)
	}
	s.blocks[len(s.blocks)-1] = last
	s.count++
	return true
}

func (s *idSet) has(id ulid.ULID) bool {
	i, found := slices.BinarySearchFunc(s.blocks, id, func(block []ulid.ULID, id ulid.ULID) int { return block[0].Compare(id) })
	if !found && i > 0 {
		_, found = slices.BinarySearchFunc(s.blocks[i-1], id, ulid.ULID.Compare)
	}
	return found || s.late[id]
}
