package journal_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"sermo/events"
	"sermo/signer/journal"
)

func forgetMarks(t *testing.T, o journal.Options) {
	must(t, os.RemoveAll(o.Paths.State.Join("head")))
	must(t, os.RemoveAll(o.Paths.Runtime.Join("head")))
}

func refused(t *testing.T, o journal.Options, what, want string) {
	t.Helper()
	before := stored(t, o.Paths.Journal())
	j, err := journal.Open(o)
	if err == nil {
		_ = j.Close()
	}
	if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "audit-seal") {
		t.Fatalf("%s: got %v, want %q", what, err, want)
	}
	if !slices.EqualFunc(before, stored(t, o.Paths.Journal()), bytes.Equal) {
		t.Fatalf("%s: the journal was changed", what)
	}
}

func TestTornTailIsKeptAndRecorded(t *testing.T) {
	o := scratch(t)
	j := open(t, o)
	path := glob(o.Paths.Journal(), "*.jsonl")[0]
	whole, _ := os.ReadFile(path)
	fill(t, j, 1)
	must(t, j.Close())
	data, _ := os.ReadFile(path)
	commit := data[len(whole):]
	tails := [][]byte{commit[:len(commit)-1], slices.Concat(make([]byte, 300), commit[300:]), make([]byte, 4096)}
	for n := 1; n < len(commit); n += 17 {
		tails = append(tails, commit[:n])
	}
	for _, tail := range tails {
		must(t, os.WriteFile(path, slices.Concat(whole, tail), 0o600))
		forgetMarks(t, o)
		if _, err := verifyIn(o.Paths.Journal(), o.Paths.PublicKey(), nil); err == nil {
			t.Fatalf("the tail %q verifies", tail)
		}
		j := open(t, o)
		e, err := events.Decode(bytes.Join(find(t, j, journal.Query{Types: []events.Type{events.Torn}}), nil))
		must(t, err)
		must(t, j.Close())
		kept, _ := os.ReadFile(o.Paths.Journal() + "/" + e.Log.Kept)
		if !bytes.Equal(kept, tail) || e.Log.SHA256 != fmt.Sprintf("%x", sha256.Sum256(tail)) || verified(t, o, nil).Requests != 0 {
			t.Fatalf("the tail %q was kept as %q", tail, kept)
		}
	}
}

func TestDamageIsNeverSignedOver(t *testing.T) {
	o, random := scratch(t), rand.New(rand.NewPCG(4, 4))
	j := open(t, o)
	fill(t, j, 8)
	must(t, j.Close())
	files := glob(o.Paths.Journal(), "*.jsonl")
	for _, path := range files {
		data, _ := os.ReadFile(path)
		for i := random.IntN(9); i < len(data); i += 1 + random.IntN(60) {
			changed := bytes.Clone(data)
			changed[i] ^= 1 << random.IntN(8)
			must(t, os.WriteFile(path, changed, 0o600))
			for range 2 { // the first try must not leave an index that vouches for it
				refused(t, o, fmt.Sprint("byte ", i, " of ", path), "line ")
			}
		}
		must(t, os.Remove(path))
		refused(t, o, "no "+path, "line ")
		must(t, os.WriteFile(path, data, 0o600))
	}

	// Even a host that remembers nothing does not take these for a crash.
	forgetMarks(t, o)
	last := files[len(files)-1]
	data, _ := os.ReadFile(last)
	must(t, os.WriteFile(last, bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")), 0o600))
	refused(t, o, "CRLF", "checkpoint that was changed")
	must(t, os.WriteFile(last, append(bytes.Clone(data[:len(data)-2]), " }\n"...), 0o600))
	refused(t, o, "a changed last checkpoint", "checkpoint that was changed")
	must(t, os.WriteFile(last, data, 0o600))
	must(t, open(t, o).Close())
}

func TestDamageToTheOpenFileIsFoundAtTheNextStart(t *testing.T) {
	o := scratch(t)
	j := open(t, o)
	fill(t, j, 1)
	path := glob(o.Paths.Journal(), "*.jsonl")[0]
	data, _ := os.ReadFile(path)
	must(t, os.WriteFile(path, bytes.Replace(data, []byte("restart"), []byte("restarT"), 1), 0o600))
	fill(t, j, 9)
	must(t, j.Close())
	refused(t, o, "changed under the daemon", "line 3 ")
}
