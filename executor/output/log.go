// Package output keeps what services print.
//
// As a rule a service writes straight to its file, so it neither waits for the daemon nor
// loses a line when the daemon is away. Rotation copies the start of that file
// out and then cuts it off in place, which is safe against concurrent appends.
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

	"golang.org/x/sys/unix"

	"sermo/config"
)

// Log is one service's output: NAME.log, and before it NAME.log.1 and so on.
//
// Positions count bytes through all of them, and hold across rotations.
type Log struct {
	path string

	mu        sync.Mutex
	collapsed int64         // bytes cut from the front of the live file
	grown     chan struct{} // if somebody follows, closed by the next write
}

// Open opens the live file for a process to append to.
func (l *Log) Open() (*os.File, error) {
	f, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot open the service's log: %w", err)
	}
	return f, nil
}

func (l *Log) rotated(n int) string { return fmt.Sprint(l.path, ".", n) }

// extent returns where the data in the live file starts and ends.
func extent(f *os.File) (start, end int64) {
	end, _ = f.Seek(0, io.SeekEnd)
	start, err := f.Seek(0, unix.SEEK_DATA)
	if err != nil {
		return end, end
	}
	return start, end
}

// rotate moves the live file's data aside if there is more than the limit.
func (l *Log) rotate(limit config.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	live, err := os.OpenFile(l.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer live.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(live.Fd()), &st); err != nil {
		return err
	}
	start, end := extent(live)
	block := int64(st.Blksize)       //nolint:unconvert // it is narrower on arm64
	cut := (end - 1) / block * block // whole blocks, and never all of the file
	if end-start < int64(limit.MaxSize) || cut <= start {
		return nil
	}
	// After a flood, only as much is copied as will be kept.
	size := max(int64(limit.MaxSize), block)
	pieces := min(max(1, (cut-start)/size), int64(limit.Keep))
	from := start
	if (cut-start)/size > pieces {
		from = cut - pieces*size
	}
	for ; pieces > 0; pieces-- {
		n := (cut - from) / pieces
		if err := l.push(io.NewSectionReader(live, from, n), int(limit.Keep)); err != nil {
			return err
		}
		from += n
	}
	if unix.Fallocate(int(live.Fd()), unix.FALLOC_FL_COLLAPSE_RANGE, 0, cut) == nil {
		l.collapsed += cut
		return nil
	}
	// Only ext4 and XFS can shift a file down. Elsewhere its start becomes a hole.
	return unix.Fallocate(int(live.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, cut)
}

// push makes data the newest rotated file.
func (l *Log) push(data io.Reader, keep int) error {
	f, err := os.OpenFile(l.rotated(0), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = io.Copy(f, data)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	for n := keep; n > 0; n-- {
		if err := os.Rename(l.rotated(n-1), l.rotated(n)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// End returns the position after the last byte.
func (l *Log) End() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	info, err := os.Stat(l.path)
	if err != nil {
		return l.collapsed
	}
	return l.collapsed + info.Size()
}

// readAt returns up to size bytes from the first position at or after pos that
// is still kept, and that position.
func (l *Log) readAt(pos int64, size int) (data []byte, at int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f, err := os.Open(l.path)
	if err != nil {
		return nil, pos
	}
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
	data = make([]byte, size)
	n, _ := f.ReadAt(data, pos-origin)
	return data[:n], pos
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
