package sink

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sermo/config"
	"sermo/events"
	"sermo/signer/journal"
)

// seal lets damage change the lines of each file of the log, seals it, and returns them as they were.
func (r *rig) seal(damage func(lines [][]byte)) (whole string) {
	r.ok(r.Close())
	files, _ := filepath.Glob(r.Paths.Journal() + "/*.jsonl")
	for _, file := range files {
		text, err := os.ReadFile(file)
		r.ok(err)
		whole += string(text)
		lines := slices.Collect(bytes.Lines(text))
		damage(lines)
		r.ok(os.WriteFile(file, bytes.Join(lines, nil), 0o600))
	}
	_, err := journal.Seal(r.Options)
	r.ok(err)
	r.openLog(r.Options)
	return whole
}

// rest runs a file sink until it has caught up, and returns what it wrote of sealed logs.
func (r *rig) rest() (string, Status) {
	file := filepath.Join(r.TempDir(), "copy")
	r.start(config.Sink{File: config.Path(file)})
	status := r.await(caughtUp)
	text, _ := os.ReadFile(file)
	newest := bytes.LastIndex(text, []byte(`{"seq":1,"type":"opened"`))
	r.wantAll(string(text[newest:]), 1)
	return string(text[:newest]), status
}

func TestASinkGetsTheRestOfEachSealedLog(t *testing.T) {
	r := newRig(t)
	got := r.copied()
	r.alert("first")
	want := r.seal(func([][]byte) {})
	r.alert("second")
	want += r.seal(func(lines [][]byte) {
		lines[len(lines)-1] = fmt.Appendf(nil, `%s{"seq":%d,"type":"alert","message":"never signed"}`+"\n", lines[len(lines)-1], len(lines)+1)
	})

	r.start(config.Sink{File: "/dev/null/unreachable"})
	_, newest := r.Bounds()
	if s := r.await(failing); s.Delivered != 0 || s.Lag != newest+uint64(strings.Count(want, "\n")-strings.Count(got, "\n")) {
		t.Errorf("the status is %+v", s)
	}
	r.set.Close()

	rest, status := r.rest()
	if got += rest; got != want || status.Lost != 0 {
		t.Errorf("it lost %d and got\n%s\nnot\n%s", status.Lost, got, want)
	}
}

func TestOnlyDamagedLinesOfASealedLogAreLost(t *testing.T) {
	seq := regexp.MustCompile(`^\{"seq":\d+`)
	damages := []func(line []byte) []byte{
		func([]byte) []byte { return nil },
		func(line []byte) []byte { return append(line[:len(line)/2], '\n') },
		func(line []byte) []byte { return bytes.Replace(line, []byte(`"type"`), []byte(`"reason":7,"type"`), 1) },
		func(line []byte) []byte { return seq.ReplaceAll(line, []byte(`{"seq":1`)) },
		func(line []byte) []byte { return seq.ReplaceAll(line, []byte(`{"seq":62`)) },
		func(line []byte) []byte { return seq.ReplaceAll(line, []byte(`{"seq":4000`)) },
	}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
			got := r.copied()
			for range 20 {
				r.alert("one", "two")
			}
			var damaged []string
			want := r.seal(func(lines [][]byte) {
				for i := 2 + random.IntN(4); i < len(lines); i += 1 + random.IntN(6) {
					if !bytes.HasPrefix(lines[i], []byte(`{"seq":62,`)) { // the last, which one of the damages would leave whole
						damaged = append(damaged, string(lines[i]))
						lines[i] = damages[random.IntN(len(damages))](lines[i])
					}
				}
			})
			for _, line := range damaged {
				want = strings.Replace(want, line, "", 1)
			}
			rest, status := r.rest()
			if got += rest; got != want || status.Lost != uint64(len(damaged)) || !strings.Contains(status.Problem, "missing from the sealed log") {
				t.Errorf("%d lines were damaged, the status is %+v, and it got\n%s\nnot\n%s", len(damaged), status, got, want)
			}
		})
	}
}

func TestASpanInASealedLogKnowsItsBeginning(t *testing.T) {
	r := newRig(t)
	url, taken := r.serve(func(http.ResponseWriter, *http.Request, string) int { return http.StatusOK })
	trace := func() {
		r.set = NewSet(r, r.dir)
		r.set.Configure(config.Delivery{Traces: &config.Traces{OTLP: url}})
		r.await(caughtUp)
		r.set.Close()
	}
	request := &events.Event{Type: events.Requested, Request: events.NewID(), Service: "api", Action: events.Start, Actor: &events.Actor{User: "deploy"}}
	r.ok(r.Append(request))
	r.alert("between")
	trace()
	r.ok(r.Append(request.Reply(events.Outcome)))
	r.seal(func([][]byte) {})
	if trace(); strings.Count(taken(), `"start api"`) != 1 || !strings.Contains(taken(), "deploy") {
		t.Errorf("it got %s", taken())
	}
}
