package sink

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"syscall"

	"sermo/config"
	"sermo/events"
)

func toFile(spec config.Sink) route {
	format := bareFormatOf(spec)
	return route{
		output: &file{path: string(spec.File)}, maxSize: math.MaxInt, maxBatch: math.MaxInt,
		encode: func(b []byte, e *entry) ([]byte, error) { return append(format(b, e), '\n'), nil },
	}
}

// copiedThrough returns the seq at which a file sink's file ends, if that is in a
// line of this log. Going on from there spares the copy repeats after a crash,
// with which it would not verify.
func (s *sink) copiedThrough() uint64 {
	f, err := os.OpenFile(string(s.spec.File), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return 0
	}
	defer f.Close()
	size, _ := f.Seek(0, io.SeekEnd)
	tail := make([]byte, min(size, 64<<10))
	_, _ = f.ReadAt(tail, size-int64(len(tail)))
	last := tail[bytes.LastIndexByte(bytes.TrimSuffix(tail, []byte("\n")), '\n')+1:]
	var h events.Head
	line, whole := bytes.CutSuffix(last, []byte("\n"))
	if _, end := s.source().Bounds(); !whole || events.Peek(line, &h) != nil || h.Seq > end || f.Sync() != nil {
		return 0
	}
	reader, err := s.source().Read(h.Seq - 1)
	if err != nil {
		return 0
	}
	defer reader.Close()
	if block, _ := reader.Next(s.stopped); !bytes.HasPrefix(block, last) {
		return 0
	}
	return h.Seq
}

// file appends to whichever file has its path. It is open for one round at a time.
type file struct {
	path string
	f    *os.File
	end  int64 // of what was last written
}

func (o *file) send(ctx context.Context, messages [][]byte) error {
	if o.moved() {
		if err := o.settle(ctx); err != nil {
			return err
		}
	}
	text := bytes.Join(messages, nil)
	for {
		if err := o.write(text); err != nil {
			return fmt.Errorf("cannot write: %w", err)
		}
		if !o.moved() {
			return nil
		}
		// It was rotated just now, and may have been compressed without these lines.
		if err := o.settle(ctx); err != nil {
			return err
		}
	}
}

func (o *file) write(text []byte) (err error) {
	if o.f == nil {
		err = o.open()
	}
	if err = cmp.Or(err, o.whole()); err != nil {
		return err
	}
	n, err := o.f.Write(text)
	if o.end, _ = o.f.Seek(0, io.SeekCurrent); err != nil && n > 0 {
		_ = o.f.Truncate(o.end - int64(n)) // or the next open ends the line
	}
	return err
}

// open follows no link, since whoever owns the folder could point one anywhere.
func (o *file) open() (err error) {
	if err := os.MkdirAll(filepath.Dir(o.path), 0o755); err != nil {
		return err
	}
	o.f, err = os.OpenFile(o.path, os.O_RDWR|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
	if errors.Is(err, syscall.ELOOP) {
		return fmt.Errorf("%s is a symbolic link; name the file itself", o.path)
	}
	if err != nil {
		return err
	}
	stat, err := o.f.Stat()
	if err != nil || !stat.Mode().IsRegular() {
		return cmp.Or(err, fmt.Errorf("%s is not a regular file", o.path))
	}
	last := []byte{'\n'}
	if _, _ = o.f.ReadAt(last, stat.Size()-1); last[0] != '\n' { // a crash cut a line short
		_, err = o.f.WriteString("\n")
	}
	return err
}

// moved reports whether the open file no longer has the path.
func (o *file) moved() bool {
	if o.f == nil {
		return false
	}
	open, _ := o.f.Stat()
	named, _ := os.Lstat(o.path)
	return !os.SameFile(open, named)
}

// whole fails if lines of this round may have gone with a copytruncate.
func (o *file) whole() error {
	if stat, err := o.f.Stat(); err == nil && stat.Size() < o.end {
		return fmt.Errorf("%s was truncated while in use", o.path)
	}
	return nil
}

func (o *file) settle(context.Context) error {
	if o.f == nil {
		return nil
	}
	defer o.close()
	dir, err := os.Open(filepath.Dir(o.path))
	if err == nil {
		defer dir.Close()
		err = cmp.Or(o.f.Sync(), dir.Sync(), o.whole())
	}
	if err != nil {
		return fmt.Errorf("cannot write: %w", err)
	}
	return nil
}

func (o *file) close() {
	_ = o.f.Close()
	o.f, o.end = nil, 0
}
