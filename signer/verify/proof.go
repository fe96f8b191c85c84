package verify

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"sermo/events"
	"sermo/signer"
)

// Proof shows that one request's events are in a signed log, and gives away
// nothing of the others but hashes.
type Proof struct {
	Format     int          `json:"sermo_proof"`
	Request    string       `json:"request"`
	Checkpoint string       `json:"checkpoint"`
	Handovers  []string     `json:"handovers,omitempty"`
	Events     []ProvenLine `json:"events"`
}

// ProvenLine is a line as stored and its RFC 6962 audit path.
type ProvenLine struct {
	Line string           `json:"line"`
	Path tlog.RecordProof `json:"path"`
}

// ErrPruned means that a request cannot be proved, since it began before the lines that are kept.
var ErrPruned = errors.New("the request's first events were pruned")

// Prove makes the proof of a request's lines from the journal in dir, which
// signed head after them. It reads the whole journal once.
func Prove(dir string, key signer.PublicKey, head signer.Checkpoint, request string, lines [][]byte) (*Proof, error) {
	files, err := signer.Files(dir)
	if err == nil {
		files, err = committed(files)
	}
	if err != nil {
		return nil, err
	}
	// Asking for each path once tells which subtrees to look out for on the walk.
	nodes := nodeSet{}
	proof := &Proof{Format: signer.Format, Request: request, Checkpoint: head.Note}
	if err := proof.fill(head, lines, nodes); err != nil {
		return nil, err
	}
	var before signer.Tree
	_, err = run(files, Options{Key: key}, func(w *walk) {
		nodes.collect(&before, w)
		if w.tree.Size == head.Size {
			proof.Handovers = w.handovers
		}
	})
	if err != nil {
		return nil, err
	}
	return proof, proof.fill(head, lines, nodes)
}

func (p *Proof) fill(head signer.Checkpoint, lines [][]byte, nodes nodeSet) error {
	p.Events = nil
	for _, line := range lines {
		var h events.Head
		if err := events.Peek(line, &h); err != nil {
			return err
		}
		if p.Events == nil && (h.Is(events.Verdict) || h.Is(events.Outcome)) {
			return ErrPruned
		}
		path, err := tlog.ProveRecord(int64(head.Size), int64(h.Seq-1), nodes)
		if err != nil {
			return err
		}
		p.Events = append(p.Events, ProvenLine{string(line), path})
	}
	return nil
}

// nodeSet holds the subtrees that proofs ask for, by the size of the tree at
// which each is complete and then by level.
type nodeSet map[uint64]map[int]tlog.Hash

// ReadHashes implements tlog.HashReader.
func (s nodeSet) ReadHashes(indexes []int64) (hashes []tlog.Hash, err error) {
	for _, index := range indexes {
		level, n := tlog.SplitStoredHashIndex(index)
		end := uint64(n+1) << level
		if s[end] == nil {
			s[end] = map[int]tlog.Hash{}
		}
		hash := s[end][level]
		s[end][level], hashes = hash, append(hashes, hash)
	}
	return hashes, nil
}

// collect notes the wanted subtrees that the walk's last line completed. before
// is its own scratch copy of the tree as it was one line earlier.
func (s nodeSet) collect(before *signer.Tree, w *walk) {
	size := w.tree.Size
	if size == w.base.Size { // the edge that pruning left
		for rest := size; rest != 0; rest &= rest - 1 {
			if wanted := s[rest]; wanted != nil {
				wanted[bits.TrailingZeros64(rest)] = w.tree.Edge[bits.TrailingZeros64(rest)]
			}
		}
	} else if wanted := s[size]; wanted != nil {
		hash := w.leaf
		for level := 0; level <= bits.TrailingZeros64(size); level++ {
			wanted[level] = hash
			hash = tlog.NodeHash(before.Edge[level], hash)
		}
	}
	if s[size+1] != nil {
		*before = w.tree
	}
}

// CheckProof verifies a proof file and returns its events.
func CheckProof(text []byte, key signer.PublicKey) (signer.Checkpoint, []*events.Event, error) {
	var p Proof
	decoder := json.NewDecoder(strings.NewReader(signer.Tidy(text)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&p); err != nil || decoder.More() || p.Format != signer.Format || len(p.Events) == 0 {
		return signer.Checkpoint{}, nil, errors.New("not a proof from sermo audit-prove; for a journal, give its folder")
	}
	head, err := signer.ParseCheckpoint(p.Checkpoint)
	if err == nil {
		err = head.Verify(signer.Chain{key}.Follow(p.Handovers).Current())
	}
	if err != nil {
		return head, nil, fmt.Errorf("the proof's checkpoint is %w", err)
	}
	var proven []*events.Event
	book, last := newLedger(), uint64(0)
	for i, entry := range p.Events {
		line := []byte(entry.Line)
		var h events.Head
		if events.Peek(line, &h) != nil ||
			tlog.CheckRecord(entry.Path, int64(head.Size), head.Root, int64(h.Seq-1), tlog.RecordHash(line)) != nil {
			return head, nil, fmt.Errorf("event %d of the proof is not in the signed log", i+1)
		}
		if string(h.Request) != p.Request || h.Seq <= last {
			return head, nil, fmt.Errorf("event %d of the proof is out of order or from another request", i+1)
		}
		e, err := events.Decode(line)
		if err = cmp.Or(err, book.enter(&h)); err != nil {
			return head, nil, err
		}
		proven, last = append(proven, e), h.Seq
	}
	return head, proven, nil
}
