package stream

import (
	"context"
	"errors"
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
	stored uint64 // and of what the stream has confirmed

	slack       int // bytes that may be sent before the stream has to confirm them
	unconfirmed int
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
	if w.stream, err = w.js.CreateStream(ctx, config); err == nil && w.stream.CachedInfo().State.LastSeq != w.last {
		return errors.New("it has taken over the messages of a store whose settings were lost")
	}
	return err
}

// write publishes a block. Past the writer's slack its last line asks for an
// acknowledgement: if that one's sequence is right, none before it was dropped.
func (w *writer) write(ctx context.Context, block []byte) error {
	w.unconfirmed += len(block)
	var h events.Head
	for line := range events.Lines(block) {
		if err := events.PeekStart(line, &h); err != nil {
			return err
		}
		if block = block[len(line)+1:]; len(block) == 0 && w.unconfirmed > w.slack {
			return w.publishAcked(ctx, &h, line)
		}
		if err := w.conn.Publish(Subject(&h), line); err != nil {
			return err
		}
		w.last = h.Seq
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
	if w.last, w.unconfirmed = ack.Sequence, 0; w.last != h.Seq {
		return fmt.Errorf("the stream stored event %d as %d", h.Seq, w.last)
	}
	w.stored = w.last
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

// read hands each message of the stream from the given seq on to use, until either
// fails. use may keep the line.
func (w *writer) read(ctx context.Context, from uint64, use func(line []byte) error) error {
	messages, err := w.conn.SubscribeSync(nats.NewInbox())
	if err != nil {
		return err
	}
	defer func() { _ = messages.Unsubscribe() }()
	_, err = w.js.CreatePushConsumer(ctx, Name, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from, DeliverSubject: messages.Subject,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, InactiveThreshold: time.Minute,
		FlowControl: true, IdleHeartbeat: time.Minute, // or a slow reader would lose messages
	})
	for err == nil {
		var m *nats.Msg
		switch m, err = messages.NextMsgWithContext(ctx); {
		case err != nil:
		case len(m.Data) > 0:
			err = use(m.Data)
		case m.Reply != "": // the server asks whether to go on
			err = m.Respond(nil)
		}
	}
	return err
}
