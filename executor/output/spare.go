package output

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"sermo/config/hostfile"
	"sermo/events"
)

// Whoever can write to a file can empty it, as a program does that opens /dev/stdout
// anew. So the daemon keeps a spare copy of each live file. If the two no longer
// agree, the copy joins the rotated files, and the service is marked as in need of a pipe.

// freshSpares returns the folder of this boot's copies below dir, and removes the others.
// After a power cut a copy may be longer than its file.
func freshSpares(dir string) string {
	dir = filepath.Join(dir, "spare")
	boots, _ := os.ReadDir(dir)
	for _, boot := range boots {
		if boot.Name() != events.BootID() {
			_ = os.RemoveAll(filepath.Join(dir, boot.Name()))
		}
	}
	return filepath.Join(dir, events.BootID())
}

func (l *Log) pipeMark() string { return strings.TrimSuffix(l.path, ext) + ".pipe" }

func (l *Log) mark() {
	if !l.marked() {
		slog.Warn("a log was emptied or overwritten; restart its service, which then gets a pipe", "file", l.path)
		_ = os.WriteFile(l.pipeMark(), nil, 0o600) // or else the next time
	}
}

func (l *Log) marked() bool {
	_, err := os.Stat(l.pipeMark())
	return err == nil
}

func (l *Log) dropSpare() error {
	if err := os.Remove(l.spare); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// spareRoom is the free space below which a copy would only take what services need.
const spareRoom = 256 << 20

// copyToSpare adds what the spare lacks.
func (l *Log) copyToSpare(live *os.File) error {
	start, end := extent(live)
	if l.spared = end; hostfile.RoomAt(l.path).Bytes < spareRoom {
		return l.dropSpare()
	}
	if start += sizeOf(l.spare); start >= end {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(l.spare), 0o700); err != nil {
		return err
	}
	return write(l.spare, os.O_APPEND, io.NewSectionReader(live, start, end-start))
}

// rescue keeps the spare's lines if the live file has lost them.
func (l *Log) rescue(live *os.File) error {
	spare, err := os.Open(l.spare)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer spare.Close()
	size := sizeOf(l.spare)
	start, end := extent(live)
	n := min(size, 4096)
	agree := func(at int64) bool { return bytes.Equal(read(spare, at, n), read(live, start+at, n)) }
	// A writer that only overwrites changes one end, time and again. That counts once, or copies would crowd out all else.
	if first, last := agree(0), agree(size-n); end-start >= size && (first && last || first != last && l.marked()) {
		return nil
	}
	if born(live) > born(spare) { // it was replaced while no daemon ran
		return l.dropSpare()
	}
	l.mark()
	// A few lines push out no file. Nor does the want of space keep them from being saved.
	if sizeOf(l.rotated(1))+size > int64(l.limit.MaxSize) || write(l.rotated(1), os.O_APPEND, spare) != nil {
		if err := l.push(l.spare); err != nil {
			return err
		}
	}
	return l.startOver(max(l.spared, size))
}

// startOver drops the spare of a live file that has lost so many bytes, and moves positions on past them.
func (l *Log) startOver(lost int64) error {
	l.collapsed, l.spared = l.collapsed+lost, 0
	return l.dropSpare()
}
