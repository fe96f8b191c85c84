package journal

import (
	"fmt"
	"runtime"
	"sync"

	"sermo/events"
)

// batch is the events that will share one commit.
type batch struct {
	entries []entry
	callers int32
	err     error
	done    sync.WaitGroup
}

// entry is an event and its JSON, which lacks what its commit adds: seq and the stamp.
type entry struct {
	event *events.Event
	body  []byte
}

// stamp is the last fields of an event, which are the same throughout a commit.
type stamp struct {
	events.Moment
	Host    string `json:"host,omitempty"`
	Version string `json:"version,omitempty"`
}

// Append returns once the events and a checkpoint covering them are on disk, and
// sets each one's seq, time, host and version. Concurrent callers share one sync.
func (j *Journal) Append(es ...*events.Event) error {
	entries, err := encode(es...)
	if err != nil || len(es) == 0 {
		return err
	}
	if err := j.admit(entries[len(entries)-1]); err != nil {
		return err
	}

	j.queue.Lock()
	b, leader := j.filling, j.filling == nil
	if leader {
		b = new(batch)
		b.done.Add(1)
		j.filling = b
	}
	b.entries, b.callers = append(b.entries, entries...), b.callers+1
	j.queue.Unlock()

	if leader {
		j.lead(b)
	}
	b.done.Wait()
	if j.waking.Add(-1) == 0 { // last, so that readers work while the next commit syncs, and do not hold it up
		j.announce()
	}
	return b.err
}

// lead commits the batch that its caller began. Others join while it waits its turn.
func (j *Journal) lead(b *batch) {
	j.writing.Lock()
	for j.waking.Load() > 0 { // the callers whom the last commit woke may have more
		runtime.Gosched()
	}
	j.queue.Lock()
	j.filling = nil
	j.queue.Unlock()
	b.err = j.store(b.entries)
	j.waking.Add(b.callers)
	b.done.Done()
	j.writing.Unlock()
}

func encode(es ...*events.Event) ([]entry, error) {
	entries := make([]entry, len(es))
	for i, e := range es {
		// Refused here, a bad event cannot fail the others in its batch.
		if e.Type == "" || e.Type == events.Checkpoint || !events.Plain(string(e.Type), e.Request, e.Service, string(e.Action), string(e.Result)) {
			return nil, fmt.Errorf("cannot record a %q event of %q: %w", e.Type, e.Service, events.ErrMalformed)
		}
		body, err := e.Body()
		if err != nil {
			return nil, err
		}
		if len(body) > events.MaxLine-1024 {
			return nil, fmt.Errorf("cannot record a %s event of %d bytes", e.Type, len(body))
		}
		entries[i] = entry{e, body}
	}
	return entries, nil
}
