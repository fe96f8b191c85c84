// Package stream carries the log's events on an embedded NATS JetStream, under
// the same sequence numbers.
//
// The stream is for delivery and is never the evidence: it is not synced, and
// its store can lose messages in silence. So whenever anything looks wrong the
// server is restarted and the stream reconciled with the log, as at start-up.
package stream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"sermo/config"
	"sermo/events"
)

// Name is the name of the stream.
const Name = "SERMO"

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
	Dir         string
	Log         events.Log
	Subscribers *config.Subscribers
}

// Stream is a running server whose stream follows a log.
type Stream struct {
	Options
	session   *session
	delivered atomic.Uint64 // seq of the last event that the daemon's consumer got
}

// ErrAhead means that the stream has events that the log has lost.
var ErrAhead = errors.New("the stream is ahead of the journal, which was cut back or restored from a backup")

// Open starts the server and reconciles its stream with the log. Delivery will
// begin with the event after the given seq.
func Open(o Options, after uint64) (*Stream, error) {
	s := &Stream{Options: o}
	s.delivered.Store(after)
	return s, s.restart()
}

// restart starts a session, throwing the store away if that is what it takes.
func (s *Stream) restart() (err error) {
	if s.session, err = s.start(); err == nil || errors.Is(err, ErrAhead) {
		return err
	}
	slog.Warn("rebuilding the stream from the journal", "cause", err)
	if err := os.RemoveAll(s.Dir); err != nil {
		return err
	}
	if s.session, err = s.start(); err != nil {
		return fmt.Errorf("cannot start the event stream: %w", err)
	}
	return nil
}

// Run publishes the log and hands each event of the stream to deliver, once and
// in order, until ctx ends. deliver must not block.
func (s *Stream) Run(ctx context.Context, deliver func(*events.Event)) error {
	for {
		began := s.delivered.Load()
		group, session := errgroup.WithContext(ctx)
		group.Go(func() error { return s.publish(session) })
		group.Go(func() error { return s.consume(session, deliver) })
		group.Go(func() error { return s.watch(session) })
		err := group.Wait()
		s.session.close()
		if ctx.Err() != nil {
			return nil
		}
		slog.Warn("restarting the stream", "cause", err)
		if _, last := s.Log.Bounds(); s.delivered.Load() == began && began < last { // a restart has not helped
			if err := os.RemoveAll(s.Dir); err != nil {
				return err
			}
		}
		if err := s.restart(); err != nil {
			return err
		}
	}
}

// consume is the daemon's own consumer, which feeds the projector and all workers.
func (s *Stream) consume(ctx context.Context, deliver func(*events.Event)) error {
	consumer, err := s.session.stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: s.delivered.Load() + 1,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(2048))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for {
		message, err := messages.Next()
		if err != nil {
			return err
		}
		e, err := events.Decode(message.Data())
		if err != nil {
			return err
		}
		if want := s.delivered.Load() + 1; e.Seq != want {
			return fmt.Errorf("the stream gave event %d in place of %d", e.Seq, want)
		}
		deliver(e)
		s.delivered.Store(e.Seq)
	}
}

// patience is how long the server may take over anything before it is restarted.
const patience = 5 * time.Second

// watch ends a session that has stalled, or whose store is in the wrong place
// for the space that the disk has.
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
		if s.session.inMemory && hasSpace(s.Dir) {
			return errors.New("the disk has space again")
		}
	}
}
