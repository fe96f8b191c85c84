package e2e

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/hosttest"
	"sermo/config"
	"sermo/events"
	"sermo/projector"
)

// Any mix of concurrent requests, repeats and locks gives one outcome for each id,
// and replaying the log gives the state that the daemon had folded live.
func TestConcurrentRequests(t *testing.T) {
	t.Parallel()
	h := hosttest.New(t, `
services:
  a: {command: [$FIXTURE], reload: {signal: HUP}}
  b: {command: [sleep, "600"], needs: [a]}
  c: {command: [sleep, "600"], preflight: {never: {file: never}}}
  d: {command: [/no/such/program]}
`)
	h.MustStart(t)
	random := rand.New(rand.NewPCG(2027, 1))
	var outcomes sync.Map
	var callers sync.WaitGroup
	for range 150 {
		r := api.Request{ID: events.NewID(), Service: string(rune('a' + random.IntN(4))), Action: events.Actions[random.IntN(len(events.Actions))]}
		if random.IntN(20) == 0 {
			callers.Go(func() {
				_ = h.Client().Post(t.Context(), "/v1/lock", api.Lock{Service: r.Service, TTL: config.Duration(5e6)}, new(events.Event))
			})
		}
		for range 1 + random.IntN(3) {
			callers.Go(func() {
				var outcome events.Event
				if err := h.Client().Post(t.Context(), "/v1/requests", r, &outcome); err != nil {
					t.Error(err)
				}
				if first, _ := outcomes.LoadOrStore(r.ID, outcome.Seq); first != outcome.Seq || outcome.Request != r.ID {
					t.Errorf("request %s was answered with events %d and %d", r.ID, first, outcome.Seq)
				}
			})
		}
	}
	callers.Wait()
	if err := h.End(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if report, err := h.Verify(); err != nil || report.Requests < 150 || len(report.Open) > 0 {
		t.Fatalf("%+v, %v", report, err)
	}

	stored, err := os.ReadFile(h.Paths.State.Join("snapshot"))
	if err != nil {
		t.Fatal(err)
	}
	_, snapshot, _ := strings.Cut(string(stored), "\n")
	live, err := projector.Restore([]byte(snapshot))
	if err != nil {
		t.Fatal(err)
	}
	replayed := projector.New()
	for line := range events.Lines(h.Journal(t)) {
		var e events.Event
		if err := json.Unmarshal(line, &e); err == nil && e.Seq <= live.Seq {
			replayed.Apply(&e)
		}
	}
	if !reflect.DeepEqual(replayed.Snapshot(), live.Snapshot()) {
		t.Errorf("replay gave\n%s\nand the live fold\n%s", replayed.Snapshot(), snapshot)
	}
}

func TestATerminalShowsWhatASlowActionWaitsFor(t *testing.T) {
	t.Parallel()
	h := hosttest.New(t, `services: {api: {command: [sleep, "600"], postflight: {warm: {file: warm, timeout: 1m}}}}`)
	h.MustStart(t)
	tmux := func(args ...string) string {
		out, _ := h.Command("tmux", append([]string{"-u", "-S", h.Dir + "/tmux"}, args...)...).CombinedOutput()
		return string(out)
	}
	shows := func(text string) {
		t.Helper()
		if err := hosttest.Eventually(func() error {
			if screen := tmux("capture-pane", "-p"); !strings.Contains(screen, text) {
				return &api.Error{Message: screen}
			}
			return nil
		}); err != nil {
			t.Fatalf("the screen lacks %q:\n%v", text, err)
		}
	}
	tmux("new-session", "-d", "-x", "100", "sh", "-c", "trap : INT; sermo request start api; exec cat")
	defer tmux("kill-server")
	shows(`api: start is waiting for postflight "warm"`)
	tmux("send-keys", "C-c")
	shows("the request carries on")
}
