package verify

import (
	"bytes"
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
			c.data, c.err = wholeLines(f, offset, file.Size, c.data)
		}
		if c.err != nil {
			break
		}
		offset += int64(len(c.data))
		c.ready.Go(c.digest)
	}
	return true
}

// wholeLines reads about chunkSize bytes at offset, or more to finish one line.
func wholeLines(f io.ReaderAt, offset, end int64, buf []byte) ([]byte, error) {
	for _, size := range []int64{chunkSize, events.MaxLine + 1} {
		n := int(min(size, end-offset))
		buf = slices.Grow(buf[:0], n)[:n]
		if _, err := f.ReadAt(buf, offset); err != nil {
			return nil, err
		}
		if last := bytes.LastIndexByte(buf, '\n'); last >= 0 {
			return buf[:last+1], nil
		}
		if int64(n) == end-offset {
			return nil, errors.New("the line is cut short, and unsigned")
		}
	}
	return nil, fmt.Errorf("the line is longer than the limit of %d bytes", events.MaxLine)
}

func (c *chunk) digest() {
	for text := range events.Lines(c.data) {
		c.lines = append(c.lines, line{text: text, hash: tlog.RecordHash(text)})
		if c.err = events.Peek(text, &c.lines[len(c.lines)-1].head); c.err != nil {
			if c.lines = c.lines[:len(c.lines)-1]; bytes.HasSuffix(text, []byte("\r")) || bytes.HasPrefix(text, []byte("\uFEFF")) {
				c.err = errors.New("an editor or a text-mode transfer added a carriage return or byte order mark; copy the journal as binary")
			}
			return
		}
	}
}
