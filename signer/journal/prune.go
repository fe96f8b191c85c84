package journal

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"sermo/events"
	"sermo/signer"
	"sermo/signer/verify"
)

// Prune removes the files that were last written before cutoff and hold nothing
// after seq limit. It first verifies the log, and signs a record of what they
// established, including state, a snapshot taken at limit or later.
func (j *Journal) Prune(cutoff time.Time, limit uint64, state json.RawMessage) error {
	if err := j.rollIfOlder(cutoff); err != nil {
		return err
	}
	segments := j.view()
	n := 0
	for n < len(segments)-1 && segments[n].last <= limit && segments[n].newest.Before(cutoff) {
		n++
	}
	if n == 0 {
		return nil
	}
	_, key := j.Head()
	change, err := verify.Established(j.Paths.Journal(), key, segments[n-1].last)
	if err != nil {
		return fmt.Errorf("cannot prune a log that does not verify: %w", err)
	}
	change.State = state
	for _, s := range segments[:n] {
		if err := j.keepHashes(s); err != nil {
			return err
		}
	}
	files, err := signer.Files(j.Paths.Journal())
	if err != nil {
		return err
	}
	e := &events.Event{Type: events.Pruned, Log: change, Message: fmt.Sprintf("events 1 to %d are past audit.retain", change.Through)}
	if err := j.commitPruned(e, n); err != nil {
		return err
	}
	j.removePruned(files)
	return nil
}

// rollIfOlder finishes the active file if it began before cutoff, since on a quiet
// host it would take years to fill. One with only the last pruning in it stays.
func (j *Journal) rollIfOlder(cutoff time.Time) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	active := j.active()
	if active.size == 0 || !active.oldest.Before(cutoff) || j.pruned != nil && active.last == j.pruned.Seq+1 {
		return nil
	}
	return j.roll()
}

// keepHashes stores a segment's leaf hashes, through which a checkpoint from
// among its lines can still be tied to the log.
func (j *Journal) keepHashes(s segment) error {
	var hashes []byte
	err := s.each(func(lines []byte) error {
		for line := range events.Lines(lines) {
			hash := tlog.RecordHash(line)
			hashes = append(hashes, hash[:]...)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return j.disk.replace(strings.TrimSuffix(s.path, signer.LinesExt)+signer.HashesExt, hashes, 0o600)
}

// commitPruned writes e at the start of a file, where a verifier looks for it,
// and forgets the first n segments.
func (j *Journal) commitPruned(e *events.Event, n int) error {
	entries, err := encode(e)
	if err != nil {
		return err
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	if j.active().size > 0 {
		if err := j.roll(); err != nil {
			return err
		}
	}
	if err := j.commit(entries); err != nil {
		return err
	}
	j.indexing.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	j.segments, j.pruned = j.segments[n:], e
	return nil
}

// removePruned deletes those of files that lie before the first segment. Any
// that stay are tried again at the next start.
func (j *Journal) removePruned(files []signer.File) {
	first := j.view()[0].path
	for _, file := range files {
		if file.Path < first {
			_ = os.Remove(file.Path)
			_ = os.Remove(j.indexPath(file.Path))
		}
	}
}

// PrunedState returns the state recorded by the newest pruning, from which a
// replay has to start, or nil if the log is whole.
func (j *Journal) PrunedState() json.RawMessage {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.pruned == nil {
		return nil
	}
	return j.pruned.Log.State
}
