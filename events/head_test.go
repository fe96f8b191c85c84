package events_test

import (
	"encoding/json"
	"strings"
	"testing"

	"sermo/events"
)

// ambiguous are lines whose head two JSON parsers could read differently, or not at all.
var ambiguous = []string{
	``, `{}`, `[]`, `{"seq":1}`, `{"type":"x"}`, `{"seq":0,"type":"x"}`, `{"seq":01,"type":"x"}`,
	`{"seq":1e0,"type":"x"}`, `{"seq":"1","type":"x"}`, `{"seq":1,"type":null}`, `{"seq":1,"type":"x"} {}`,
	`{"seq":1,"type":"x","type":"y"}`, `{"seq":1,"type":"x","Type":"y"}`, `{"seq":1,"type":"x","ſeq":2}`,
	`{"seq":1,"type":"x","t\u0079pe":"y"}`, `{"seq":1,"type":"\u0078"}`, "{\"seq\":1,\"type\":\"x\xff\"}",
	`{"seq":1,"type":"x","approved":null}`, "{\"seq\":1,\"type\":\"x\",\"approved\":true\t}",
	`{"seq":1,"type":"x","service":"","service":"a"}`, `{"seq":1,"type":"x","a":"\"}`, "{\"seq\":1,\"type\":\"x\"}\r",
	`{"seq":18446744073709551617,"type":"x"}`,
}

func TestPeekRefusesAmbiguousLines(t *testing.T) {
	for _, line := range ambiguous {
		if events.Peek([]byte(line), new(events.Head)) == nil {
			t.Errorf("accepted %q", line)
		}
	}
}

// FuzzPeek checks that whatever both accept, Peek and encoding/json read alike.
func FuzzPeek(f *testing.F) {
	for _, line := range ambiguous {
		f.Add(line)
	}
	f.Add(`{"seq":43,"type":"verdict","request":"01J","service":"é","action":"stop","approved":true,"checks":[{"type":"\\\"]}"}],"n":1.50}`)
	f.Add(`{"seq":8,"type":"requested","source":"pl\u0061n"}`)
	f.Add(` { "seq" : 7 , "type" : "outcome" , "log" : {"result":"no"} , "result":"ok","time":"2027-01-02T03:04:05.6Z"}`)
	f.Fuzz(func(t *testing.T, line string) {
		var h events.Head
		if events.Peek([]byte(line), &h) != nil {
			return
		}
		if e, err := events.Decode([]byte(line)); err == nil {
			agree(t, &h, e)
		}
	})
}

// FuzzPeekOfEvents checks that no text in an event can hide or change its head.
func FuzzPeekOfEvents(f *testing.F) {
	for n := range 20 {
		f.Add(strings.Repeat("é", n%3)+strings.Repeat("a", n)+`\","result":"ok"}]\`, n%2 == 0)
	}
	f.Fuzz(func(t *testing.T, text string, approved bool) {
		e := &events.Event{
			Seq: 9, Type: events.Verdict, Request: events.NewID(), Service: "a.b@c", Action: events.Stop, Approved: &approved,
			Reason: text, Checks: []events.Check{{Name: text, Detail: text}}, Moment: events.Now(),
		}
		line, _ := json.Marshal(e)
		var h events.Head
		if err := events.Peek(line, &h); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		agree(t, &h, e)
		if err := events.PeekStart(line, &h); err != nil || h.Seq != e.Seq || !h.Is(e.Type) || string(h.Request) != e.Request || string(h.Service) != e.Service {
			t.Errorf("PeekStart read %+v, %v from %s", h, err, line)
		}
	})
}

func agree(t *testing.T, h *events.Head, e *events.Event) {
	t.Helper()
	if h.Seq != e.Seq || !h.Is(e.Type) || string(h.Request) != e.Request || string(h.Service) != e.Service ||
		string(h.Action) != string(e.Action) || string(h.Result) != string(e.Result) || !h.When().Equal(e.Time) ||
		(h.Approved == nil) != (e.Approved == nil) || (string(h.Approved) == "true") != e.IsApproved() ||
		!h.Planned && (e.Plan != "" || e.Source == events.Plan) {
		t.Errorf("Peek read %+v, and Decode %+v", h, e)
	}
}
