package stream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"sermo/events"
)

// The stream keeps recent events only, since the whole log would double its size
// and slow each start.
const (
	window  = 10_000 // at least this many
	surplus = 40_000 // and up to this many more, because trimming costs the same for few
)

// floor returns the seq from which the stream has to hold the log.
func (s *Stream) floor(n *session) uint64 {
	first, last := s.Log.Bounds()
	next := s.delivered.Load() + 1
	if n.inMemory {
		return next
	}
	return max(first, min(next, last-min(last, window)+1))
}

// reconcile leaves the stream as a stretch of the log with no gap, from where
// publishing can go on. It returns an error for a store that is anything else.
func (s *Stream) reconcile(n *session) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 6*patience)
	defer cancel()
	if n.stream, err = n.js.Stream(ctx, Name); err == nil {
		return s.compare(ctx, n)
	} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	storage := jetstream.FileStorage
	if n.inMemory {
		slog.Warn("keeping the stream in memory until its disk has space")
		storage = jetstream.MemoryStorage
	}
	n.first = s.floor(n)
	return n.create(ctx, s.Log.Origin(), n.first, storage)
}

// compare returns nil if the stream's ends fit the log.
func (s *Stream) compare(ctx context.Context, n *session) error {
	info := n.stream.CachedInfo()
	n.first, n.last = info.State.FirstSeq, info.State.LastSeq
	first, last := s.Log.Bounds()
	switch {
	case info.Config.Metadata["origin"] != s.Log.Origin():
		return errors.New("it holds another log")
	case info.State.Msgs == 0:
		return errors.New("it is empty")
	case n.last < max(first, s.floor(n)-1) || n.first > s.floor(n) && n.last <= last || info.State.Msgs != n.last-n.first+1:
		return fmt.Errorf("it holds %d events from %d to %d", info.State.Msgs, n.first, n.last)
	}
	newest, err := n.stream.GetMsg(ctx, n.last)
	if err != nil {
		return err
	}
	if h := new(events.Head); events.Peek(newest.Data, h) != nil || h.Seq != n.last { // which is no evidence against the journal
		return fmt.Errorf("its message %d is not that event", n.last)
	}
	if n.last > last {
		return fmt.Errorf("%w: it has event %d, and the journal ends at %d", ErrAhead, n.last, last)
	}
	reader, err := s.Log.Read(n.last - 1)
	if err != nil {
		return err
	}
	defer reader.Close()
	block, err := reader.Next(ctx)
	if line, _, _ := bytes.Cut(block, []byte{'\n'}); err == nil && !bytes.Equal(line, newest.Data) {
		return fmt.Errorf("its event %d is not the journal's", n.last)
	}
	return err
}

// publish copies the log into the stream, and trims what has left the window.
func (s *Stream) publish(ctx context.Context) error {
	n := s.session
	n.stored = n.last
	n.caughtUp.Store(n.last >= s.delivered.Load())
	return follow(ctx, s.Log, n.last, func(block []byte) error {
		for n.last > s.delivered.Load()+ahead { // keeps what the consumer will read in the store's cache
			select {
			case <-s.progress:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		n.server.Wake()
		if !n.inMemory && !hasSpace(s.Dir) { // the store may stall on a full disk, and say nothing
			return errors.New("the disk is full")
		}
		if err := n.write(ctx, block); err != nil {
			return err
		}
		n.caughtUp.Store(n.last >= s.delivered.Load())
		if !n.trimming.TryLock() {
			return nil
		}
		defer n.trimming.Unlock()
		// A purge past what is stored would move the stream's sequence on.
		if floor := min(s.floor(n), n.stored); floor > n.first+surplus {
			n.first = floor
			return n.stream.Purge(ctx, jetstream.WithPurgeSequence(floor))
		}
		return nil
	})
}

var errScrubbed = errors.New("the scrub is done")

// scrub reads the stream back through last. The store checks each message's
// hash as it loads it, and passes over a bad one in silence, so the sign of
// damage is a gap.
func (s *Stream) scrub(parent context.Context, last uint64) error {
	n := s.session
	n.trimming.Lock()
	defer n.trimming.Unlock()
	next := n.first
	if next > last || n.inMemory {
		return nil
	}
	n.server.Wake()
	ctx, cancel := context.WithTimeout(parent, 6*patience)
	defer cancel()
	var h events.Head
	err := n.read(ctx, next, func(line []byte) error {
		if events.Peek(line, &h) != nil || h.Seq != next {
			return events.ErrMalformed
		}
		if next++; next > last {
			return errScrubbed
		}
		return nil
	})
	if errors.Is(err, errScrubbed) || parent.Err() != nil {
		return parent.Err()
	}
	return fmt.Errorf("its store has lost event %d", next)
}

// scrubEvery is how long damage among events already delivered can go unseen.
const scrubEvery = time.Hour

// keepScrubbing scrubs what a session found in the store, and then all of it from time to time.
func (s *Stream) keepScrubbing(ctx context.Context, found uint64) error {
	for last := found; ; last = s.delivered.Load() {
		if err := s.scrub(ctx, last); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(scrubEvery):
		}
	}
}
