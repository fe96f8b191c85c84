package output

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func (l *Log) rotated(n int) string { return fmt.Sprint(l.path, ".", n) }

// rotate moves the live file's data aside if there is more than the limit. It copies
// the start of the file out and then cuts it off in place, which is safe against
// concurrent appends.
func (l *Log) rotate(live *os.File) error {
	var st unix.Stat_t
	if err := unix.Fstat(int(live.Fd()), &st); err != nil {
		return err
	}
	start, end := extent(live)
	block := int64(st.Blksize)       //nolint:unconvert // it is narrower on arm64
	cut := (end - 1) / block * block // whole blocks, and never all of the file
	if end-start < int64(l.limit.MaxSize) || cut <= start {
		return nil
	}
	if err := l.dropSpare(); err != nil {
		return err
	}
	l.spared = 0
	// After a flood, only as much is copied as will be kept.
	size := max(int64(l.limit.MaxSize), block)
	pieces := min(max(1, (cut-start)/size), int64(l.limit.Keep))
	from := start
	if (cut-start)/size > pieces {
		from = cut - pieces*size
	}
	defer os.Remove(l.rotated(0))
	for ; pieces > 0; pieces-- {
		n := (cut - from) / pieces
		if err := write(l.rotated(0), os.O_TRUNC, io.NewSectionReader(live, from, n)); err != nil {
			return err
		}
		if err := l.push(l.rotated(0)); err != nil {
			return err
		}
		from += n
	}
	if !l.pinned && unix.Fallocate(int(live.Fd()), unix.FALLOC_FL_COLLAPSE_RANGE, 0, cut) == nil {
		l.collapsed += cut
		return nil
	}
	return punch(live, cut) // only ext4 and XFS can shift a file down
}

// closeGap deals with the hole that opens when a file was shifted down, and a
// writer that does not append goes on at its old offset. What lies before the hole
// joins the lines that it follows.
func (l *Log) closeGap(live *os.File) error {
	start, end := extent(live)
	hole, err := live.Seek(start, unix.SEEK_HOLE)
	if err != nil || hole >= end {
		return nil //nolint:nilerr // only an empty file has no hole at its end
	}
	l.pinned = true
	l.mark()
	last := max(start, hole-blockSize)
	stop := last + int64(len(bytes.TrimRight(read(live, last, hole-last), "\x00")))
	if err := write(l.rotated(1), os.O_APPEND, io.NewSectionReader(live, start, stop-start)); err != nil {
		return err
	}
	err = errors.Join(l.dropSpare(), punch(live, hole))
	start, _ = extent(live)
	l.collapsed -= start - stop
	return err
}

// push makes a file the newest rotated one.
func (l *Log) push(path string) error {
	for n := int(l.limit.Keep); n > 1; n-- {
		if err := os.Rename(l.rotated(n-1), l.rotated(n)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.Rename(path, l.rotated(1))
}
