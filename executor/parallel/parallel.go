// Package parallel runs work on other goroutines, and waits for it.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// Each calls f for each number below n, and returns when all are done. A core takes
// batch numbers at a time, which should be more work than waking it is.
func Each(n, batch int, f func(i int)) {
	var next atomic.Int64
	work := func() {
		for {
			start := int(next.Add(int64(batch))) - batch
			if start >= n {
				return
			}
			for i := start; i < min(start+batch, n); i++ {
				f(i)
			}
		}
	}
	var helpers sync.WaitGroup
	for range min((n-1)/batch, runtime.GOMAXPROCS(0)-1, 3) {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}
