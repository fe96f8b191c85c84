package journal

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sermo/events"
	"sermo/signer"
)

// segment is one file of the journal. Only the last one grows.
type segment struct {
	path           string
	first, last    uint64
	size           int64
	sum            uint32       // CRC-32C of the lines as they were signed
	oldest, newest time.Time    // of its events; oldest is known only while it grows
	tree           *signer.Tree // at its end, once it is finished
	// postings index the lines. A finished segment has them in its index file
	// instead, unless that could not be written.
	postings []posting
}

var peekers = sync.Pool{New: func() any { return new(events.Peeker) }}

// extend takes note of whole lines at the segment's end.
func (s *segment) extend(lines []byte) error {
	var h events.Head
	var seen []byte
	peeker := peekers.Get().(*events.Peeker)
	defer peekers.Put(peeker)
	for line := range events.Lines(lines) {
		if err := peeker.Peek(line, &h); err != nil {
			return err
		}
		for _, key := range [...][]byte{h.Type, h.Request, h.Service} {
			if len(key) > 0 {
				s.postings = append(s.postings, hashKey(key)|uint64(s.size))
			}
		}
		if !bytes.Equal(h.Time, seen) { // a commit's events share one
			at := h.When()
			if seen = h.Time; s.oldest.IsZero() {
				s.oldest = at
			}
			if at.After(s.newest) {
				s.newest = at
			}
		}
		s.size, s.last = s.size+int64(len(line))+1, h.Seq
	}
	s.sum = crc32.Update(s.sum, castagnoli(), lines)
	return nil
}

// each hands on the segment's lines from its file, some at a time, and fails at
// the end if they are not as they were signed.
func (s *segment) each(use func(lines []byte) error) error {
	var f lineFile
	if err := f.open(s.path); err != nil {
		return err
	}
	defer f.close()
	var sum uint32
	for offset := int64(0); offset < s.size; {
		lines, err := f.at(offset, s.size, blockSize)
		if err != nil {
			return err
		}
		if err := use(lines); err != nil {
			return fmt.Errorf("cannot read %s: %w", s.path, err)
		}
		offset, sum = offset+int64(len(lines)), crc32.Update(sum, castagnoli(), lines)
	}
	if sum != s.sum {
		return fmt.Errorf("%s was changed after it was signed\nsermo verify-audit names the line", s.path)
	}
	return nil
}

// roll finishes the active file and starts another. The caller holds j.writing.
func (j *Journal) roll() error {
	if j.failure != nil {
		return j.failure
	}
	next := &segment{path: j.segmentPath(j.tree.Size + 1), first: j.tree.Size + 1, last: j.tree.Size}
	f, err := os.OpenFile(next.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, reserveSize); noSpace(err) {
		return errors.Join(err, f.Close(), os.Remove(next.path))
	}
	if err := j.disk.syncParent(next.path); err != nil {
		return j.fail(errors.Join(err, f.Close()))
	}
	old := j.active()
	next.postings = make([]posting, 0, len(old.postings)*9/8)
	_ = j.file.Truncate(old.size) // only frees its reserve
	_ = j.file.Close()
	j.file, j.allocated = f, reserveSize
	j.mu.Lock()
	defer j.mu.Unlock()
	old.tree, j.segments = new(j.tree), append(j.segments, next)
	finished := *old
	j.indexing.Go(func() { // an index spares its file the check at start-up, so check it now
		if finished.each(func([]byte) error { return nil }) == nil && j.saveIndex(&finished, finished.postings) {
			j.mu.Lock()
			defer j.mu.Unlock()
			old.postings = nil
		}
	})
	return nil
}

func (j *Journal) segmentPath(first uint64) string {
	return filepath.Join(j.Paths.Journal(), signer.FileName(first))
}
