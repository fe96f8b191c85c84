package executor

import (
	"sync"
	"time"

	"sermo/events"
	"sermo/executor/proc"
)

// worker runs one service's tasks in order. It has a goroutine only while it has
// tasks, and never waits for another worker.
type worker struct {
	queue   []func()
	jobs    int        // submitted and not finished
	looking bool       // a look is in the queue
	pulling sync.Mutex // so that all who need the service start it once between them

	// The rest belongs to the running task.
	timer     *time.Timer                     // for the next lock that is due
	watched   map[events.Process]*proc.Handle // lock owners and orphans
	recovered events.Moment                   // the debt for which a recovery start was made
}

// maxQueue is how many requests may wait for one service.
const maxQueue = 4096

// worker returns the service's worker. The caller holds x.mu.
func (x *Executor) worker(service string) *worker {
	w := x.workers[service]
	if w == nil {
		w = new(worker)
		x.workers[service] = w
	}
	return w
}

// enqueue adds a task to the service's queue. The caller holds x.mu.
func (x *Executor) enqueue(service string, task func()) {
	w := x.worker(service)
	if w.queue = append(w.queue, task); len(w.queue) > 1 {
		return
	}
	x.working++
	go func() {
		for more := true; more; {
			task()
			x.mu.Lock()
			w.queue[0] = nil
			if w.queue = w.queue[1:]; len(w.queue) > 0 {
				task = w.queue[0]
			} else {
				more, w.queue = false, nil
				x.rest()
			}
			x.mu.Unlock()
		}
	}()
}

// rest counts one piece of work as done. The caller holds x.mu.
func (x *Executor) rest() {
	if x.working--; x.working == 0 {
		x.rested.Broadcast()
	}
}

// inTurn runs task on the service's worker, between its requests, and waits for it.
func (x *Executor) inTurn(service string, task func() error) error {
	done := make(chan error, 1)
	x.mu.Lock()
	if x.closing {
		done <- ErrClosing
	} else {
		x.enqueue(service, func() { done <- task() })
	}
	x.mu.Unlock()
	return <-done
}
