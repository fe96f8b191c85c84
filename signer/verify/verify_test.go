package verify_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/oklog/ulid/v2"

	"sermo/events"
	"sermo/signer"
	"sermo/signer/verify"
)

func sample() *log {
	return newLog().play("A1:ask, A1:yes B1:ask, A1:ok").rotate().play("B1:no B1:blocked")
}

var blamed = regexp.MustCompile(`^line (\d+) \(1\.jsonl:(\d+)\)(?:, \w+ \w+ after it through line (\d+))?`)

// suspects returns the lines that an error points at.
func suspects(err error) (first, last int) {
	match := blamed.FindStringSubmatch(fmt.Sprint(err))
	if match == nil || match[1] != match[2] {
		return 0, 0
	}
	first, _ = strconv.Atoi(match[1])
	last, _ = strconv.Atoi(match[3])
	return first, max(first, last)
}

func TestAnyChangedByteIsFound(t *testing.T) {
	l, dir, random := sample(), t.TempDir(), rand.New(rand.NewPCG(1, 1))
	for n, line := range l.lines {
		for i := range line {
			flip := byte(1) << random.IntN(8)
			line[i] ^= flip
			write(t, dir, "1.jsonl", l.lines...)
			_, err := verify.Log(dir, verify.Options{Key: l.first.Public()})
			if first, last := suspects(err); n+1 < first || n+1 > last || last-first > 3 {
				t.Errorf("line %d became %s: %v", n+1, line, err)
			}
			line[i] ^= flip
		}
	}
}

func TestAnyMovedLineIsFound(t *testing.T) {
	l, dir := sample(), t.TempDir()
	check := func(what string, bad int, lines [][]byte) {
		write(t, dir, "1.jsonl", lines...)
		_, err := verify.Log(dir, verify.Options{Key: l.first.Public()})
		if first, _ := suspects(err); first != bad {
			t.Errorf("%s, so that line %d is the first bad one: %v", what, bad, err)
		}
	}
	last := len(l.lines) - 1
	for i, line := range l.lines {
		if i > 0 && i < last {
			check("dropped", i+1, slices.Concat(l.lines[:i], l.lines[i+1:]))
		}
		check("repeated", i+2, slices.Concat(l.lines[:i+1], l.lines[i:]))
		check("a blank line", i+2, slices.Concat(l.lines[:i+1], [][]byte{{'\n'}}, l.lines[i+1:]))
		for k := range i {
			swapped := slices.Clone(l.lines)
			swapped[i], swapped[k] = swapped[k], line
			check("swapped", k+1, swapped)
		}
	}
	check("the first line dropped", 1, l.lines[1:])
	check("the last line dropped", last-1, l.lines[:last])
	check("CRLF", 1, [][]byte{bytes.ReplaceAll(bytes.Join(l.lines, nil), []byte("\n"), []byte("\r\n"))})
	check("an endless line", last+2, append(l.lines, bytes.Repeat([]byte{' '}, events.MaxLine+2)))
}

func TestPromises(t *testing.T) {
	for _, c := range []struct{ story, request, problem string }{
		{"A1:ask A2:ask B1:ask B1:yes A1:yes A1:failed A2:no A2:preflight_failed B1:ok", "", ""},
		{"01:ask 02:ask 02:yes 01:yes 02:ok 01:ok", "", ""},
		{"A1:ask A1:yes A2:ask, A1:interrupted A2:interrupted", "", ""},
		{"A1:ask A1:yes A1:ok A1:ok", "A1", "has a second outcome"},
		{"A1:ask A1:yes A1:ok A1:ask", "A1", "was requested twice"},
		{"A1:ask A1:ask", "A1", "was requested twice"},
		{"A1:yes", "A1", "was never requested"},
		{"A1:ask A1:ok", "A1", "ran without an approved verdict"},
		{"A1:ask A1:no A1:failed", "A1", "ran without an approved verdict"},
		{"01:ask 01:ok", "01", "ran without an approved verdict"},
		{"A1:ask A1:no A1:yes", "A1", "has a second verdict"},
		{"A1:ask A1:interrupted A1:yes", "A1", "has a verdict after its outcome"},
		{"A1:ask A1:yes A1:blocked", "A1", "was approved, yet ends as refused"},
		{"A1:ask A1:yes A1:", "A1", "has an outcome with no result"},
		{"A1:ask A2:ask A1:yes A2:yes A1:ok A2:ok", "A2", "overlaps request " + id("A1")},
		{"A1:ask A1:yes, A2:ask A2:no A2:blocked", "A1", "has no outcome"},
		{"A1:ask A1:no, A2:ask A2:yes A2:ok", "A1", "has no outcome"},
		{"A1:ask, A2:ask A2:yes", "A1", "has no outcome"},
		{"01:ask 01:yes B1:ask, B1:interrupted", "01", "has no outcome, though a later daemon"},
	} {
		r, err := newLog().play(c.story).verify(t, nil)
		if c.problem != "" {
			expect(t, c.story, err, "request "+id(c.request)+" "+c.problem)
		} else if err != nil || len(r.Open) > 0 || int(r.Requests) != strings.Count(c.story, "ask") {
			t.Errorf("%s: %+v, %v", c.story, r, err)
		}
	}
}

func TestPlansAreChecked(t *testing.T) {
	step := &events.Event{Type: events.Requested, Request: id("A1"), Source: events.Plan, Plan: id("P1"), Step: 1}
	_, err := newLog().commit(step).verify(t, nil)
	expect(t, "a step of no plan", err, "line 3 (1.jsonl:3): plan "+id("P1")+" is not open")
}

