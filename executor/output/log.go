// Package output keeps what services print.
//
// As a rule a service writes straight to its file, so it neither waits for the daemon nor
// loses a line when the daemon is away.
package output

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"

	"sermo/config"
)

// Log is one service's output: NAME.log, and before it NAME.log.1 and so on.
//
// Positions count bytes through all of them, and hold across rotations.
type Log struct {
	path, spare string

	mu        sync.Mutex
	limit     config.Log    // as it was last tended
	file      os.FileInfo   // the live one, as it was last seen
	pinned    bool          // a writer keeps its own offset in that file, so it must not be shifted
	collapsed int64         // bytes cut from the front of the live file
	spared    int64         // how far into that file its spare reaches
	grown     chan struct{} // if somebody follows, closed by the next write
}

// Open opens the live file for a process to append to.
func (l *Log) Open(limit config.Log) (*os.File, error) {
	_ = l.tend(limit) // the folder reports what lasts
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pinned = false
	f, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot open the service's log: %w", err)
	}
	return f, nil
}

// tend brings the rotated files and the spare up to date with the live file.
func (l *Log) tend(limit config.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limit = limit
	live, err := l.openLive()
	if live == nil {
		return err
	}
	defer live.Close()
	if err != nil {
		return err
	}
	if err := l.rotate(live); err != nil {
		return err
	}
	return l.copyToSpare(live)
}

// openLive returns the live file, or nil if there is none, after making up for
// whatever was done to it besides appending.
func (l *Log) openLive() (*os.File, error) {
	live, err := os.OpenFile(l.path, os.O_RDWR, 0)
	if err != nil && !errors.Is(err, fs.ErrNotExist) || l.limit == (config.Log{}) {
		return live, err
	}
	was := l.file
	if l.file, _ = live.Stat(); live == nil || was != nil && !os.SameFile(was, l.file) { // on purpose, so nothing is saved
		return live, l.startOver(l.spared)
	}
	if err := l.rescue(live); err != nil {
		return live, err
	}
	if hole, next, found := gap(live); found {
		err = l.closeGap(live, hole, next)
	}
	return live, err
}

// End returns the position after the last byte.
func (l *Log) End() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	live, _ := l.openLive() // the folder reports what lasts
	defer live.Close()
	_, end := extent(live)
	return l.collapsed + end
}

// readAt returns up to size bytes from the first position at or after pos that
// is still kept, and that position.
func (l *Log) readAt(pos int64, size int) (data []byte, at int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f, _ := l.openLive() // if there is none, it reads as empty
	start, end := extent(f)
	origin, first := l.collapsed, l.collapsed+start // of f, and of its data
	pos = min(pos, origin+end)                      // in case somebody truncated it
	for n := 1; pos < first; n++ {
		older, err := os.Open(l.rotated(n))
		if err != nil {
			pos = first
			break
		}
		_ = f.Close()
		_, length := extent(older)
		f, origin, first = older, first-length, first-length
	}
	defer f.Close()
	return read(f, pos-origin, int64(size)), pos
}

const blockSize = 64 << 10

// Back returns the position at which the last n lines start, or with n of zero,
// the oldest position kept.
func (l *Log) Back(n int) int64 {
	if n == 0 {
		_, oldest := l.readAt(-1<<62, 0)
		return oldest
	}
	pos := l.End() - 1 // before the final newline
	for {
		var block []byte
		from := pos - blockSize
		for next := from; next < pos; { // it may span files
			data, at := l.readAt(next, int(pos-next))
			if len(block) == 0 {
				from = at
			}
			if block, next = append(block, data...), at+int64(len(data)); len(data) == 0 {
				break
			}
		}
		if from >= pos {
			return from
		}
		for block = block[:min(int64(len(block)), pos-from)]; ; n-- {
			i := bytes.LastIndexByte(block, '\n')
			if i < 0 {
				break
			}
			if block = block[:i]; n == 1 {
				return from + int64(i) + 1
			}
		}
		pos = from
	}
}

// Copy writes the output from pos on to w. With follow, it goes on until ctx ends.
func (l *Log) Copy(ctx context.Context, w io.Writer, pos int64, follow bool) error {
	for end := l.End(); follow || pos < end; {
		l.mu.Lock()
		if l.grown == nil {
			l.grown = make(chan struct{})
		}
		grown := l.grown
		l.mu.Unlock()
		data, at := l.readAt(pos, blockSize)
		if _, err := w.Write(data); err != nil {
			return err
		}
		if pos = at + int64(len(data)); len(data) > 0 {
			continue
		}
		if !follow {
			break
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// Since returns the end of what was printed after pos, to explain a failure.
func (l *Log) Since(pos int64) string {
	var text strings.Builder
	_ = l.Copy(context.Background(), &text, max(pos, l.End()-blockSize), false) // a Builder takes everything
	return strings.TrimSpace(text.String())
}

func (l *Log) wake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
}
