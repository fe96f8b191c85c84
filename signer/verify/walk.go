package verify

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"sermo/events"
	"sermo/signer"
)

// walk is one pass over a journal.
type walk struct {
	Options
	thorough  bool // check the root of every checkpoint
	afterLine func(*walk)

	base, tree  signer.Tree // before the first line kept, and now
	leaf        tlog.Hash   // of the last line
	keys        signer.Chain
	handovers   []string
	ledger      *ledger
	heldMatched bool
	report      Report

	file      signer.File // being read
	fileStart uint64      // lines before it
	sealed    checkpointAt
}

// checkpointAt is the newest checkpoint line, with what it should sign.
type checkpointAt struct {
	seq   uint64
	line  []byte
	place place
	key   signer.PublicKey
}

// place is where a line is stored.
type place struct {
	path string
	line uint64
}

func (p place) String() string { return fmt.Sprintf("%s:%d", filepath.Base(p.path), p.line) }

func (w *walk) place(seq uint64) place { return place{w.file.Path, seq - w.fileStart} }

func (w *walk) all(files []signer.File) error {
	files, err := w.begin(files)
	if err != nil {
		return err
	}
	var done, total int64
	for _, file := range files {
		total += file.Size
	}
	var beforeLast signer.Tree // without the last line read
	for c := range read(files) {
		if c.file.Path != w.file.Path {
			w.file, w.fileStart = c.file, w.tree.Size
		}
		for i := range c.lines {
			if i == len(c.lines)-1 {
				beforeLast = w.tree
			}
			if err := w.line(&c.lines[i]); err != nil {
				return err
			}
		}
		if c.err != nil {
			return fmt.Errorf("line %d (%s): %w", w.tree.Size+1, w.place(w.tree.Size+1), c.err)
		}
		w.sealed.line = slices.Clone(w.sealed.line) // the chunk's memory is about to be reused
		if done += int64(len(c.data)); w.Progress != nil {
			w.Progress(done, total)
		}
	}
	return w.end(&beforeLast)
}

// begin sets the walk at line 1, or where a recorded pruning left off. What that
// record claims is proved at the end, like every other line.
func (w *walk) begin(files []signer.File) ([]signer.File, error) {
	w.keys, w.ledger = signer.Chain{w.Key}, newLedger()
	files, pruned := signer.Kept(files)
	if pruned == nil {
		return files, nil
	}
	base, err := signer.TreeAt(pruned.Log.Through, pruned.Log.Frontier)
	if err == nil {
		err = w.ledger.reopen(pruned.Log.Open)
	}
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", pruned.Seq, err)
	}
	w.base, w.tree = base, base
	w.follow(pruned.Log.Handovers)
	if w.afterLine != nil {
		w.afterLine(w)
	}
	return files, nil
}

func (w *walk) follow(handovers []string) {
	w.keys, w.handovers = w.keys.Follow(handovers), slices.Concat(w.handovers, handovers)
}

func (w *walk) line(l *line) error {
	seq := w.tree.Size + 1
	var err error
	switch {
	case l.head.Seq != seq && seq == 1:
		err = fmt.Errorf("events 1 to %d are missing, and no signed record says they were pruned", l.head.Seq-1)
	case l.head.Seq != seq:
		err = fmt.Errorf("event %d stands where %d belongs: a line was dropped, repeated, moved or changed", l.head.Seq, seq)
	case l.head.Is(events.Checkpoint):
		next := checkpointAt{seq, l.text, w.place(seq), w.keys.Current()}
		if w.thorough {
			if err := w.blame(next, &w.tree); err != nil {
				return err
			}
		}
		w.sealed = next
	case l.head.Is(events.Opened), l.head.Is(events.Rotated):
		err = w.logChange(l.text)
	default:
		err = w.ledger.enter(&l.head)
	}
	if err != nil {
		return fmt.Errorf("line %d (%s): %w", seq, w.place(seq), err)
	}
	w.leaf = l.hash
	w.tree.Add(l.hash)
	if w.Held != nil && w.Held.Size == seq {
		w.heldMatched = w.Held.Covers(&w.tree)
	}
	if w.afterLine != nil {
		w.afterLine(w)
	}
	return nil
}

func (w *walk) logChange(text []byte) error {
	e, err := events.Decode(text)
	switch {
	case err != nil || e.Log == nil:
		return events.ErrMalformed
	case e.Log.Format > signer.Format:
		return fmt.Errorf("the log has format %d, which needs a newer sermo", e.Log.Format)
	case e.Type == events.Opened:
		w.report.Previous = e.Log.Previous
	}
	w.follow(e.Log.Handovers)
	return nil
}

// blame returns nil if next is a checkpoint of tree. Otherwise it works out
// whether next, the checkpoint before it or the lines between them were changed.
func (w *walk) blame(next checkpointAt, tree *signer.Tree) error {
	c, err := signer.ParseCheckpointLine(next.line)
	if err == nil && c.Covers(tree) {
		return nil
	}
	if err != nil || c.Verify(next.key) != nil {
		if err == nil && w.sealed.seq != 0 && !w.sealed.genuine() {
			return fmt.Errorf("line %d (%s): the checkpoint does not match the lines before it, and is not signed by this key", next.seq, next.place)
		}
		return fmt.Errorf("line %d (%s): the checkpoint was changed", next.seq, next.place)
	}
	if w.sealed.seq != 0 && !w.sealed.genuine() {
		return fmt.Errorf("line %d (%s): the checkpoint was changed", w.sealed.seq, w.sealed.place)
	}
	first, last := max(w.sealed.seq, w.base.Size)+1, next.seq-1
	if first >= last {
		return fmt.Errorf("line %d (%s) was changed after it was signed", last, w.place(last))
	}
	return fmt.Errorf("line %d (%s), or one of the %d after it in the same commit, was changed after it was signed", first, w.place(first), last-first)
}

func (c checkpointAt) genuine() bool {
	checkpoint, err := signer.ParseCheckpointLine(c.line)
	return err == nil && checkpoint.Verify(c.key) == nil
}

// end checks that the last line is a checkpoint of all the others, by the key in force.
func (w *walk) end(beforeLast *signer.Tree) error {
	switch {
	case w.tree.Size == 0:
		return errors.New("the journal is empty")
	case w.sealed.seq != w.tree.Size:
		first := max(w.sealed.seq, w.base.Size) + 1
		return fmt.Errorf("line %d (%s) and all after it are unsigned: no checkpoint follows them", first, w.place(max(first, w.fileStart+1)))
	}
	c, err := signer.ParseCheckpointLine(w.sealed.line)
	if err != nil || !c.Covers(beforeLast) {
		return fmt.Errorf("line %d (%s): the checkpoint does not match the lines before it", w.sealed.seq, w.sealed.place)
	}
	if err := c.Verify(w.keys.Current()); err != nil {
		hint := "the key is for another log, or the log was rewritten"
		if w.keys.Signed(c) {
			hint = "the key that signed it had been retired"
		}
		return fmt.Errorf("line %d (%s): the last checkpoint of %s is %w: %s", w.sealed.seq, w.sealed.place, c.Origin, err, hint)
	}
	r := &w.report
	r.Origin, r.First, r.Through, r.Rotations = c.Origin, w.base.Size+1, w.tree.Size, len(w.keys)-1
	r.Requests, r.Open = w.ledger.count(), w.ledger.stillOpen()
	return nil
}
