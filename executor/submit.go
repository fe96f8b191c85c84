package executor

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"sermo/events"
	"sermo/events/redact"
	"sermo/signer/journal"
)

// Job is a request on its way to its outcome. It carries on whether or not
// anybody waits for it.
type Job struct {
	request  *events.Event
	manifest []byte             // of an approved step
	verdict  chan *events.Event // as the stream delivers it
	waiting  atomic.Pointer[string]

	done    chan struct{}
	outcome *events.Event
	output  json.RawMessage
	err     error
}

// Done is closed when Wait will not block.
func (j *Job) Done() <-chan struct{} { return j.done }

// Wait returns the outcome. An error means that nothing was recorded or done.
func (j *Job) Wait() (*events.Event, error) {
	<-j.done
	return j.outcome, j.err
}

// Output returns what a capability found, once the job is done. It is not recorded.
func (j *Job) Output() json.RawMessage { return j.output }

// Waiting says what the job is waiting for now.
func (j *Job) Waiting() string { return *j.waiting.Load() }

func (j *Job) waitFor(what string) { j.waiting.Store(&what) }

// Errors of Submit that are the caller's to mend.
var (
	ErrIDInUse = errors.New("the id belongs to another request")
	ErrBacklog = fmt.Errorf("%d requests are already waiting for this service", maxQueue)
)

// Submit records a request: an event with a source, and a service and an action
// or else what Request returned.
// If it has an id that was used before, the job is that of the first use.
func (x *Executor) Submit(request *events.Event) (*Job, error) { return x.SubmitStep(request, nil) }

// SubmitStep is Submit for a step of a plan, which touches nothing beyond the
// manifest that was approved.
func (x *Executor) SubmitStep(request *events.Event, manifest []byte) (*Job, error) {
	if err := x.resolveTarget(request); err != nil {
		return nil, err
	}
	if request.Type = events.Requested; guarded(request) { // or what gets masked would confirm a guess at a secret
		request.Reason = redact.Clean(request.Reason)
	} else {
		request.Reason = x.Clean(request.Service, request.Reason)
	}
	job := &Job{request: request, manifest: manifest, verdict: make(chan *events.Event, 1), done: make(chan struct{})}
	job.waitFor("its turn")
	first, mayRepeat, err := x.register(job)
	if err != nil || first != job {
		return first, err
	}
	if mayRepeat {
		if outcome, err := x.findOutcome(request); outcome != nil || err != nil {
			x.abandon(job, outcome, err)
			return job, err
		}
	}
	go func() {
		x.startNeeds(job)
		if err := x.journal.Append(request); err != nil {
			x.abandon(job, nil, err)
		}
	}()
	return job, nil
}

func (x *Executor) resolveTarget(request *events.Event) (err error) {
	if request.Service != "" || slices.Contains(events.Actions, request.Action) {
		request.Service, err = x.Resolve(request.Service)
	}
	return err
}

// register returns the open job with this one's id, which is this one unless the
// request is a repeat.
func (x *Executor) register(job *Job) (first *Job, mayRepeat bool, err error) {
	request := job.request
	x.mu.Lock()
	defer x.mu.Unlock()
	if mayRepeat = request.Request != "" && request.Request <= x.state.NewestID; request.Request == "" {
		request.Request = events.NewID()
	}
	switch first := x.jobs[request.Request]; {
	case first != nil:
		return first, false, sameRequest(first.request, request)
	case x.unsettled: // only a full disk keeps Recover from closing them
		return nil, false, journal.ErrFull
	case x.closing:
		return nil, false, ErrClosing
	case x.worker(request.Service).jobs >= maxQueue:
		return nil, false, ErrBacklog
	}
	x.jobs[request.Request] = job
	x.working++
	x.worker(request.Service).jobs++
	return job, mayRepeat, nil
}

func sameRequest(first, repeat *events.Event) error {
	if first.Service != repeat.Service || first.Action != repeat.Action {
		return fmt.Errorf("%w: %s was %s %s", ErrIDInUse, first.Request, first.Action, first.Service)
	}
	return nil
}

// findOutcome returns the outcome of an earlier request with the same id, if any.
func (x *Executor) findOutcome(request *events.Event) (outcome *events.Event, err error) {
	_, err = x.journal.Find(journal.Query{Request: request.Request, Types: []events.Type{events.Outcome}}, func(line []byte) (err error) {
		if outcome, err = events.Decode(line); err != nil {
			return err
		}
		return sameRequest(outcome, request)
	})
	if err != nil {
		return nil, err
	}
	return outcome, nil
}

// abandon ends a job that will add nothing to the log.
func (x *Executor) abandon(job *Job, outcome *events.Event, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.finish(job, outcome, err)
}

// finish answers everyone who waits for job. The caller holds x.mu.
func (x *Executor) finish(job *Job, outcome *events.Event, err error) {
	delete(x.jobs, job.request.Request)
	x.worker(job.request.Service).jobs--
	job.outcome, job.err = outcome, err
	close(job.done)
	x.rest()
}

// Do is Submit and Wait.
func (x *Executor) Do(request *events.Event) (*events.Event, error) {
	job, err := x.Submit(request)
	if err != nil {
		return nil, err
	}
	return job.Wait()
}
