package stream

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sermo/events"
	"sermo/events/stream/embedded"
)

// writer copies lines of the log into a stream, each under its own seq.
type writer struct {
	conn   *nats.Conn
	js     jetstream.JetStream
	stream jetstream.Stream
	last   uint64 // of what is published
}

func newWriter(server *embedded.Server, options ...nats.Option) (w *writer, err error) {
	w = new(writer)
	if w.conn, err = server.Connect(options...); err != nil {
		return nil, err
	}
	w.js, err = jetstream.New(w.conn)
	return w, err
}

// create makes an empty stream whose first event will be first.
func (w *writer) create(ctx context.Context, origin string, first uint64, storage jetstream.StorageType) (err error) {
	config := jetstream.StreamConfig{
		Name: Name, Subjects: []string{Subjects}, Metadata: map[string]string{"origin": origin},
		FirstSeq: first, Storage: storage, DenyDelete: true,
		Duplicates: 100 * time.Millisecond, // the least there is: no message has an id
	}
	if storage == jetstream.FileStorage {
		config.PersistMode = jetstream.AsyncPersistMode
	}
	w.last = first - 1
	w.stream, err = w.js.CreateStream(ctx, config)
	return err
}

// write publishes a block. Only its last line asks for an acknowledgement: if
// that one's sequence is right, none before it was dropped.
func (w *writer) write(ctx context.Context, block []byte) error {
	var h events.Head
	for line := range events.Lines(block) {
		err := events.Peek(line, &h)
		if block = block[len(line)+1:]; err == nil && len(block) > 0 {
			err = w.conn.Publish(Subject(&h), line)
		} else if err == nil {
			err = w.publishAcked(ctx, &h, line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) publishAcked(ctx context.Context, h *events.Head, line []byte) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ack, err := w.js.Publish(ctx, Subject(h), line)
	if err != nil {
		return err
	}
	if w.last = ack.Sequence; w.last != h.Seq {
		return fmt.Errorf("the stream stored event %d as %d", h.Seq, w.last)
	}
	return nil
}

// follow hands each block of the log after the given seq to use, until either fails.
func follow(ctx context.Context, log events.Log, after uint64, use func(block []byte) error) error {
	reader, err := log.Read(after)
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		block, err := reader.Next(ctx)
		if err == nil {
			err = use(block)
		}
		if err != nil {
			return err
		}
	}
}

// read hands each message of the stream from the given seq on to use, until either fails.
func (w *writer) read(ctx context.Context, from uint64, use func(line []byte) error) error {
	consumer, err := w.js.CreateConsumer(ctx, Name, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(2048), jetstream.PullExpiry(time.Minute), jetstream.PullHeartbeat(30*time.Second))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	for {
		message, err := messages.Next()
		if err == nil {
			err = use(message.Data())
		}
		if err != nil {
			return err
		}
	}
}
