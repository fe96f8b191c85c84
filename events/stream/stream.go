// Package stream carries the log's events on an embedded NATS JetStream, under
// the same sequence numbers.
//
// The stream is for delivery and is never the evidence: it is not synced, and
// its store can lose messages in silence. So whenever anything looks wrong the
// server is restarted and the stream reconciled with the log, as at start-up.
// Clients from outside never reach that server: see Subscribers.
package stream

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"sermo/events"
	"sermo/events/stream/embedded"
	"sermo/events/trusted"
)

// The stream's name and its subjects.
const (
	Name     = "SERMO"
	Subjects = "sermo.>"
)

// Subject returns sermo.TYPE.SERVICE. An event of no service has "_" there, and
// a dot in a name, which would split the token, becomes "~".
func Subject(h *events.Head) string {
	if len(h.Service) == 0 {
		return "sermo." + string(h.Type) + "._"
	}
	return "sermo." + string(h.Type) + "." + strings.ReplaceAll(string(h.Service), ".", "~")
}

// Options describe a stream.
type Options struct {
	Dir string
	Log events.Log
}

// Stream is a running server whose stream follows a log.
type Stream struct {
	Options
	session   *session
	delivered atomic.Uint64 // seq of the last event that the daemon's consumer got
	failedAt  uint64        // and what that was when the last session ended
	progress  chan struct{} // wakes a publisher that is too far ahead
}

// ErrAhead means that the stream has events that the log has lost.
var ErrAhead = errors.New("the stream is ahead of the journal, which was cut back or restored from a backup")

// Open starts the server and reconciles its stream with the log. Delivery will
// begin with the event after the given seq.
func Open(o Options, after uint64) (*Stream, error) {
	s := &Stream{Options: o, progress: make(chan struct{}, 1)}
	s.delivered.Store(after)
	return s, s.restart(nil)
}

// restart starts a session. It keeps the store if that fits the log and no damage
// is known, or else builds a new one, in memory if the disk will not take it.
func (s *Stream) restart(damage error) (err error) {
	if hasSpace(s.Dir) {
		if err = damage; err == nil {
			if s.session, err = s.start(false); err == nil || errors.Is(err, ErrAhead) {
				return err
			}
		}
		slog.Warn("rebuilding the stream from the journal", "cause", err)
		if err = os.RemoveAll(s.Dir); err == nil {
			if s.session, err = s.start(false); err == nil {
				return nil
			}
		}
	}
	if hasSpace(s.Dir) && err != nil {
		return fmt.Errorf("cannot start the event stream in %s: %w", s.Dir, err)
	}
	if s.session, err = s.start(true); err != nil {
		return fmt.Errorf("cannot start the event stream in memory: %w", err)
	}
	return nil
}

// Run publishes the log and hands each event of the stream to deliver, once and
// in order, until ctx ends. deliver must not block.
func (s *Stream) Run(ctx context.Context, deliver func(*events.Event)) error {
	for {
		found := s.session.last
		group, session := errgroup.WithContext(ctx)
		group.Go(func() error { return s.publish(session) })
		group.Go(func() error { return s.consume(session, deliver) })
		group.Go(func() error { return s.keepScrubbing(session, found) })
		group.Go(func() error { return s.watch(session) })
		began := time.Now()
		err := group.Wait()
		s.session.server.Close()
		if time.Since(began) < patience && s.delivered.Load() == s.failedAt { // a restart has not helped
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // the session ended because it was told to
		}
		s.failedAt = s.delivered.Load()
		if err := s.restart(err); err != nil {
			return err
		}
	}
}

// consume is the daemon's own consumer, which feeds the projector and all workers.
func (s *Stream) consume(ctx context.Context, deliver func(*events.Event)) error {
	return s.session.read(ctx, s.delivered.Load()+1, func(line []byte) error {
		e, err := trusted.Adopt(line)
		if err != nil {
			return err
		}
		if want := s.delivered.Load() + 1; e.Seq != want {
			return fmt.Errorf("the stream gave event %d in place of %d", e.Seq, want)
		}
		deliver(e)
		s.delivered.Store(e.Seq)
		if e.Seq%(ahead/4) == 0 {
			signal(s.progress)
		}
		return nil
	})
}

const patience = embedded.Patience

// watch ends a session that has stalled or lost its store, or whose store is in
// the wrong place for the space that the disk has.
func (s *Stream) watch(ctx context.Context) error {
	ticker := time.NewTicker(patience)
	defer ticker.Stop()
	for stuckAt, waiting := uint64(0), false; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-s.session.faults:
			return err
		case <-ticker.C:
		}
		delivered := s.delivered.Load()
		if waiting && delivered == stuckAt {
			return fmt.Errorf("nothing was delivered after event %d", delivered)
		}
		_, last := s.Log.Bounds()
		stuckAt, waiting = delivered, delivered < last && s.session.caughtUp.Load()
		switch {
		case s.session.inMemory && hasSpace(s.Dir):
			return errors.New("the disk has space again")
		case !s.session.inMemory && !hasBlocks(s.Dir) && s.session.caughtUp.Load():
			return errors.New("its store was deleted")
		}
	}
}

func hasBlocks(dir string) bool {
	blocks, _ := fs.Glob(os.DirFS(dir), "jetstream/*/streams/*/msgs/*.blk")
	return len(blocks) > 0
}
