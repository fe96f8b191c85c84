package verify

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/mod/sumdb/tlog"

	"sermo/events"
	"sermo/signer"
)

const chunkSize = 256 << 10

// chunk is a run of whole lines from one file.
type chunk struct {
	file  signer.File
	buf   []byte // one spare byte, and then data
	data  []byte
	lines []line
	err   error // what went wrong right after lines
	ready sync.WaitGroup
}

type line struct {
	text []byte
	head events.Head
	hash tlog.Hash
}

// read yields the files in order, as chunks that were hashed and parsed on all
// cores. Each is valid until the next.
func read(files []signer.File) iter.Seq[*chunk] {
	return func(yield func(*chunk) bool) {
		ahead := make([]*chunk, 0, 2*min(runtime.GOMAXPROCS(0), 16)+2)
		// next returns a chunk to fill, or nil if the caller has had enough.
		next := func() *chunk {
			c := new(chunk)
			if len(ahead) == cap(ahead) {
				c = ahead[0]
				ahead = slices.Delete(ahead, 0, 1)
				if c.ready.Wait(); !yield(c) {
					return nil
				}
			}
			ahead = append(ahead, c)
			return c
		}
		for _, file := range files {
			if !split(file, next) {
				return
			}
		}
		for _, c := range ahead {
			if c.ready.Wait(); !yield(c) {
				return
			}
		}
	}
}

func split(file signer.File, next func() *chunk) (more bool) {
	f, err := os.Open(file.Path)
	if err == nil {
		defer f.Close()
	}
	for offset := int64(0); offset < file.Size; {
		c := next()
		if c == nil {
			return false
		}
		c.file, c.lines, c.err = file, c.lines[:0], err
		if err == nil {
			c.err = c.fill(f, offset, file.Size)
		}
		if c.err != nil {
			break
		}
		offset += int64(len(c.data))
		c.ready.Go(c.digest)
	}
	return true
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
		if c.err = events.Peek(text, &l.head); c.err != nil {
			if c.lines = c.lines[:len(c.lines)-1]; bytes.HasSuffix(text, []byte("\r")) || bytes.HasPrefix(text, []byte("\uFEFF")) {
				c.err = errors.New("an editor or a text-mode transfer added a carriage return or byte order mark; copy the journal as binary")
			}
			return
		}
	}
}
