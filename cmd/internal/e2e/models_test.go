package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"sermo/cmd/internal/modeltest"
	"sermo/events"
)

func TestRunMeetsFaultsAndBudgets(t *testing.T) {
	t.Parallel()
	type turns = []modeltest.Turn
	cutOff, prose := modeltest.Turn{Calls: startAPI.Calls, CutOff: true}, modeltest.Turn{Text: `I will call propose_plan(` + startAPI.Calls[0].Input + `)`}
	uncounted := modeltest.Turn{Calls: lookAtAPI.Calls, NoUsage: true}
	cases := []struct {
		name, only, flags string // only for these providers, if set
		turns             turns  // all of which must be asked for
		reason            string
		reads             int
	}{
		{name: "passing faults", turns: turns{{Status: 529, ErrorType: "overloaded_error"}, {Drop: true}, lookAtAPI, {Status: 502, Raw: "<html>"}, goalMet}, reason: "^goal met", reads: 1},
		{name: "deadline", flags: "--attempts 2 --attempt-timeout 1s", turns: turns{{Hang: true}, {Hang: true}}, reason: "in 2 attempts: no answer in 1s"},
		{name: "bad key", turns: turns{{Status: 401, Text: "wrong key"}}, reason: "HTTP 401 Unauthorized\nwrong key\n127.0.0.1:\\d+ wants a"},
		{name: "key sent back", only: "anthropic openai", turns: turns{{Text: modelKey, Calls: lookAtAPI.Calls}, {Status: 401, Text: modelKey}}, reason: `\[redacted\]`, reads: 1},
		{name: "no credit", only: "openai", turns: turns{{Status: 429, ErrorType: "insufficient_quota"}}, reason: "HTTP 429"},
		{name: "told not to retry", turns: turns{{Status: 500, Header: http.Header{"X-Should-Retry": {"false"}}}}, reason: "HTTP 500"},
		{name: "long pause", turns: turns{{Status: 429, Header: http.Header{"Retry-After": {time.Now().Add(3 * time.Hour).UTC().Format(http.TimeFormat)}}}}, reason: "asks for a pause of 2h"},
		{name: "redirect", turns: turns{{Status: 307, Header: http.Header{"Location": {"/api/chat"}}}}, reason: "(?s)HTTP 307.*redirects are refused"},
		{name: "wrong path", turns: turns{{Status: 404}}, reason: "(?s)HTTP 404.*ends in /v1"},
		{name: "another format", turns: turns{{Raw: `{"hello":1}`}}, reason: "not in the provider's format"},
		{name: "null", turns: turns{{Raw: `null`}}, reason: "not in the provider's format"},
		{name: "huge", turns: turns{{Raw: strings.Repeat(" ", 5<<20)}}, reason: "longer than 4 MiB"},
		{name: "refusal", only: "anthropic openai", turns: turns{{Text: "No.", Refused: true, Calls: lookAtAPI.Calls}}, reason: "refused"},
		{name: "cut off once", turns: turns{cutOff, goalMet}, reason: "^goal met"},
		{name: "cut off twice", turns: turns{cutOff, cutOff}, reason: "cut off"},
		{name: "prose", turns: turns{prose, prose}, reason: "without saying whether"},
		{name: "empty reply", turns: turns{{}, goalMet}, reason: "^goal met"},
		{name: "broken arguments", only: "openai", turns: turns{modeltest.Use("service_status", `{"service":"ap`), goalMet}, reason: "^goal met"},
		{name: "finish in company", turns: turns{{Calls: slices.Concat(lookAtAPI.Calls, goalMet.Calls)}, modeltest.Finish(false, "it is down")}, reason: "^goal not met: it is down", reads: 1},
		{name: "invalid plan", turns: turns{modeltest.Propose("x", "service_start", `{"service":"nope"}`), modeltest.Finish(false, "no way")}, reason: "^goal not met"},
		{name: "rounds", flags: "--max-rounds 2", turns: turns{lookAtAPI, lookAtAPI}, reason: "budget of 2 rounds", reads: 2},
		{name: "calls", flags: "--max-calls 2", turns: turns{{Calls: slices.Repeat(lookAtAPI.Calls, 3)}}, reason: "budget of 2 tool calls", reads: 2},
		{name: "tokens at once", flags: "--max-tokens 100", reason: "budget of 100 tokens"},
		{name: "tokens", flags: "--max-tokens 4300", turns: turns{lookAtAPI, lookAtAPI, lookAtAPI}, reason: "4300 tokens is spent: 3150 are used", reads: 3},
		{name: "tokens that nobody counts", flags: "--max-tokens 5000", turns: turns{uncounted}, reason: "budget of 5000 tokens", reads: 1},
	}
	eachProvider(t, func(t *testing.T, provider string) {
		h := agentHost(t, "")
		h.MustStart(t)
		for _, c := range cases {
			if c.only != "" && !strings.Contains(c.only, provider) {
				continue
			}
			t.Run(c.name, func(t *testing.T) {
				r, code := startRun(t, h, provider, c.flags, c.turns...), 1
				if c.reason == "^goal met" {
					code = 0
				}
				story := r.ends(code, c.reason)
				types := typesOf(story)
				if asked := len(r.model.Requests()); asked != len(c.turns) || strings.Count(types, "model_call") != asked ||
					strings.Count(types, "outcome") != c.reads || strings.Contains(types, "proposed") {
					t.Errorf("after %d requests the events are: %s", asked, types)
				}
			})
		}

		t.Run("Retry-After", func(t *testing.T) {
			var refused time.Time
			r := startRun(t, h, provider, "--max-reply-tokens 777", modeltest.Turn{React: func(modeltest.Request) modeltest.Turn {
				refused = time.Now()
				return modeltest.Turn{Status: 429, Text: "quoting the prompt", Header: http.Header{"Retry-After": {"1"}}}
			}}, modeltest.Turn{React: func(request modeltest.Request) modeltest.Turn {
				return modeltest.Finish(time.Since(refused) >= time.Second && request.MaxTokens == 777, "it waited")
			}})
			if failed := r.ends(0, "^goal met")[1]; failed.Result != events.Failed || failed.Message != "HTTP 429 Too Many Requests" {
				t.Errorf("the attempt is recorded as %s", failed.Summary())
			}
		})
	})
}
