package e2e

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/hosttest"
	"sermo/events"
	"sermo/projector"
)

func TestPlans(t *testing.T) { hosttest.RunScripts(t, "plan", nil) }

func TestShellGuard(t *testing.T) { hosttest.RunScripts(t, "shell", nil) }

func withApprover(t *testing.T, h *hosttest.Host) api.Approver {
	t.Helper()
	if out, err := h.Command("sh", "-c", "ssh-keygen -q -t ed25519 -N '' -f approver && install -m 644 approver.pub approvers").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return api.Approver{KeyFile: h.Dir + "/approver", TTL: time.Hour}
}

func proposeRestart(t *testing.T, client *api.Client) *projector.Plan {
	t.Helper()
	plan, step := new(projector.Plan), api.Step{Capability: "service_restart", Args: events.Args{"service": "api"}}
	if err := client.Post(t.Context(), "/v1/plans", api.Propose{Goal: "restart", Steps: []api.Step{step}}, plan); err != nil {
		t.Fatal(err)
	}
	return plan
}

func refusedWith(err error, status int) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Status == status
}

func TestFiftyExecutesRunAPlanOnce(t *testing.T) {
	t.Parallel()
	h := hosttest.New(t, `services: {api: {command: [sleep, "600"]}}`)
	approver, client := withApprover(t, h), h.Client()
	h.MustStart(t)
	plan, err := client.Approve(t.Context(), approver, proposeRestart(t, client))
	if err != nil {
		t.Fatal(err)
	}
	var ran, refused atomic.Int32
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() {
			if err := client.Post(t.Context(), "/v1/plans/"+plan.ID+"/execute", nil, new(projector.Plan)); err == nil {
				ran.Add(1)
			} else if refusedWith(err, http.StatusConflict) {
				refused.Add(1)
			}
		})
	}
	callers.Wait()
	if requests := strings.Count(h.Sermo(t, "events", "--type", "requested"), "\n"); ran.Load() != 1 || refused.Load() != 49 || requests != 1 {
		t.Errorf("%d ran, %d were refused, and there were %d requests", ran.Load(), refused.Load(), requests)
	}
}

func TestAnApprovalIsBoundToPlanHostAndExpiry(t *testing.T) {
	t.Parallel()
	h := hosttest.New(t, `services: {api: {command: [sleep, "600"]}}`)
	approver, client := withApprover(t, h), h.Client()
	h.MustStart(t)
	plan, twin := proposeRestart(t, client), proposeRestart(t, client)
	sign := func(change func(*events.Approval, *events.Proposal)) events.Approval {
		var signed events.Approval
		a, err := client.Sign(t.Context(), approver, func(a events.Approval) []byte {
			shown := plan.Proposal
			change(&a, &shown)
			signed = a
			return a.OfPlan(plan.ID, shown)
		})
		if signed.Signature = a.Signature; err != nil {
			t.Fatal(err)
		}
		return signed
	}
	send := func(id string, a events.Approval) error {
		return client.Post(t.Context(), "/v1/plans/"+id+"/approve", a, new(projector.Plan))
	}
	good := sign(func(*events.Approval, *events.Proposal) {})
	stretched := good
	stretched.Expires = good.Expires.Add(time.Hour)
	for name, err := range map[string]error{
		"another plan":      send(twin.ID, good),
		"a later expiry":    send(plan.ID, stretched),
		"other content":     send(plan.ID, sign(func(_ *events.Approval, p *events.Proposal) { p.Goal += "!" })),
		"another host":      send(plan.ID, sign(func(a *events.Approval, _ *events.Proposal) { a.Origin = "sermo/elsewhere/0" })),
		"a time that is up": send(plan.ID, sign(func(a *events.Approval, _ *events.Proposal) { a.Expires = time.Now() })),
	} {
		if !refusedWith(err, http.StatusForbidden) {
			t.Errorf("an approval for %s: %v", name, err)
		}
	}
	if err := send(plan.ID, good); err != nil {
		t.Errorf("the true approval: %v", err)
	}
}

func TestDecisionsFitTheirSchema(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(hosttest.Root + "/docs/decision.schema.json")
	var schema jsonschema.Schema
	if err = errors.Join(err, json.Unmarshal(text, &schema)); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	h := hosttest.New(t, "on_demand: false")
	for i, command := range []string{"with no daemon", "ls", "git reset --hard", "echo 'unclosed", strings.Repeat("x", 100_000)} {
		if i == 1 {
			h.MustStart(t)
		}
		out, _ := h.Command("sermo", "eval", "--json", command).Output()
		var decision any
		if err := errors.Join(json.Unmarshal(out, &decision), resolved.Validate(decision)); err != nil || len(out) > 2*events.MaxText {
			t.Errorf("%.20s: %v in %s", command, err, out)
		}
	}
}

func TestAFloodIsCutOffAndStarvesNoOperator(t *testing.T) {
	t.Parallel()
	h := hosttest.New(t, `services: {api: {command: [sleep, "600"]}}`)
	h.MustStart(t)
	flood := h.Command("setpriv", "--reuid=2003", "--regid=2003", "--clear-groups", "curl", "-s", "--parallel",
		"--unix-socket", h.Paths.Socket(), "-d", `{"command":"ls"}`, "http://sermo/v1/eval?[1-2000]")
	var answers strings.Builder
	if flood.Stdout = &answers; flood.Start() != nil {
		t.Fatal("cannot start curl")
	}
	h.Sermo(t, "request", "restart", "api")
	_ = flood.Wait()
	allowed, recorded := strings.Count(answers.String(), `"allow"`), strings.Count(h.Sermo(t, "events", "--type", "decision"), "\n")
	if !strings.Contains(answers.String(), "too many calls") || allowed != recorded || recorded < 1000 {
		t.Errorf("%d were allowed and %d recorded, of 2000", allowed, recorded)
	}
}
