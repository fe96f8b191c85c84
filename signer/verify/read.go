package verify

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/mod/sumdb/tlog"

	"sermo/events"
	"sermo/signer"
)

const chunkSize = 192 << 10

// chunk is a run of whole lines from one file.
type chunk struct {
	file  signer.File
	buf   []byte // one spare byte, and then data
	data  []byte
	lines []line
	err   error // what went wrong right after lines

	peeker events.Peeker
}

type line struct {
	text []byte
	head events.Head
	hash tlog.Hash
}

// read hands the files to use in order, as chunks that were hashed and parsed on all
// cores, until that fails. A chunk stays with one goroutine, and so in one core's
// cache, and is valid only during the call.
func read(files []signer.File, use func(*chunk) error) error {
	var mu sync.Mutex // guards these two
	source, newest := source{files: files}, make(chan error, 1)
	defer source.close()
	newest <- nil
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), 8) {
		workers.Go(func() {
			for c := new(chunk); ; {
				mu.Lock()
				before, done, more := newest, make(chan error, 1), source.next(c)
				newest = done
				mu.Unlock()
				c.digest()
				err := <-before
				if err == nil && more {
					err = use(c)
				}
				if done <- err; err != nil || !more {
					return
				}
			}
		})
	}
	workers.Wait()
	return <-newest
}

// source is what is left to read.
type source struct {
	files  []signer.File
	open   *os.File // the first of them
	offset int64
}

// next fills c, and reports whether there was anything left.
func (s *source) next(c *chunk) bool {
	c.data, c.lines, c.err = nil, c.lines[:0], nil
	for len(s.files) > 0 && s.offset == s.files[0].Size {
		s.close()
		s.files, s.offset = s.files[1:], 0
	}
	if len(s.files) == 0 {
		return false
	}
	if c.file = s.files[0]; s.open == nil {
		s.open, c.err = os.Open(c.file.Path)
	}
	if c.err == nil {
		c.err = c.fill(s.open, s.offset, c.file.Size)
	}
	if s.offset += int64(len(c.data)); c.err != nil {
		s.files = nil
	}
	return true
}

func (s *source) close() {
	_ = s.open.Close()
	s.open = nil
}

// fill reads about chunkSize bytes at offset, or more to finish one line.
func (c *chunk) fill(f io.ReaderAt, offset, end int64) error {
	for _, size := range []int64{chunkSize, events.MaxLine + 1} {
		n := int(min(size, end-offset))
		c.buf = slices.Grow(c.buf[:0], 1+n)[:1+n]
		if _, err := f.ReadAt(c.buf[1:], offset); err != nil {
			return err
		}
		if last := bytes.LastIndexByte(c.buf[1:], '\n'); last >= 0 {
			c.data = c.buf[1:][:last+1]
			return nil
		}
		if int64(n) == end-offset {
			return errors.New("the line is cut short, and unsigned")
		}
	}
	return fmt.Errorf("the line is longer than the limit of %d bytes", events.MaxLine)
}

// digest hashes and parses each line. A leaf's hash is of a zero byte and the line,
// so it writes that byte over the newline before, which spares copying the line.
func (c *chunk) digest() {
	rest := c.buf
	for text := range events.Lines(c.data) {
		c.lines = slices.Grow(c.lines, 1)[:len(c.lines)+1]
		l := &c.lines[len(c.lines)-1]
		rest[0] = 0
		l.text, l.hash, rest = text, sha256.Sum256(rest[:1+len(text)]), rest[1+len(text):]
		if err := c.peeker.Peek(text, &l.head); err != nil {
			if c.lines, c.err = c.lines[:len(c.lines)-1], err; bytes.HasSuffix(text, []byte("\r")) || bytes.HasPrefix(text, []byte("\uFEFF")) {
				c.err = errors.New("an editor or a text-mode transfer added a carriage return or byte order mark; copy the journal as binary")
			}
			return
		}
	}
}
