package events

import (
	"bytes"
	"context"
	"iter"
)

// MaxLine is the size of the longest event. Only a Pruned event comes near it:
// text from outside is cut to MaxText before it is signed.
const MaxLine = 8 << 20

// Log is the signed log as those who deliver it see it.
type Log interface {
	// Origin names the log. Another origin is another log, to be read from its start.
	Origin() string
	// Bounds returns the seq of the oldest line kept and of the newest on disk.
	Bounds() (first, last uint64)
	// Read returns a reader of the lines after the given seq, or of all that
	// are kept if that one was pruned.
	Read(after uint64) (Reader, error)
}

// Reader follows a log.
type Reader interface {
	// Next waits for lines that are on disk and signed, and returns one or more
	// whole ones, which are valid until the next call.
	Next(ctx context.Context) ([]byte, error)
	Close() error
}

// Lines yields each whole line of block, without its newline.
func Lines(block []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := block; ; {
			end := bytes.IndexByte(rest, '\n')
			if end < 0 || !yield(rest[:end]) {
				return
			}
			rest = rest[end+1:]
		}
	}
}
