package journal

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"

	"sermo/events"
)

// view returns the segments as they are now.
func (j *Journal) view() []segment {
	j.mu.Lock()
	defer j.mu.Unlock()
	view := make([]segment, len(j.segments))
	for i, s := range j.segments {
		view[i] = *s
	}
	return view
}

// Read implements events.Log.
func (j *Journal) Read(after uint64) (events.Reader, error) {
	first, last := j.Bounds()
	if after > last {
		return nil, fmt.Errorf("cannot read after event %d: the log ends at %d", after, last)
	}
	return &reader{journal: j, next: max(after+1, first)}, nil
}

// blockSize is about how much a reader returns at a time.
const blockSize = 256 << 10

// reader follows the journal through its files, so one that falls behind costs
// no memory and holds nobody up.
type reader struct {
	journal *Journal
	next    uint64 // seq of the next line to return
	lines   lineFile
	offset  int64
	at      uint64 // seq of the line at offset
}

func (r *reader) Next(ctx context.Context) ([]byte, error) {
	for {
		s, err := r.journal.await(ctx, r.next)
		if err != nil {
			return nil, err
		}
		if r.lines.path != s.path {
			if err := r.lines.open(s.path); err != nil {
				return nil, err
			}
			r.offset, r.at = 0, s.first
		}
		block, err := r.lines.at(r.offset, s.size, blockSize)
		if err != nil {
			return nil, err
		}
		r.offset += int64(len(block))
		for ; r.at < r.next && len(block) > 0; r.at++ {
			block = block[bytes.IndexByte(block, '\n')+1:]
		}
		if len(block) > 0 {
			r.at += uint64(bytes.Count(block, []byte{'\n'}))
			r.next = r.at
			return block, nil
		}
	}
}

func (r *reader) Close() error { return r.lines.close() }

// await returns the segment that holds seq, or the first one if seq was pruned,
// once that line is committed.
func (j *Journal) await(ctx context.Context, seq uint64) (segment, error) {
	for {
		j.mu.Lock()
		i, _ := slices.BinarySearchFunc(j.segments, seq, func(s *segment, seq uint64) int { return int(int64(s.last) - int64(seq)) })
		if i < len(j.segments) {
			defer j.mu.Unlock()
			return *j.segments[i], ctx.Err()
		}
		grown := j.grown
		j.mu.Unlock()
		select {
		case <-grown:
		case <-ctx.Done():
			return segment{}, ctx.Err()
		}
	}
}

// lineFile reads whole lines from one segment at a time.
type lineFile struct {
	path string
	file *os.File
	buf  []byte
}

func (f *lineFile) open(path string) (err error) {
	_ = f.close()
	if f.file, err = os.Open(path); err == nil {
		f.path = path
	}
	return err
}

func (f *lineFile) close() error {
	if f.path == "" {
		return nil
	}
	f.path = ""
	return f.file.Close()
}

// at returns about size bytes of whole lines between offset and end, and at
// least one line.
func (f *lineFile) at(offset, end int64, size int) ([]byte, error) {
	for ; ; size *= 8 {
		n := int(min(int64(size), end-offset))
		f.buf = slices.Grow(f.buf[:0], n)[:n]
		if _, err := f.file.ReadAt(f.buf, offset); err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", f.path, err)
		}
		if last := bytes.LastIndexByte(f.buf, '\n'); last >= 0 {
			return f.buf[:last+1], nil
		}
		if n < size {
			return nil, fmt.Errorf("cannot read %s: it was changed at byte %d", f.path, offset)
		}
	}
}
