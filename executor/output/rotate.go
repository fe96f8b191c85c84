package output

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"sermo/config"
	"sermo/config/hostfile"

	"golang.org/x/sys/unix"
)

// Unlimited is the limit under which nothing is rotated or removed.
var Unlimited = config.Log{MaxSize: 1 << 60, Keep: 1 << 30}

func (l *Log) rotated(n int) string { return fmt.Sprint(l.path, ".", n) }

// rotate moves the live file's data aside, a file at a time, while there is more than the
// limit. It copies the start out and then cuts it off in place, which is safe against
// concurrent appends.
func (l *Log) rotate(live *os.File) error {
	var st unix.Stat_t
	if err := unix.Fstat(int(live.Fd()), &st); err != nil {
		return err
	}
	block, keep := int64(st.Blksize), int64(l.limit.Keep) //nolint:unconvert // it is narrower on arm64
	size := (int64(l.limit.MaxSize) + block - 1) / block * block
	start, end := extent(live)
	for left := end - start; left >= int64(l.limit.MaxSize); { // what comes meanwhile can wait
		start, _ = extent(live)
		cut := (start + left - 1) / block * block // whole blocks, and never all of the file
		if cut <= start {
			break
		}
		files := (cut - start) / size
		if files > 1 {
			cut = start + max(1, files-keep)*size
		}
		err := l.startOver(0)
		if files <= keep { // only as much is copied as will be kept
			err = errors.Join(err, l.keep(live, start, cut-start))
		}
		if err == nil {
			err = l.cutOff(live, cut)
		}
		if err != nil {
			return err
		}
		left -= cut - start
	}
	return nil
}

// keep makes a stretch of the live file the newest rotated one, if it can then be cut off.
func (l *Log) keep(live *os.File, offset, size int64) error {
	if hostfile.RoomAt(l.path).RootBytes < size { // trying would fill the disk for a moment
		return unix.ENOSPC
	}
	err := checkHoles(l.rotated(0))
	if err == nil {
		err = write(l.rotated(0), os.O_TRUNC, io.NewSectionReader(live, offset, size))
	}
	if err == nil {
		err = l.push(l.rotated(0))
	}
	if err != nil {
		_ = os.Remove(l.rotated(0))
	}
	return err
}

// push makes a file the newest rotated one. It fills any gap that a crash left in their numbers.
func (l *Log) push(path string) error {
	for n := int(l.limit.Keep) + 1; os.Remove(l.rotated(n)) == nil; { // from before keep was lowered
		n++
	}
	n := 1
	for n < int(l.limit.Keep) && sizeOf(l.rotated(n)) > 0 {
		n++
	}
	for ; n > 1; n-- {
		if err := os.Rename(l.rotated(n-1), l.rotated(n)); err != nil {
			return err
		}
	}
	return os.Rename(path, l.rotated(1))
}

// cutOff removes the start of the live file.
func (l *Log) cutOff(live *os.File, size int64) error {
	if !l.pinned && unix.Fallocate(int(live.Fd()), unix.FALLOC_FL_COLLAPSE_RANGE, 0, size) == nil {
		l.collapsed += size
		return nil
	}
	return punch(live, size) // only ext4 and XFS can shift a file down
}

// gap returns the first hole that has data on both sides. One opens when a file was
// shifted down, and a writer that does not append goes on at its old offset.
func gap(live *os.File) (hole, next int64, found bool) {
	start, end := extent(live)
	hole, err := live.Seek(start, unix.SEEK_HOLE)
	if err != nil || hole >= end {
		return 0, 0, false
	}
	next, err = live.Seek(hole, unix.SEEK_DATA)
	return hole, next, err == nil
}

// closeGap puts what lies before a hole back in front of the writer's offset, as far as
// that block has room, and the rest in the rotated files. Its buffer is on the stack, so
// calling it at every start would cost each waiting request 128 KiB.
func (l *Log) closeGap(live *os.File, hole, next int64) error {
	start, _ := extent(live)
	l.pinned = true
	l.mark()
	last := max(start, hole-blockSize)
	before, after := bytes.TrimRight(read(live, last, hole-last), "\x00"), read(live, next, blockSize)
	room := len(after) - len(bytes.TrimLeft(after, "\x00"))
	back := before[max(0, len(before)-room):]
	stop := last + int64(len(before)-len(back))
	if _, err := live.WriteAt(back, next+int64(room-len(back))); err != nil {
		return err
	}
	if err := write(l.rotated(1), os.O_APPEND, io.NewSectionReader(live, start, stop-start)); err != nil {
		return err
	}
	l.collapsed -= next - stop
	return errors.Join(l.dropSpare(), punch(live, hole))
}