func TestRequestsInFlightAreOpen(t *testing.T) {
	r, err := newLog().play("A2:ask A1:ask 01:ask A2:yes, B1:ask B1:yes B1:ok 02:ask 02:yes 02:ok").verify(t, nil)
	if err != nil || len(r.Open) != 3 || r.Open[0].Request != id("A2") || r.Open[0].Approved == nil || r.Open[1].Approved != nil {
		t.Errorf("%+v, %v", r, err)
	}
}

// Callers choose ids too, so they come in any order.
func TestRepeatedIDIsFoundAmongMany(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	var es []*events.Event
	for i := range uint64(3500) {
		var u ulid.ULID
		_ = u.SetTime([]uint64{i + 5000, i + 5000, i + 4990, random.Uint64N(9000)}[random.IntN(4)])
		u[14], u[15] = byte(i>>8), byte(i)
		asked := &events.Event{Type: events.Requested, Request: u.String()}
		es = append(es, asked, &events.Event{Type: events.Outcome, Request: asked.Request, Result: events.Blocked})
	}
	l := newLog().commit(es...)
	if r, err := l.verify(t, nil); err != nil || r.Requests != 3500 {
		t.Fatalf("%+v, %v", r, err)
	}
	for range 8 {
		fork, again := *l, es[2*random.IntN(3500)]
		_, err := fork.commit(again).verify(t, nil)
		expect(t, "a repeat", err, again.Request+" was requested twice")
	}
}

func TestKeys(t *testing.T) {
	l := sample()
	retired := l.key
	l.rotate().play("A2:ask")
	if r, err := l.verify(t, nil); err != nil || r.Rotations != 2 {
		t.Errorf("with the first key: %+v, %v", r, err)
	}
	for _, c := range []struct {
		key     signer.PublicKey
		problem string
	}{
		{retired.Public(), ""},
		{l.key.Public(), ""},
		{signer.NewKey().Public(), "not signed by this key"},
		{signer.PublicKey{Key: l.key.Public().Key, Origin: "another"}, "not signed by this key"},
	} {
		_, err := verify.Log(l.store(t), verify.Options{Key: c.key})
		expect(t, "another key", err, c.problem)
	}

	for _, key := range []signer.Key{l.first, retired} {
		fork := *l
		fork.key = key
		_, err := fork.play("B2:ask").verify(t, nil)
		expect(t, "a retired key signs", err, "had been retired")
		_, err = fork.rotate().verify(t, nil)
		expect(t, "a retired key hands over", err, "not signed by this key")
	}
}

func TestHeldCheckpoint(t *testing.T) {
	l := newLog()
	var forks []log
	for _, story := range []string{"A1:ask", "A1:yes A1:ok", "B1:ask"} {
		forks = append(forks, *l.play(story))
		forks = append(forks, *l.rotate())
	}
	for i, early := range forks {
		_, err := l.verify(t, &early.head)
		expect(t, "an earlier checkpoint", err, "")
		if i < len(forks)-1 {
			_, err = early.verify(t, &l.head)
			expect(t, "cut back", err, "cut back")
			_, err = early.play(strings.Repeat(",", 20)).verify(t, &forks[i+1].head)
			expect(t, "rewritten", err, "rewritten")
		}
	}
	_, err := l.verify(t, &newLog().head)
	expect(t, "a stranger's checkpoint", err, "not signed by this key")
}

func TestPrunedIsToldFromMissing(t *testing.T) {
	l := newLog().play("A1:ask A1:yes A1:ok")
	cut, dir := len(l.lines), t.TempDir()
	record := &events.Event{Type: events.Pruned, Log: &events.LogChange{Through: l.tree.Size, Frontier: l.tree.Frontier()}}
	key := verify.Options{Key: l.first.Public()}
	forger := *l
	write(t, dir, "2.jsonl", l.play("B1:ask").lines[cut:]...)
	_, err := verify.Log(dir, key)
	expect(t, "no record", err, "events 1 to 6 are missing")

	unsigned := forger.commit(record).lines[cut]
	for _, name := range []string{"0.jsonl", "3.jsonl"} {
		write(t, dir, name, unsigned)
		if _, err = verify.Log(dir, key); err == nil {
			t.Errorf("a forged record in %s passes", name)
		}
		_ = os.Remove(filepath.Join(dir, name))
	}

	write(t, dir, "3.jsonl", l.commit(record).lines[cut+2:]...)
	write(t, dir, "1.jsonl", []byte("anything\n"))
	if r, err := verify.Log(dir, key); err != nil || r.First != 7 || !slices.Equal(r.Skipped, []string{"1.jsonl"}) {
		t.Errorf("a signed record: %+v, %v", r, err)
	}
}

func TestNothingToVerify(t *testing.T) {
	l, dir := newLog(), t.TempDir()
	key := verify.Options{Key: l.first.Public()}
	_, err := verify.Log(dir, key)
	expect(t, "no file", err, "empty")
	write(t, dir, "1.jsonl")
	_, err = verify.Log(dir, key)
	expect(t, "no line", err, "empty")
	write(t, dir, "1.jsonl", l.lines[0])
	_, err = verify.Log(dir, key)
	expect(t, "no checkpoint", err, "unsigned")
	_, err = l.commit(&events.Event{Type: events.Opened, Log: &events.LogChange{Format: signer.Format + 1}}).verify(t, nil)
	expect(t, "a later format", err, "needs a newer sermo")
}
