package verify_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"

	"sermo/events"
	"sermo/signer/verify"
)

func (l *log) prove(t testing.TB, dir, name string) (*verify.Proof, []byte) {
	t.Helper()
	var lines [][]byte
	for _, line := range l.lines {
		if bytes.Contains(line, []byte(id(name))) {
			lines = append(lines, bytes.TrimSpace(line))
		}
	}
	p, err := verify.Prove(dir, l.key.Public(), l.head, id(name), lines)
	if err != nil {
		t.Fatal(err)
	}
	text, _ := json.Marshal(p)
	return p, text
}

// Each place in each tree is proved, after each amount of pruning, and checked by
// a Merkle library that sermo does not use as well.
func TestProofsAtEverySmallSize(t *testing.T) {
	for pruned := range 8 {
		l, dir := newLog(), t.TempDir()
		if pruned > 0 {
			for range pruned - 1 {
				l.commit()
			}
			l.lines = nil
			l.commit(&events.Event{Type: events.Pruned, Log: &events.LogChange{Through: l.tree.Size, Frontier: l.tree.Frontier()}})
		}
		for size := 1; size <= max(10, 32-16*pruned); size++ {
			fork, story := *l, ""
			for i := range size {
				story += fmt.Sprintf(" A%d:ask", i)
			}
			write(t, dir, "1.jsonl", fork.play(story).lines...)
			for i := range size {
				p, text := fork.prove(t, dir, fmt.Sprint("A", i))
				head, proven, err := verify.CheckProof(text, l.first.Public())
				if err != nil || len(proven) != 1 {
					t.Fatalf("request %d of %d: %v", i, size, err)
				}
				var path [][]byte
				for _, hash := range p.Events[0].Path {
					path = append(path, hash[:])
				}
				leaf := rfc6962.DefaultHasher.HashLeaf([]byte(p.Events[0].Line))
				if err := proof.VerifyInclusion(rfc6962.DefaultHasher, proven[0].Seq-1, head.Size, leaf, path, head.Root[:]); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
}

func TestProofShowsOneRequest(t *testing.T) {
	l := sample()
	dir := l.store(t)
	p, text := l.prove(t, dir, "A1")
	other, _ := l.prove(t, dir, "B1")
	if strings.Contains(string(text), id("B1")) {
		t.Error("the proof reveals another request")
	}
	_, _, err := verify.CheckProof(text, newLog().first.Public())
	expect(t, "another key", err, "not signed by this key")
	whole := p.Events
	for problem, lines := range map[string][]verify.ProvenLine{
		"":                      whole,
		"not a proof":           nil,
		"never requested":       whole[1:],
		"out of order":          {whole[0], whole[0]},
		"from another request":  {whole[0], other.Events[0]},
		"without an approved":   {whole[0], whole[2]},
		"not in the signed log": {whole[0], {Line: whole[1].Line, Path: whole[2].Path}},
	} {
		p.Events = lines
		text, _ := json.MarshalIndent(p, "", "  ")
		_, _, err := verify.CheckProof([]byte("\uFEFF"+strings.ReplaceAll(string(text), "\n", "\r\n")), l.first.Public())
		expect(t, "an edited proof", err, problem)
	}
}

// FuzzProof checks that no file proves a line which the log does not have.
func FuzzProof(f *testing.F) {
	l := sample()
	_, text := l.prove(f, l.store(f), "A1")
	for i := 0; i < len(text); i += 23 {
		f.Add(uint(i), []byte{text[i] ^ 1}, uint(1))
	}
	f.Add(uint(0), []byte{}, uint(0))
	f.Fuzz(func(t *testing.T, at uint, insert []byte, remove uint) {
		at %= uint(len(text))
		_, proven, _ := verify.CheckProof(slices.Concat(text[:at], insert, text[min(at+remove%999, uint(len(text))):]), l.first.Public())
		for _, e := range proven {
			if line, _ := json.Marshal(e); !bytes.Equal(append(line, '\n'), l.lines[e.Seq-1]) {
				t.Errorf("proved %s", line)
			}
		}
	})
}
