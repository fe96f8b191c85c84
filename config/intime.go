package config

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"
)

const (
	readLimit  = 2 * time.Second
	stuckLimit = 30 * time.Second
)

// stuck holds, for each name that was not read in time, a context that ends with that read.
var stuck sync.Map

// inTime gives up on a read that takes too long, as one on a dead NFS mount does. That
// cannot be interrupted and keeps a thread, so while it hangs others of the same name
// fail at once, but for one in each stuckLimit.
func inTime[T any](name string, read func() T) (value T, err error) {
	if earlier, ok := stuck.Load(name); !ok || earlier.(context.Context).Err() != nil {
		var got T
		var cause any
		reading, done := context.WithTimeout(context.Background(), stuckLimit)
		go func() {
			defer done()
			defer func() { cause = recover() }()
			got = read()
		}()
		select {
		case <-reading.Done():
			if cause != nil {
				return value, fmt.Errorf("internal error in reading %s: %v", name, cause)
			}
			return got, nil
		case <-time.After(readLimit):
			stuck.Store(name, reading)
		}
	}
	return value, fmt.Errorf("timed out reading %s", name)
}

// ReadInTime is inTime for one file, which is taken to be empty if it cannot be opened.
func ReadInTime(file string) ([]byte, error) {
	return inTime(file, func() []byte {
		text, _ := os.ReadFile(file)
		return text
	})
}
