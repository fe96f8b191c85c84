package daemon

import (
	"runtime/debug"
	"time"

	"sermo/events"
)

// releaseMemoryWhenQuiet returns a listener that gives back to the system what a
// burst of work has left unused. The runtime would keep it for minutes.
func releaseMemoryWhenQuiet() func(*events.Event) {
	const burst, quiet = 256, 10 * time.Second // the stream's store lets go of its buffers after a few seconds
	timer := time.AfterFunc(quiet, func() {
		debug.FreeOSMemory() // the first pass only empties the pools
		debug.FreeOSMemory()
	})
	return func(e *events.Event) {
		if e.Seq%burst == 0 {
			timer.Reset(quiet)
		}
	}
}
