package projector

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"sermo/events"
)

// With more names than fit, and a snapshot every so often, no event is miscounted.
func TestCountsSurviveSnapshotsAndStayBounded(t *testing.T) {
	const rounds = 6000
	random, replayed, restored := rand.New(rand.NewPCG(1, 2)), New(), New()
	for i := range rounds {
		name := fmt.Sprint("n", i)
		request := &events.Event{Type: events.Requested, Request: name, Service: fmt.Sprint("s", i%100), Action: events.Action(fmt.Sprint("a", random.IntN(300)))}
		outcome := request.Reply(events.Outcome)
		outcome.Result, outcome.Uptime = events.OK, time.Duration(random.Int64N(1e12))
		model := &events.Model{Provider: "p|q", Name: name + strings.Repeat("é", 500), InputTokens: 3, OutputTokens: -1, Took: -time.Second}
		for _, e := range []*events.Event{request, outcome, {Type: events.ModelCall, Model: model}, {Type: events.Alert, Rule: fmt.Sprint(i % 5)}} {
			replayed.Apply(e)
			restored.Apply(e)
			if random.IntN(2000) == 0 {
				var err error
				if restored, err = Restore(restored.Snapshot()); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	if snapshot := replayed.Snapshot(); !bytes.Equal(snapshot, restored.Snapshot()) || len(snapshot) > 300<<10 {
		t.Errorf("the snapshots differ, or %d bytes is too many", len(snapshot))
	}
	c := replayed.Counts
	for _, want := range []struct {
		series Series[uint64]
		limit  int
		total  uint64
	}{{c.Requests, maxSeries, rounds}, {c.ServiceRequests, maxServiceSeries, rounds}, {c.Tokens, maxSeries, 3 * rounds}} {
		var total uint64
		for labels, n := range want.series.All() {
			if total += n; len(labels) != 3 {
				t.Fatalf("the labels are %q", labels)
			}
		}
		if total != want.total || len(want.series) != want.limit+1 {
			t.Errorf("%d series add up to %d, want %d and %d", len(want.series), total, want.limit+1, want.total)
		}
	}
}
