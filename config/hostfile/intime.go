// Package hostfile reads files that may hang, and writes ones that must not tear.
package hostfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"
)

// Patience is how long a read that a request depends on may take.
const Patience = 2 * time.Second

const firstPause, longestPause = 30 * time.Second, time.Hour

// hung holds a hang for each name that was last not read in time.
var hung sync.Map

type hang struct {
	over  context.Context // ends with the read, or else after pause
	pause time.Duration
}

// InTime gives up on a read that takes longer than limit, as one on a dead NFS mount
// does. That cannot be interrupted and keeps a thread, so while it hangs others of
// the same name fail at once, but for one after each of a row of doubling pauses.
func InTime[T any](name string, limit time.Duration, read func() T) (value T, err error) {
	pause := firstPause
	if earlier, ok := hung.Load(name); ok {
		switch earlier := earlier.(hang); earlier.over.Err() {
		case nil:
			return value, timedOut(name)
		case context.DeadlineExceeded:
			pause = min(2*earlier.pause, longestPause)
		}
	}
	var got T
	var cause any
	over, done := context.WithTimeout(context.Background(), pause)
	go func() {
		defer done()
		defer func() { cause = recover() }()
		got = read()
	}()
	select {
	case <-over.Done():
		if hung.Delete(name); cause != nil {
			return value, fmt.Errorf("internal error in reading %s: %v", name, cause)
		}
		return got, nil
	case <-time.After(limit):
		hung.Store(name, hang{over, pause})
		return value, timedOut(name)
	}
}

func timedOut(name string) error { return fmt.Errorf("timed out reading %s", name) }

// Read returns a file's text within Patience. A missing file is empty.
func Read(file string) ([]byte, error) {
	type result struct {
		text []byte
		err  error
	}
	got, err := InTime(file, Patience, func() (r result) {
		if r.text, r.err = os.ReadFile(file); errors.Is(r.err, fs.ErrNotExist) {
			r.err = nil
		}
		return r
	})
	return got.text, cmp.Or(err, got.err)
}
