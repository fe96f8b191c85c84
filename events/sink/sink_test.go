package sink

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/signer/journal"
)

// rig is a real journal and a set of sinks on it.
type rig struct {
	*testing.T
	*journal.Journal
	dir        string
	set        *Set
	configured uint64
}

func (r *rig) Began(*events.Event) (*events.Event, error) { return nil, nil }
func (r *rig) Configured() (uint64, error)                { return r.configured, nil }

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, dir: t.TempDir()}
	r.newLog()
	return r
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) newLog() {
	r.openLog(journal.Options{Paths: config.Paths{State: config.Path(r.TempDir()), Runtime: config.Path(r.TempDir())}, SegmentSize: 4096})
}

func (r *rig) openLog(o journal.Options) {
	log, err := journal.Open(o)
	r.ok(err)
	r.Journal = log
	r.Cleanup(func() { _ = log.Close() })
}

func (r *rig) secret(text string) config.Path {
	r.ok(os.WriteFile(r.dir+"/secret", []byte(text), 0o600))
	return config.Path(r.dir + "/secret")
}

func (r *rig) alert(messages ...string) {
	var all []*events.Event
	for _, message := range messages {
		all = append(all, &events.Event{Type: events.Alert, Rule: "test", Message: message})
	}
	r.ok(r.Append(all...))
}

// start starts the one sink, as a new daemon would.
func (r *rig) start(spec config.Sink) {
	r.set = NewSet(r, r.dir)
	r.set.Configure(config.Delivery{Sinks: config.Sinks{"s": spec}})
	r.Cleanup(r.set.Close)
}

func (r *rig) await(wanted func(Status) bool) Status {
	r.Helper()
	for giveUp := time.After(time.Minute); ; {
		s := r.set.Status()[0]
		if wanted(s) {
			return s
		}
		select {
		case <-time.After(5 * time.Millisecond):
		case <-giveUp:
			r.Fatalf("the status stays %+v", s)
		}
	}
}

func caughtUp(s Status) bool { return s.Lag == 0 && !s.Failing }
func failing(s Status) bool  { return s.Failing }

// serve answers each body as judge says, and returns those that got a 200.
func (r *rig) serve(judge func(w http.ResponseWriter, call *http.Request, body string) int) (url config.Endpoint, taken func() string) {
	var mu sync.Mutex
	var all string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		body, _ := io.ReadAll(call.Body)
		mu.Lock()
		defer mu.Unlock()
		answer := httptest.NewRecorder()
		status := judge(answer, call, string(body))
		if status == http.StatusOK {
			all += string(body) + "\n"
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(status)
		_, _ = answer.Body.WriteTo(w)
	}))
	r.Cleanup(server.Close)
	return config.Endpoint(server.URL), func() string {
		mu.Lock()
		defer mu.Unlock()
		return all
	}
}

// wantAll checks that the lines of text, each an event or one in an envelope, are
// the log from the given seq on, each once.
func (r *rig) wantAll(text string, next uint64) {
	r.Helper()
	for line := range strings.Lines(text) {
		var m struct {
			Seq   uint64
			Event struct{ Seq uint64 }
		}
		if r.ok(json.Unmarshal([]byte(line), &m)); max(m.Seq, m.Event.Seq) != next {
			r.Fatalf("got %s in place of event %d", line, next)
		}
		next++
	}
	if _, last := r.Bounds(); next != last+1 {
		r.Fatalf("got %d of %d events", next-1, last)
	}
}

// joined returns the native lines in the envelopes of text, with parts put together again.
func (r *rig) joined(text string) (lines string) {
	var whole []byte
	for envelope := range strings.Lines(text) {
		var m struct{ Event json.RawMessage }
		var e struct {
			Part, Parts int
			Data        []byte
		}
		r.ok(json.Unmarshal([]byte(envelope), &m))
		r.ok(json.Unmarshal(m.Event, &e))
		switch e.Part {
		case 0:
			whole = m.Event
		case 1:
			whole = e.Data
		default:
			whole = append(whole, e.Data...)
		}
		if e.Part == e.Parts {
			lines += string(whole) + "\n"
		}
	}
	return lines
}

