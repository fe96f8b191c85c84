package journal_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/rfc6962"
	"golang.org/x/mod/sumdb/note"

	"sermo/config"
	"sermo/events"
	"sermo/signer"
	"sermo/signer/journal"
	"sermo/signer/verify"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scratch returns the options of a journal with small files, in memory: these
// tests model what a sync does rather than wait for it.
func scratch(t testing.TB) journal.Options {
	dir, err := os.MkdirTemp("/dev/shm", "sermo-journal-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.Mkdir(dir+"/run", 0o700))
	return journal.Options{Paths: config.Paths{State: config.Path(dir + "/state"), Runtime: config.Path(dir + "/run")}, SegmentSize: 2000}
}

func open(t testing.TB, o journal.Options) *journal.Journal {
	t.Helper()
	j, err := journal.Open(o)
	must(t, err)
	t.Cleanup(func() { _ = j.Close() })
	return j
}

func request(service string) []*events.Event {
	asked := &events.Event{Type: events.Requested, Request: events.NewID(), Service: service, Action: events.Restart}
	verdict, outcome := asked.Reply(events.Verdict), asked.Reply(events.Outcome)
	verdict.Approved, outcome.Result = new(true), events.OK
	return []*events.Event{asked, verdict, outcome}
}

func fill(t testing.TB, j *journal.Journal, requests int) {
	t.Helper()
	for i := range requests {
		must(t, j.Append(request(fmt.Sprint("s", i%3))...))
	}
}

func glob(pattern ...string) []string {
	paths, _ := filepath.Glob(filepath.Join(pattern...))
	return paths
}

func stored(t testing.TB, dir string) (lines [][]byte) {
	for _, path := range glob(dir, "*.jsonl") {
		data, err := os.ReadFile(path)
		must(t, err)
		lines = slices.AppendSeq(lines, events.Lines(data))
	}
	return lines
}

func verifyIn(dir, pub string, held *signer.Checkpoint) (*verify.Report, error) {
	text, _ := os.ReadFile(pub)
	key, err := signer.ParsePublicKey(text)
	if err != nil {
		return nil, err
	}
	return verify.Log(dir, verify.Options{Key: key, Held: held})
}

func verified(t testing.TB, o journal.Options, held *signer.Checkpoint) *verify.Report {
	t.Helper()
	r, err := verifyIn(o.Paths.Journal(), o.Paths.PublicKey(), held)
	must(t, err)
	return r
}

func find(t testing.TB, j *journal.Journal, q journal.Query) (lines [][]byte) {
	t.Helper()
	_, err := j.Find(q, func(line []byte) error {
		lines = append(lines, bytes.Clone(line))
		return nil
	})
	must(t, err)
	return lines
}

func TestGroupCommit(t *testing.T) {
	const writers, each = 32, 20
	o := scratch(t)
	var syncs atomic.Int64
	o.SegmentSize, o.Fault = 50_000, func(op, _ string) error {
		if op == "sync" {
			syncs.Add(1)
			<-time.After(200 * time.Microsecond) // a disk
		}
		return nil
	}
	j := open(t, o)
	reader, err := j.Read(0)
	must(t, err)
	defer reader.Close()
	var acknowledged [writers][]*events.Event
	var all sync.WaitGroup
	for w := range writers {
		all.Go(func() {
			for i := range each {
				es := request(fmt.Sprint("s", w))
				if err := j.Append(es...); err != nil || es[2].Seq != es[0].Seq+2 {
					t.Errorf("events %d to %d: %v", es[0].Seq, es[2].Seq, err)
				}
				acknowledged[w] = append(acknowledged[w], es...)
				if j.Append(&events.Event{Type: events.Alert, Service: `a"b`}) == nil {
					t.Error("an unreadable event was recorded")
				}
				if w == 0 && i%5 == 0 {
					_, err := j.Rotate(nil)
					if _, live := verifyIn(o.Paths.Journal(), o.Paths.PublicKey(), nil); err != nil || live != nil {
						t.Error(err, live)
					}
				}
			}
		})
	}
	var followed []byte
	for bytes.Count(followed, []byte(`"outcome"`)) < writers*each {
		block, err := reader.Next(t.Context())
		must(t, err)
		followed = append(followed, block...)
	}
	all.Wait()

	lines := stored(t, o.Paths.Journal())
	for _, want := range slices.Concat(acknowledged[:]...) {
		if got, _ := events.Decode(lines[want.Seq-1]); got.Request != want.Request || got.Type != want.Type {
			t.Fatalf("line %d is not the event that was given that seq", want.Seq)
		}
	}
	if !bytes.HasPrefix(append(bytes.Join(lines, []byte{'\n'}), '\n'), followed) {
		t.Error("a reader saw something else than the files hold")
	}
	if r := verified(t, o, nil); r.Requests != writers*each || syncs.Load() > writers*each/2 {
		t.Errorf("%d requests in %d syncs", r.Requests, syncs.Load())
	}
	if _, err := journal.Open(o); !errors.Is(err, journal.ErrBusy) {
		t.Errorf("a second writer: %v", err)
	}
}

// This is the verifier of docs/audit.md, from other people's libraries.
func TestOtherLibrariesAcceptEveryCheckpoint(t *testing.T) {
	o := scratch(t)
	fill(t, open(t, o), 40)
	text, _ := os.ReadFile(o.Paths.PublicKey())
	key, err := note.NewVerifier(strings.TrimSpace(string(text)))
	must(t, err)
	tree, checkpoints := (&compact.RangeFactory{Hash: rfc6962.DefaultHasher.HashChildren}).NewEmptyRange(0), 0
	for _, line := range stored(t, o.Paths.Journal()) {
		if e, _ := events.Decode(line); e.Type == events.Checkpoint {
			opened, err := note.Open([]byte(e.Note), note.VerifierList(key))
			must(t, err)
			root, _ := tree.GetRootHash(nil)
			if want := fmt.Sprintf("%s\n%d\n%s\n", key.Name(), tree.End(), base64.StdEncoding.EncodeToString(root)); opened.Text != want {
				t.Errorf("the log signs %q, want %q", opened.Text, want)
			}
			checkpoints++
		}
		must(t, tree.Append(rfc6962.DefaultHasher.HashLeaf(line), nil))
	}
	if checkpoints != 41 {
		t.Errorf("%d checkpoints", checkpoints)
	}
}

func TestFindAgreesWithAScan(t *testing.T) {
	o, random := scratch(t), rand.New(rand.NewPCG(3, 3))
	j := open(t, o)
	fill(t, j, 30)
	must(t, j.Append(&events.Event{Type: events.Alert, Service: "outcome", Message: strings.Repeat("long ", 70_000)}))
	fill(t, j, 10)
	lines := stored(t, o.Paths.Journal())
	var all []*events.Event
	for _, line := range lines {
		e, _ := events.Decode(line)
		all = append(all, e)
	}
	compare := func() {
		t.Helper()
		for range 60 {
			pick := func() *events.Event { return all[random.IntN(len(all))] }
			q, e := journal.Query{Last: random.IntN(2) * random.IntN(30)}, pick()
			for _, set := range []func(){
				func() { q.Request = e.Request }, func() { q.Service = e.Service }, func() { q.Since = pick().Time },
				func() { q.Types = []events.Type{e.Type, pick().Type} },
			} {
				if random.IntN(3) == 0 {
					set()
				}
			}
			var want [][]byte
			begun := false
			for i, e := range all {
				begun = begun || !e.Time.Before(q.Since)
				if begun && (q.Request == "" || q.Request == e.Request) && (q.Service == "" || q.Service == e.Service) &&
					(q.Types == nil && e.Type != events.Checkpoint || slices.Contains(q.Types, e.Type)) {
					want = append(want, lines[i])
				}
			}
			if q.Last > 0 {
				want = want[max(0, len(want)-q.Last):]
			}
			if got := find(t, j, q); !slices.EqualFunc(got, want, bytes.Equal) {
				t.Fatalf("%+v found %d lines, want %d", q, len(got), len(want))
			}
		}
	}
	spoil := func() {
		for _, path := range glob(o.Paths.State.Join("index"), "*") {
			data, _ := os.ReadFile(path)
			at := random.IntN(len(data))
			flipped := bytes.Clone(data)
			flipped[at] ^= 1
			must(t, os.WriteFile(path, [][]byte{data[:at], make([]byte, len(data)), flipped, flipped}[random.IntN(4)], 0o600))
		}
	}
	compare()
	for _, harm := range []func(){func() {}, spoil, func() { must(t, os.RemoveAll(o.Paths.State.Join("index"))) }} {
		must(t, j.Close())
		harm()
		j = open(t, o)
		compare()
		harm()
		compare()
	}
	for after := range uint64(len(lines)) {
		reader, err := j.Read(after)
		must(t, err)
		if block, err := reader.Next(context.Background()); err != nil || !bytes.HasPrefix(block, lines[after]) {
			t.Fatalf("after %d: %.40s, %v", after, block, err)
		}
		must(t, reader.Close())
	}
}

func TestRetention(t *testing.T) {
	o := scratch(t)
	j := open(t, o)
	var held []signer.Checkpoint
	straddling := request("slow")
	must(t, j.Append(straddling[:2]...))
	for round := range 3 {
		var cutoff time.Time
		for i := range 8 {
			fill(t, j, 1)
			if head, _ := j.Head(); i == 5 {
				cutoff = time.Now()
			} else {
				held = append(held, head)
			}
		}
		_, err := j.Rotate(nil)
		must(t, err)
		before, last := j.Bounds()
		must(t, j.Prune(cutoff, before, nil))
		if first, _ := j.Bounds(); first != before {
			t.Fatal("pruned what a sink has yet to get")
		}
		recent := find(t, j, journal.Query{Since: cutoff, Types: []events.Type{events.Outcome}})
		state := fmt.Sprintf(`{"round":%d}`, round)
		must(t, j.Prune(cutoff, last, []byte(state)))
		must(t, j.Close())
		j = open(t, o)
		first, _ := j.Bounds()
		if first <= before || string(j.PrunedState()) != state || len(find(t, j, journal.Query{Since: cutoff, Types: []events.Type{events.Outcome}})) != len(recent) {
			t.Fatalf("the log begins at %d with the state %s", first, j.PrunedState())
		}
		for _, head := range held {
			if r := verified(t, o, &head); r.First != first || r.Rotations != round+1 || len(r.Open) != 1 {
				t.Fatalf("%+v", r)
			}
		}
	}
	must(t, j.Append(straddling[2]))
	head, key := j.Head()
	id := straddling[0].Request
	if _, err := verify.Prove(o.Paths.Journal(), key, head, id, find(t, j, journal.Query{Request: id})); !errors.Is(err, verify.ErrPruned) {
		t.Errorf("proving half a request: %v", err)
	}

	// Once everything has aged out, an idle journal stops changing.
	must(t, j.Prune(time.Now(), head.Size+1, nil))
	_, last := j.Bounds()
	must(t, j.Prune(time.Now(), last, nil))
	if lines := stored(t, o.Paths.Journal()); len(lines) != 2 || verified(t, o, &held[0]).Through != last {
		t.Errorf("%d lines are left", len(lines))
	}

	must(t, os.Remove(glob(o.Paths.Journal(), "*.hashes")[0]))
	if _, err := verifyIn(o.Paths.Journal(), o.Paths.PublicKey(), &held[0]); err == nil {
		t.Error("a pruned checkpoint is accepted without the hashes that lead to it")
	}
}
