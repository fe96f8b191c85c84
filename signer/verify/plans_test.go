package verify

import (
	"crypto/ed25519"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"sermo/events"
	"sermo/signer/approval"
)

// A daemon that holds the log's key still cannot make up an approval.
func TestEveryStepNeedsItsSignature(t *testing.T) {
	key, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, 32)))
	if err != nil {
		t.Fatal(err)
	}
	honest := func() []*events.Event {
		p := &events.Proposal{Goal: "g", Steps: []events.Step{{Capability: "service_stop", Args: events.Args{"service": "web"}}}}
		a := &events.Approval{Origin: "here", Expires: time.Unix(100, 0), Key: ssh.FingerprintSHA256(key.PublicKey())}
		a.Signature, _ = approval.Sign(key, a.OfPlan("P", *p))
		of := events.Lineage{Plan: "P"}
		return []*events.Event{
			{Type: events.Opened, Log: &events.LogChange{Origin: "here"}},
			{Type: events.Proposed, Lineage: of, Proposal: p},
			{Type: events.Approved, Lineage: of, Approval: a},
			{Type: events.Executing, Lineage: of, Time: time.Unix(50, 0)},
			{Type: events.Requested, Plan: "P", Step: 1, Source: events.Plan, Service: "web", Action: events.Stop},
		}
	}
	type log = []*events.Event
	for want, forge := range map[string]func(log) log{
		"":                       func(l log) log { return l },
		"without an approval":    func(l log) log { return slices.Delete(l, 2, 3) },
		"does not cover":         func(l log) log { l[1].Proposal.Steps[0].Args["service"] = "db"; return l },
		"not for this log":       func(l log) log { l[0].Log.Origin = "there"; return l },
		"had expired":            func(l log) log { l[3].Time = time.Unix(200, 0); return l },
		"another step 1":         func(l log) log { l[4].Service = "db"; return l },
		"step 1 run twice":       func(l log) log { return append(l, l[4]) },
		"executed twice":         func(l log) log { return append(l, l[3]) },
		"was not executing":      func(l log) log { return slices.Delete(l, 3, 4) },
		"it was never proposed,": func(l log) log { return log{l[0], l[4]} },
	} {
		var p plans
		var got error
		for i, e := range forge(honest()) {
			e.Seq = uint64(i + 1)
			line, _ := json.Marshal(e)
			var h events.Head
			if got = events.Peek(line, &h); got == nil {
				got = p.enter(&h, line)
			}
			if got != nil {
				break
			}
		}
		if (got == nil) != (want == "") || got != nil && !strings.Contains(got.Error(), want) {
			t.Errorf("got %v, want %q", got, want)
		}
	}
}
