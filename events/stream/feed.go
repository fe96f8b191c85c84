package stream

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"sermo/events"
)

// feed is one user's view of the stream: a durable consumer, on a stream in memory
// that holds the next stretch of the log after what the user has acknowledged.
//
// It is filled from the journal. So a damaged store cannot make it skip an event,
// and a user who is years behind costs no disk and delays nobody.
type feed struct {
	*writer
	name     string
	log      events.Log
	position *position
	acked    atomic.Uint64 // everything through this seq
	acks     chan struct{} // an acknowledgement has come
	room     chan struct{} // acked has grown
}

const (
	ahead     = 4096                   // events by which a writer may lead its reader, besides one block
	settle    = 10 * time.Millisecond  // between looks at a consumer that is acknowledging
	saveEvery = 200 * time.Millisecond // the acknowledgements that a crash can forget
)

// api lists the subjects on which the user may send. None changes more than the
// user's own position.
func (f *feed) api() []string {
	consumer := Name + "." + f.name
	return []string{
		"$JS.API.INFO", "$JS.API.STREAM.NAMES", "$JS.API.STREAM.LIST", "$JS.API.STREAM.INFO." + Name,
		"$JS.API.CONSUMER.NAMES." + Name, "$JS.API.CONSUMER.LIST." + Name, "$JS.API.CONSUMER.INFO." + consumer,
		"$JS.API.CONSUMER.MSG.NEXT." + consumer, acks,
	}
}

const acks = "$JS.ACK.>"

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (f *feed) open(ctx context.Context) error {
	f.acks, f.room = make(chan struct{}, 1), make(chan struct{}, 1)
	f.acked.Store(f.position.load())
	if _, err := f.conn.Subscribe(acks, func(*nats.Msg) { signal(f.acks) }); err != nil {
		return err
	}
	return f.begin(ctx)
}

func (f *feed) begin(ctx context.Context) error {
	first, _ := f.log.Bounds()
	f.acked.Store(max(f.acked.Load(), first-1))
	if err := f.create(ctx, f.log.Origin(), f.acked.Load()+1, jetstream.MemoryStorage); err != nil {
		return err
	}
	_, err := f.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: f.name, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: ahead,
	})
	return err
}

// rewind has whatever is not acknowledged sent again first, so that a client that
// comes back gets the events in order. If it fails, they come when they time out.
func (f *feed) rewind() {
	_, _ = f.conn.Request("$JS.API.CONSUMER.RESET."+Name+"."+f.name, nil, time.Second)
}

func (f *feed) run(parent context.Context) error {
	if f.stream == nil {
		_ = f.js.DeleteStream(parent, Name) // if it is still there, begin says so
		if err := f.begin(parent); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(parent)
	group.Go(func() error { return f.fill(ctx) })
	group.Go(func() error { return f.track(ctx) })
	err := group.Wait()
	err = errors.Join(err, f.look())
	f.position.save(f.acked.Load())
	f.stream = nil
	return err
}

func (f *feed) fill(ctx context.Context) error {
	return follow(ctx, f.log, f.last, func(block []byte) error {
		for f.last >= f.acked.Load()+ahead {
			select {
			case <-f.room:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return f.write(ctx, block)
	})
}

// track follows the user's acknowledgements, and is asleep while there are none.
func (f *feed) track(ctx context.Context) error {
	var look, save <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-f.acks:
			if look == nil {
				look = time.After(settle)
			}
			continue
		case <-look:
			if look = nil; save == nil {
				save = time.After(saveEvery)
			}
			if err := f.look(); err != nil {
				return err
			}
		case <-save:
			before := f.acked.Load()
			if err := f.look(); err != nil {
				return err
			}
			if save = nil; f.acked.Load() > before { // the server is still working through them
				save = time.After(saveEvery)
			}
			f.position.save(f.acked.Load())
		}
	}
}

// look brings acked up to date, and drops what that covers.
func (f *feed) look() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	consumer, err := f.stream.Consumer(ctx, f.name)
	if err != nil {
		return err
	}
	floor := consumer.CachedInfo().AckFloor.Stream
	if floor <= f.acked.Load() {
		return nil
	}
	f.acked.Store(floor)
	signal(f.room)
	return f.stream.Purge(ctx, jetstream.WithPurgeSequence(floor+1))
}

// position is the file that says how far a user has acknowledged a log. It is not
// synced: whatever happens to it, the user can only get events again.
type position struct {
	path  string
	log   events.Log
	saved uint64
}

func positionIn(dir, user string, log events.Log) *position {
	return &position{path: filepath.Join(dir, user), log: log}
}

func (p *position) text(seq uint64) []byte {
	text := fmt.Appendf(nil, "%020d %s", seq, p.log.Origin())
	return fmt.Appendf(text, " %08x\n", crc32.ChecksumIEEE(text))
}

// load returns 0 unless the file is whole and speaks of this log.
func (p *position) load() uint64 {
	text, _ := os.ReadFile(p.path)
	_, _ = fmt.Sscanf(string(text), "%d", &p.saved)
	if _, last := p.log.Bounds(); p.saved > last || string(text) != string(p.text(p.saved)) {
		p.saved = 0
	}
	return p.saved
}

// save writes in place, which takes no new space on a full disk.
func (p *position) save(seq uint64) {
	if seq == p.saved {
		return
	}
	_ = os.MkdirAll(filepath.Dir(p.path), 0o700) // if it fails, so does the next
	file, err := os.OpenFile(p.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		n, writeErr := file.Write(p.text(seq))
		err = errors.Join(writeErr, file.Truncate(int64(n)), file.Close())
	}
	if p.saved = seq; err != nil {
		slog.Warn("cannot save a subscriber's position, so it may get events again", "cause", err)
	}
}
