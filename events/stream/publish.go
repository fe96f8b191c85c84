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

// window is how many recent events the stream keeps at least when nobody else
// reads it. Keeping the whole log would double its size and slow each start.
const window = 100_000

// floor returns the seq from which the stream has to hold the log.
func (s *Stream) floor(n *session) uint64 {
	first, last := s.Log.Bounds()
	next := s.delivered.Load() + 1
	switch {
	case n.inMemory:
		return next
	case s.Subscribers != nil || last < window:
		return first
	}
	return max(first, min(next, last-window+1))
}

// reconcile leaves the stream as a stretch of the log with no gap, from where
// publishing can go on. Whatever is not is deleted, to be published again.
func (s *Stream) reconcile(n *session) error {
	ctx, cancel := context.WithTimeout(context.Background(), 6*patience)
	defer cancel()
	var err error
	if n.stream, err = n.js.Stream(ctx, Name); err == nil {
		if err = s.compare(ctx, n); err == nil || errors.Is(err, ErrAhead) {
			return err
		}
		slog.Warn("rebuilding the stream from the journal", "cause", err)
		err = n.js.DeleteStream(ctx, Name)
	}
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	n.first = s.floor(n)
	n.last = n.first - 1
	config := jetstream.StreamConfig{
		Name: Name, Subjects: []string{"sermo.>"}, Metadata: map[string]string{"origin": s.Log.Origin()},
		FirstSeq: n.first, DenyDelete: true, PersistMode: jetstream.AsyncPersistMode,
		Duplicates: 100 * time.Millisecond, // the least there is: no message has an id
	}
	if n.inMemory {
		config.Storage, config.PersistMode = jetstream.MemoryStorage, jetstream.DefaultPersistMode
	}
	n.stream, err = n.js.CreateStream(ctx, config)
	return err
}

// compare returns nil if the stream can be kept.
func (s *Stream) compare(ctx context.Context, n *session) error {
	info := n.stream.CachedInfo()
	n.first, n.last = info.State.FirstSeq, info.State.LastSeq
	first, last := s.Log.Bounds()
	switch {
	case info.Config.Metadata["origin"] != s.Log.Origin():
		return errors.New("it holds another log")
	case info.State.Msgs == 0:
		return errors.New("it is empty")
	case n.last < max(first, s.floor(n)-1) || n.first > s.floor(n) || info.State.Msgs != n.last-n.first+1:
		return fmt.Errorf("it holds %d events from %d to %d", info.State.Msgs, n.first, n.last)
	}
	newest, err := n.stream.GetMsg(ctx, n.last)
	if err != nil {
		return err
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

// publish copies the log into the stream. Only the last line of each block asks
// for an acknowledgement: if its sequence is right, none before it was dropped.
func (s *Stream) publish(ctx context.Context) error {
	n := s.session
	reader, err := s.Log.Read(n.last)
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		if n.last >= s.delivered.Load() {
			n.caughtUp.Store(true)
		}
		block, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		var h events.Head
		for line := range events.Lines(block) {
			if err := events.Peek(line, &h); err != nil {
				return err
			}
			if block = block[len(line)+1:]; len(block) > 0 {
				err = n.conn.Publish(Subject(&h), line)
			} else {
				err = n.publishAcked(ctx, &h, line)
			}
			if err != nil {
				return err
			}
		}
		if floor := s.floor(n); floor > n.first+window {
			if err := n.stream.Purge(ctx, jetstream.WithPurgeSequence(floor)); err != nil {
				return err
			}
			n.first = floor
		}
	}
}

func (n *session) publishAcked(ctx context.Context, h *events.Head, line []byte) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ack, err := n.js.Publish(ctx, Subject(h), line)
	if err != nil {
		return err
	}
	if n.last = ack.Sequence; n.last != h.Seq {
		return fmt.Errorf("the stream stored event %d as %d", h.Seq, n.last)
	}
	return nil
}
