package verify_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"sermo/events"
	"sermo/signer"
	"sermo/signer/verify"
)

const origin = "sermo/test/01JGJ8ZQ5N7V3K9W2X4Y6A8B0C"

// log signs whatever it is given, as a faulty daemon or a thief of its key would.
type log struct {
	first, key signer.Key
	tree       signer.Tree
	lines      [][]byte // each with its newline
	head       signer.Checkpoint
}

func newLog() *log {
	key := signer.NewKey()
	l := &log{first: key, key: key}
	return l.commit(&events.Event{Type: events.Opened, Log: &events.LogChange{Format: signer.Format, Origin: origin}})
}

func (l *log) add(line []byte) {
	l.tree.Add(tlog.RecordHash(line))
	l.lines = append(slices.Clip(l.lines), append(line, '\n')) // so that a copy of l is a fork
}

func (l *log) commit(es ...*events.Event) *log {
	for _, e := range es {
		e.Seq = l.tree.Size + 1
		line, _ := json.Marshal(e)
		l.add(line)
	}
	s, _ := l.key.For(origin)
	l.head = s.Checkpoint(&l.tree)
	l.add(l.head.Line())
	return l
}

func (l *log) rotate() *log {
	old, _ := l.key.For(origin)
	l.key = signer.NewKey()
	return l.commit(&events.Event{Type: events.Rotated, Log: &events.LogChange{Handovers: []string{old.Handover(l.key.Public())}}})
}

func id(name string) string { return fmt.Sprintf("01JGJ8ZQ5N7V3K9W2X4Y6A8%03s", name) }

// play adds a story. Its commits are separated by commas, and each word is an event:
// the request's name, of which the first letter is its service or 0 for none, a
// colon, and then "ask", "yes", "no" or a result.
func (l *log) play(story string) *log {
	for commit := range strings.SplitSeq(story, ",") {
		var es []*events.Event
		for word := range strings.FieldsSeq(commit) {
			name, what, _ := strings.Cut(word, ":")
			e := &events.Event{Type: events.Outcome, Request: id(name), Service: strings.Trim(name[:1], "0"), Action: events.Restart}
			switch what {
			case "ask":
				e.Type = events.Requested
			case "yes", "no":
				e.Type, e.Approved = events.Verdict, new(what == "yes")
			default:
				e.Result = events.Result(what)
			}
			es = append(es, e)
		}
		l.commit(es...)
	}
	return l
}

func write(t testing.TB, dir, name string, lines ...[]byte) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), bytes.Join(lines, nil), 0o600); err != nil {
		t.Fatal(err)
	}
}

func (l *log) store(t testing.TB) (dir string) {
	dir = t.TempDir()
	write(t, dir, "1.jsonl", l.lines...)
	return dir
}

func (l *log) verify(t *testing.T, held *signer.Checkpoint) (*verify.Report, error) {
	return verify.Log(l.store(t), verify.Options{Key: l.first.Public(), Held: held})
}

// expect fails unless err has the given text, or is nil if there is none.
func expect(t *testing.T, what string, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("%s: got %v, want %q", what, err, text)
	}
}
