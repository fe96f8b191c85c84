package verify

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"sermo/events"
	"sermo/signer"
)

// walk is one pass over a journal.
type walk struct {
	Options
	thorough  bool // look only for changed lines, checking the root of every checkpoint
	afterLine func(*walk)

	base, tree  signer.Tree // before the first line kept, and now
	prunedAt    uint64      // seq of the record that base is from
	leaf        tlog.Hash   // of the last line
	keys        signer.Chain
	handovers   []string
	ledger      *ledger
	plans       plans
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
	err = read(files, func(c *chunk) error {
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
		return nil
	})
	if err != nil {
		return err
	}
	return w.end(&beforeLast)
}

// begin sets the walk at line 1, or where a recorded pruning left off. What that
// record claims is proved at the end, like every other line.
func (w *walk) begin(files []signer.File) ([]signer.File, error) {
	w.keys, w.ledger = signer.Chain{w.Key}, newLedger()
	kept, pruned := signer.Kept(files)
	if pruned == nil {
		return files, nil
	}
	for _, file := range files[:len(files)-len(kept)] {
		w.report.Skipped = append(w.report.Skipped, filepath.Base(file.Path))
	}
	base, err := signer.TreeAt(pruned.Log.Through, pruned.Log.Frontier)
	if err == nil {
		err = w.ledger.reopen(pruned.Log.Open)
	}
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", pruned.Seq, err)
	}
	w.base, w.tree, w.prunedAt = base, base, pruned.Seq
	w.follow(pruned.Log.Handovers)
	if w.afterLine != nil {
		w.afterLine(w)
	}
	return kept, nil
}

func (w *walk) follow(handovers []string) {
	w.keys, w.handovers = w.keys.Follow(handovers), slices.Concat(w.handovers, handovers)
}

func (w *walk) line(l *line) error {
	seq := w.tree.Size + 1
	var err error
	switch {
	case l.head.Seq != seq && seq == 1 && !l.head.Is(events.Opened):
		err = fmt.Errorf("events 1 to %d are missing, and no signed record says they were pruned", l.head.Seq-1)
	case l.head.Seq != seq:
		err = fmt.Errorf("event %d stands where %d belongs: a line was dropped, repeated, moved or changed", l.head.Seq, seq)
	case l.head.Is(events.Checkpoint):
		next := checkpointAt{seq, l.text, w.place(seq), w.keys.Current()}
		if w.thorough {
			if err := w.blame(next); err != nil {
				return err
			}
		}
		w.sealed = next
	default:
		err = w.event(l)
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

func (w *walk) event(l *line) error {
	if l.head.Is(events.Opened) || l.head.Is(events.Rotated) {
		if err := w.logChange(l.text); err != nil {
			return err
		}
	}
	if w.thorough {
		return nil
	}
	if err := w.plans.enter(&l.head, l.text); err != nil {
		return err
	}
	return w.ledger.enter(&l.head)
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
func (w *walk) blame(next checkpointAt) error {
	c, err := signer.ParseCheckpointLine(next.line)
	if err == nil && c.Covers(&w.tree) {
		return nil
	}
	mended := c
	if err == nil && c.Size == w.tree.Size {
		mended.Note = strings.Replace(c.Note, c.Root.String(), w.tree.Root().String(), 1)
	}
	switch {
	case err != nil || mended.Verify(next.key) == nil:
		return fmt.Errorf("line %d (%s): the checkpoint was changed", next.seq, next.place)
	case w.sealed.seq != 0 && next.genuine() && !w.sealed.genuine():
		return fmt.Errorf("line %d (%s): the checkpoint was changed", w.sealed.seq, w.sealed.place)
	}
	suspects := w.unsealed("or one after it", next.seq-1)
	if w.sealed.seq == 0 && w.prunedAt > next.seq {
		suspects += fmt.Sprintf(" or the record of pruning at line %d", w.prunedAt)
	}
	return fmt.Errorf("%s was changed after it was signed", suspects)
}

// unsealed names the lines from the last checkpoint through the given one.
func (w *walk) unsealed(others string, through uint64) string {
	first := max(w.sealed.seq, w.base.Size) + 1
	text := fmt.Sprintf("line %d (%s)", first, w.place(max(first, w.fileStart+1)))
	if first < through {
		text += fmt.Sprintf(", %s through line %d,", others, through)
	}
	return text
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
		return fmt.Errorf("%s is unsigned: no checkpoint follows", w.unsealed("and each after it", w.tree.Size))
	}
	c, err := signer.ParseCheckpointLine(w.sealed.line)
	if err != nil || !c.Covers(beforeLast) {
		return fmt.Errorf("line %d (%s): the checkpoint does not match the lines before it", w.sealed.seq, w.sealed.place)
	}
	if err := c.Verify(w.keys.Current()); err != nil {
		hint := "the key is for another log, or the signature was changed, or the log was rewritten"
		if w.keys.Signed(c) {
			hint = "the key that signed it had been retired"
		}
		return fmt.Errorf("line %d (%s): the last checkpoint of %s is %w: %s", w.sealed.seq, w.sealed.place, c.Origin, err, hint)
	}
	r := &w.report
	r.Origin, r.First, r.Through, r.Rotations = c.Origin, w.base.Size+1, w.tree.Size, len(w.keys)-1
	r.Requests, r.Open, r.Approvers = w.ledger.count(), w.ledger.stillOpen(), w.plans.Approvers
	return w.ledger.passedBy()
}