// The receiver objects to a word, has a limit below the sink's or none, and fails once between two parts.
func TestALargeOrRejectedEventGoesInParts(t *testing.T) {
	for _, limit := range []int{3000, 100_000, 8 << 20} {
		for _, kind := range []string{"hec", "webhook"} {
			t.Run(fmt.Sprint(kind, limit), func(t *testing.T) {
				r := newRig(t)
				failed := false
				url, taken := r.serve(func(_ http.ResponseWriter, _ *http.Request, body string) int {
					switch {
					case strings.Contains(body, "poison"):
						return http.StatusBadRequest
					case len(body) > limit:
						return http.StatusRequestEntityTooLarge
					case !failed && strings.Contains(body, `"part":2,`):
						failed = true
						return http.StatusServiceUnavailable
					}
					return http.StatusOK
				})
				r.alert(slices.Insert(slices.Repeat([]string{"fine"}, 40), 17, "poison")...)
				r.ok(r.Append(&events.Event{Type: events.Unfrozen, Message: strings.Repeat("x", 600<<10)}))
				want := r.copied()
				r.ok(os.Remove(r.dir + "/s.json"))
				spec := config.Sink{HEC: url}
				if kind == "webhook" {
					spec = config.Sink{Webhook: url, Filter: config.SinkFilter{MinSeverity: "info"}}
				}
				r.start(spec)
				if s := r.await(caughtUp); s.Problem != "" {
					t.Errorf("the status is %+v", s)
				}
				if got := r.joined(taken()); got != want || len(want) < 600<<10 {
					t.Errorf("the receiver has %d bytes of the log's %d", len(got), len(want))
				}
			})
		}
	}
}

