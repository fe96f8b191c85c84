package witness

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"sermo/cmd/internal/fleet/hub"
	"sermo/config"
	"sermo/events"
	"sermo/signer/journal"
)

// sample returns a real log in which the key changes, and its host's first and last reports.
func sample(t *testing.T) (block hub.Block, first, last *hub.Report) {
	dir := config.Path(t.TempDir())
	j, err := journal.Open(journal.Options{Paths: config.Paths{State: dir, Runtime: dir}})
	if err != nil {
		t.Fatal(err)
	}
	defer j.Close()
	report := func() *hub.Report {
		head, key := j.Head()
		return &hub.Report{Checkpoint: head.Note, Key: key.Verifier(head.Origin)}
	}
	first = report()
	_, err = j.Rotate(nil)
	if err = errors.Join(err, j.Append(&events.Event{Type: events.Frozen})); err != nil {
		t.Fatal(err)
	}
	reader, _ := j.Read(0)
	defer reader.Close()
	lines, err := reader.Next(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return hub.Block{Origin: j.Origin(), Lines: lines}, first, report()
}

func TestNoChangedCopyIsAccepted(t *testing.T) {
	block, first, last := sample(t)
	accepts := func(b hub.Block) bool {
		var r record
		r.hear(first)
		r.read(b)
		r.hear(last)
		return r.Fault == "" && len(r.Claims) == 0 && r.Accepted == last.Checkpoint
	}
	acceptsAgain := func(b hub.Block) bool { // as when a hub is filled again
		var r record
		r.hear(first)
		r.read(block)
		r.rewind()
		return r.read(b) && r.Fault == "" && r.Size == r.Earlier.Size
	}
	if !accepts(block) || !acceptsAgain(block) {
		t.Fatal("the true copy was not accepted")
	}
	for i := range block.Lines {
		changed := hub.Block{Origin: block.Origin, Lines: bytes.Clone(block.Lines)}
		if changed.Lines[i] ^= 1 << (i % 8); accepts(changed) || acceptsAgain(changed) {
			t.Errorf("a change at byte %d was accepted", i)
		}
	}
}

func TestCopyThatIsHeldBackRaisesAnAlert(t *testing.T) {
	block, _, last := sample(t)
	fleet := &hub.Fleet{Members: map[string]hub.Member{"web1": {Key: make([]byte, 32)}}}
	w := &Witness{Silence: time.Minute, book: book{Records: map[string]*record{}}}
	r := w.record(fleet.Subject("web1"))
	r.hear(last)
	if alerts := w.alerts(fleet, nil); len(alerts) > 0 {
		t.Errorf("too early: %v", alerts)
	}
	r.moved = r.moved.Add(-2 * w.Silence)
	if alerts := w.alerts(fleet, nil); !strings.Contains(alerts["fleet:web1:stalled"], "stops at 0") {
		t.Errorf("got %v", alerts)
	}
	r.read(block)
	if alerts := w.alerts(fleet, nil); len(alerts) > 0 {
		t.Errorf("after the copy came: %v", alerts)
	}
}

func TestCutBackBehindAPendingClaim(t *testing.T) {
	_, first, last := sample(t)
	var r record
	for _, report := range []*hub.Report{first, last, first} {
		r.hear(report)
	}
	if !strings.Contains(r.Fault, "cut its log back") {
		t.Errorf("got %+v", r)
	}
}
