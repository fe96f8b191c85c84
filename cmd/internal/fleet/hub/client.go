package hub

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

// Client is an operator's, or the witness's, connection to the hub.
type Client struct {
	*Fleet
	Conn *nats.Conn
	js   jetstream.JetStream
}

// Dial connects to any node, and moves to another if that one is lost.
func (f *Fleet) Dial() (*Client, error) {
	id, err := ReadIdentity(f.Path("operator.pem"))
	if err != nil {
		return nil, err
	}
	var addresses []string
	for _, node := range f.Nodes {
		addresses = append(addresses, node.String())
	}
	c, all := &Client{Fleet: f}, strings.Join(addresses, ",")
	c.Conn, err = nats.Connect(all, nats.Secure(id.TLS()), nats.Timeout(5*time.Second), nats.PingInterval(2*time.Second),
		nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond), nats.ReconnectJitter(0, 250*time.Millisecond),
		nats.ReconnectBufSize(-1), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if err != nil {
		return nil, fmt.Errorf("cannot reach the hub at %s: %w", all, err)
	}
	c.js, err = jetstream.New(c.Conn)
	return c, err
}

// ErrNoAnswer means that a host is down, or cut off from the hub.
var ErrNoAnswer = errors.New("no answer")

// Hold is how long a host waits for an order to end before it says that it is
// still under way.
const Hold = time.Second

// Ask puts a question to a host until it answers or ctx ends.
func (c *Client) Ask(ctx context.Context, host string, q Question) (Answer, error) {
	if _, enrolled := c.Members[host]; !enrolled {
		return Answer{}, ErrNoAnswer
	}
	q.Nonce, q.Share = rand.Text(), c.Share
	question, err := json.Marshal(q)
	if err != nil {
		return Answer{}, err
	}
	for {
		try, cancel := context.WithTimeout(ctx, Hold+2*time.Second)
		reply, err := c.Conn.RequestWithContext(try, askSubject(host), question)
		if cancel(); err == nil {
			return openAnswer(c.Members[host].Key, question, reply.Data)
		}
		select {
		case <-ctx.Done():
			return Answer{}, ErrNoAnswer
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// Report asks a host how it stands.
func (c *Client) Report(ctx context.Context, host string, q Question, wait time.Duration) (*Report, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	answer, err := c.Ask(ctx, host, q)
	if err == nil && answer.Report == nil {
		err = ErrNoAnswer
	}
	return answer.Report, err
}

// Each calls do for all hosts, up to a few thousand at once, and waits for them.
func Each(hosts []string, do func(i int, host string)) {
	var group errgroup.Group
	group.SetLimit(2000)
	for i, host := range hosts {
		group.Go(func() error { do(i, host); return nil })
	}
	_ = group.Wait()
}

// Prepare returns the hub's stream. It makes that and the readers' consumers if
// they are missing, as on a new hub.
func (c *Client) Prepare(ctx context.Context) (jetstream.Stream, error) {
	for deadline := time.Now().Add(15 * time.Second); ; { // long enough for an election, during which a call is just lost
		stream, err := c.prepare(ctx)
		if err == nil {
			return stream, nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return nil, fmt.Errorf("cannot use the hub's stream: %w\nmore than half of the hub's nodes have to be up", err)
		}
		<-time.After(100 * time.Millisecond)
	}
}

func (c *Client) prepare(ctx context.Context) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	stream, err := c.js.Stream(ctx, Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = c.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: Stream, Subjects: []string{"fleet.>"}, Replicas: min(3, len(c.Nodes)),
			DenyDelete: true, DenyPurge: true, AllowDirect: true, Duplicates: 100 * time.Millisecond,
		})
	}
	for name, m := range c.Members {
		if m.Reader && err == nil {
			if _, err = stream.Consumer(ctx, token(name)); errors.Is(err, jetstream.ErrConsumerNotFound) {
				_, err = stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: token(name), AckPolicy: jetstream.AckExplicitPolicy})
			}
		}
	}
	return stream, err
}

// Block is one message of the stream.
type Block struct {
	Subject, Origin string
	Base            []string
	Lines           []byte
	Position        uint64 // in the stream
}

// Read passes to use each block on the given subjects, or on all, after the stream
// sequence after. It stops at the end, or with follow at the end of ctx, and
// returns the sequence that it reached.
func Read(ctx context.Context, stream jetstream.Stream, subjects []string, after uint64, follow bool, use func(Block) error) (uint64, error) {
	end := stream.CachedInfo().State.LastSeq
	if after >= end && !follow {
		return after, nil
	}
	consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		FilterSubjects: subjects, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1,
		InactiveThreshold: 15 * time.Second, MaxResetAttempts: 5,
	})
	if err != nil || consumer.CachedInfo().NumPending == 0 && !follow {
		return after, err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(128))
	if err != nil {
		return after, err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	var patience []jetstream.NextOpt
	if !follow {
		patience = append(patience, jetstream.NextMaxWait(30*time.Second))
	}
	for {
		m, err := messages.Next(patience...)
		if err != nil {
			return after, fmt.Errorf("cannot read the hub's stream: %w", err)
		}
		meta, err := m.Metadata()
		if err == nil {
			err = use(Block{m.Subject(), m.Headers().Get(OriginHeader), strings.Fields(m.Headers().Get(BaseHeader)), m.Data(), meta.Sequence.Stream})
		}
		if err != nil {
			return after, err
		}
		if after = meta.Sequence.Stream; !follow && (after >= end || meta.NumPending == 0) {
			return after, nil
		}
	}
}

// Check returns an error unless the block claims to be whole lines of the given log.
func (b Block) Check(origin string) error {
	if b.Origin != origin {
		return fmt.Errorf("message %d is not of the log %s but of %.100q", b.Position, origin, b.Origin)
	}
	if !bytes.HasSuffix(b.Lines, []byte{'\n'}) {
		return fmt.Errorf("message %d is not whole lines", b.Position)
	}
	return nil
}