// Whatever the answer, nothing is skipped, no redirect is followed and no secret shown.
func TestARefusingReceiverLosesNothing(t *testing.T) {
	for _, refusal := range []int{301, 307, 400, 401, 404, 429, 503} {
		t.Run(fmt.Sprint(refusal), func(t *testing.T) {
			r := newRig(t)
			var mended atomic.Bool
			url, taken := r.serve(func(w http.ResponseWriter, call *http.Request, body string) int {
				if call.URL.Path == "/elsewhere" || call.Header.Get("Authorization") != "Bearer s3cr3t/t0k3n" {
					t.Errorf("%s was called with %q", call.URL, call.Header)
				}
				if mended.Load() && !strings.Contains(body, "leaf_hash") {
					return http.StatusOK
				}
				w.Header().Set("Location", "/elsewhere")
				fmt.Fprint(w, "\x1b[2J", call.URL, strings.ReplaceAll(call.Header.Get("Authorization"), "/", `\/`)[6:])
				return refusal
			})
			r.alert("one", "two")
			r.start(config.Sink{Webhook: url + "/h00k?k=qu3ry", Filter: config.SinkFilter{MinSeverity: "info"}, TokenFile: r.secret("s3cr3t/t0k3n")})
			s := r.await(failing)
			shown := slices.ContainsFunc([]string{"s3cr3t", "t0k3n", "h00k", "qu3ry", "\x1b"}, func(word string) bool { return strings.Contains(s.Problem, word) })
			if shown || s.Delivered != 0 || !strings.Contains(s.Problem, fmt.Sprint("answered ", refusal)) {
				t.Errorf("the status is %+v", s)
			}
			mended.Store(true)
			if s := r.await(caughtUp); s.Problem != "" {
				t.Errorf("the status is %+v", s)
			}
			r.wantAll(taken(), 1)
		})
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	r := newRig(t)
	var refused time.Time
	url, _ := r.serve(func(w http.ResponseWriter, _ *http.Request, _ string) int {
		if refused.IsZero() || time.Since(refused) < time.Second { // each early call starts the wait again
			refused = time.Now()
			w.Header().Set("Retry-After", "1")
			return http.StatusTooManyRequests
		}
		return http.StatusOK
	})
	r.start(config.Sink{OTLP: url})
	r.await(caughtUp)
	for header, want := range map[string]time.Duration{"": 0, "-1": 0, "7": 7 * time.Second, "99999999999": time.Hour, "Fri, 01 Jan 2100 00:00:00 GMT": time.Hour} {
		if got := retryAfter(header); got != want {
			t.Errorf("%q is %s, want %s", header, got, want)
		}
	}
}

func TestAPartialSuccessIsShown(t *testing.T) {
	r := newRig(t)
	url, _ := r.serve(func(w http.ResponseWriter, _ *http.Request, _ string) int {
		_, _ = io.WriteString(w, `{"partialSuccess":{"rejectedLogRecords":"2","errorMessage":"too old"}}`)
		return http.StatusOK
	})
	r.start(config.Sink{OTLP: url})
	if s := r.await(caughtUp); s.Lost != 2 || !strings.Contains(s.Problem, "too old") {
		t.Errorf("the status is %+v", s)
	}
}

func TestANewWebhookGetsOnlyNewAlerts(t *testing.T) {
	r := newRig(t)
	url, taken := r.serve(func(http.ResponseWriter, *http.Request, string) int { return http.StatusOK })
	r.alert("ancient")
	_, r.configured = r.Bounds()
	r.start(config.Sink{Webhook: url})
	r.set.Close()
	r.alert("while it was down")
	r.ok(r.Append(&events.Event{Type: events.Unfrozen}))
	_, r.configured = r.Bounds()
	r.start(config.Sink{Webhook: url})
	r.await(caughtUp)
	if got := taken(); strings.Count(got, "\n") != 1 || !strings.Contains(got, `"message":"test: while it was down"`) {
		t.Errorf("it got %s", got)
	}
}

// copied runs a file sink until it has all there is, and returns what it wrote.
func (r *rig) copied() string {
	file := filepath.Join(r.TempDir(), "copy")
	r.start(config.Sink{File: config.Path(file)})
	r.set.Close()
	text, _ := os.ReadFile(file)
	return string(text)
}

func TestACursorInDoubtStartsAgain(t *testing.T) {
	r := newRig(t)
	r.wantAll(r.copied(), 1)
	r.alert("next")
	r.wantAll(r.copied(), 3)
	for _, cursor := range []string{"", `{"origin":`, fmt.Sprintf(`{"origin":%q,"seq":99}`, r.Origin())} {
		r.ok(os.WriteFile(r.dir+"/s.json", []byte(cursor), 0o600))
		r.wantAll(r.copied(), 1)
	}
	r.newLog()
	r.alert("a", "longer", "log")
	r.wantAll(r.copied(), 1)
}

func TestPrunedEventsAreAccountedFor(t *testing.T) {
	r := newRig(t)
	r.copied()
	for range 3 {
		r.alert(strings.Repeat("x", 5000))
	}
	r.ok(r.Prune(time.Now().Add(time.Hour), 6, []byte("{}")))
	r.wantAll(r.copied(), 7)
	if s := r.set.Status()[0]; s.Lost != 4 || !strings.Contains(s.Problem, "events 3 to 6 were pruned") {
		t.Errorf("the status is %+v", s)
	}
}

// Receivers hang up at once, or after some lines, with megabytes still on their way.
func TestSyslogResendsWhatWasNotRead(t *testing.T) {
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": "log.sock"} {
		t.Run(network, func(t *testing.T) {
			r := newRig(t)
			if network == "unix" {
				address = filepath.Join(r.dir, address)
			}
			listener, err := net.Listen(network, address)
			r.ok(err)
			r.alert(slices.Repeat([]string{strings.Repeat("x", 1000)}, 3000)...)
			read := make(chan string)
			go func() {
				var text strings.Builder
				seen := map[string]bool{}
				for limits := []int{0, 10, 0, 5000, 600}; ; limits = append(limits[1:], 5000) {
					conn, err := listener.Accept()
					if err != nil {
						read <- text.String()
						return
					}
					for lines, n := bufio.NewScanner(conn), 0; n < limits[0] && lines.Scan(); n++ {
						if line := lines.Text(); !seen[line] {
							seen[line] = true
							_, event, _ := strings.Cut(line, " {")
							fmt.Fprintf(&text, "{%s\n", event)
						}
					}
					_ = conn.Close()
				}
			}()
			r.start(config.Sink{Syslog: config.SyslogURL(network + "://" + listener.Addr().String())})
			r.await(caughtUp)
			r.ok(listener.Close())
			r.wantAll(<-read, 1)
		})
	}
}
