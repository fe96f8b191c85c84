package sink

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"time"

	"sermo/config"
)

const (
	patience  = 30 * time.Second // for one exchange with a receiver
	drainTime = 2 * time.Second  // for all that is left when a sink stops

	firstPause, longestPause = 100 * time.Millisecond, 30 * time.Second

	// A round is what is sent before the receiver is asked to settle. Its size in
	// bytes of log doubles while that works, so a slow receiver still gets ahead.
	roundTime                = time.Second
	firstRound, largestRound = 256 << 10, 64 << 20
	backlog                  = 1000 // events; more than arrive between two rounds
)

// output is a way to a receiver.
type output interface {
	send(ctx context.Context, messages [][]byte) error
	// settle returns once the receiver has all that was sent.
	settle(ctx context.Context) error
	close()
}

// encoder appends the message for an event, or nothing if there is to be none.
type encoder func(b []byte, e *entry) ([]byte, error)

// route is what one kind of sink does differently from another.
type route struct {
	output
	encode       encoder
	recall       func(*entry) // if set, it is shown what came before the cursor
	maxSize      int          // of a message
	derived      bool         // messages do not carry the event, so one that is too large has a stand-in and no parts
	maxBatch     int          // in messages
	acknowledged bool         // what send has sent needs no settling
}

type sink struct {
	progress
	spec config.Sink
	log  Log

	stopped context.Context
	stop    context.CancelCauseFunc
	done    chan struct{}
}

func newSink(name string, spec config.Sink, log Log, dir string) *sink {
	s := &sink{spec: spec, log: log, done: make(chan struct{})}
	s.name, s.path = name, filepath.Join(dir, name+".json")
	s.stopped, s.stop = context.WithCancelCause(context.Background())
	s.resume()
	return s
}

func (s *sink) replaced() bool { return errors.Is(context.Cause(s.stopped), errReplaced) }

// open reads the sink's credentials anew, and contacts nobody yet.
func (s *sink) open() (route, error) {
	c, err := readCredentials(s.spec)
	switch {
	case err != nil:
		return route{}, err
	case s.name == config.TracesSink:
		return toTraces(c, s.log, s.cursor.Origin), nil
	case s.spec.File != "":
		return toFile(s.spec), nil
	case s.spec.Syslog != "":
		return toSyslog(s.spec, c), nil
	case s.spec.HEC != "":
		return toHEC(s.spec, c), nil
	case s.spec.OTLP != "":
		return toLogs(s.spec, c, s.cursor.Origin), nil
	}
	return toWebhook(s.spec, c), nil
}

// run makes one attempt after another until the sink is stopped.
func (s *sink) run() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	context.AfterFunc(s.stopped, func() { time.AfterFunc(drainTime, cancel) })
	s.save()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		before := s.cursor.Seq
		err := s.attempt(ctx)
		if s.save(); errors.Is(err, errSealedEnd) {
			pause = firstPause
			continue
		} else if s.stopped.Err() != nil {
			return
		}
		if s.fail(err); s.cursor.Seq > before {
			pause = firstPause
		}
		wait := pause/2 + rand.N(pause/2) // so that a fleet does not come back as one
		if refusal, ok := errors.AsType[*refusal](err); ok {
			wait = max(wait, refusal.retryAfter)
		}
		select {
		case <-time.After(wait):
		case <-s.stopped.Done():
			return
		}
	}
}
