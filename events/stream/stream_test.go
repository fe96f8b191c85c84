package stream

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/events"
	"sermo/signer/journal"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); <-time.After(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

// rig is a real journal, and a stream that follows it.
type rig struct {
	*testing.T
	dir     string
	journal *journal.Journal
	got     atomic.Uint64
	stop    func()
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	state := t.TempDir()
	j, err := journal.Open(journal.Options{Paths: config.Paths{State: config.Path(state), Runtime: config.Path(state)}})
	check(t, err)
	t.Cleanup(func() { _ = j.Close() })
	return &rig{T: t, dir: state + "/stream", journal: j}
}

func (r *rig) append(n int) {
	es := make([]*events.Event, n)
	for i := range es {
		es[i] = &events.Event{Type: events.Observed, Service: "web.1", Message: fmt.Sprint("event ", i)}
	}
	check(r, r.journal.Append(es...))
}

func (r *rig) last() uint64 {
	_, last := r.journal.Bounds()
	return last
}

// start runs the stream, which must deliver each event once and in order.
func (r *rig) start() {
	s, err := Open(Options{Dir: r.dir, Log: r.journal}, r.got.Load())
	check(r, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		done <- s.Run(ctx, func(e *events.Event) {
			if want := r.got.Add(1); e.Seq != want {
				r.Errorf("got event %d in place of %d", e.Seq, want)
			}
		})
		close(done)
	}()
	r.stop = func() {
		cancel()
		check(r, <-done)
	}
	r.Cleanup(r.stop)
}

func (r *rig) flow(n int) {
	r.Helper()
	r.append(n)
	eventually(r, "delivery", func() bool { return r.got.Load() == r.last() })
}

func (r *rig) block() string {
	blocks, _ := filepath.Glob(r.dir + "/jetstream/*/streams/SERMO/msgs/*.blk")
	if len(blocks) == 0 {
		return ""
	}
	return blocks[0]
}

// stored returns how many events a stopped stream holds, all of them readable.
func (r *rig) stored() uint64 {
	s := &Stream{Dir: r.dir, Log: r.journal}
	s.delivered.Store(r.last())
	var err error
	s.session, err = s.start(false)
	check(r, err)
	defer s.session.server.Close()
	check(r, s.scrub(r.Context(), r.last()))
	return s.session.stream.CachedInfo().State.Msgs
}

func flip(path string, at func(size int) int) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	i := at(len(data))
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteAt([]byte{data[i] ^ 4}, int64(i))
	return errors.Join(err, f.Close())
}

func TestDamagedStoreIsRebuilt(t *testing.T) {
	harms := map[string]func(block string) error{
		"deleted":        func(block string) error { return os.RemoveAll(filepath.Dir(filepath.Dir(block))) },
		"block deleted":  os.Remove,
		"truncated":      func(block string) error { return os.Truncate(block, 5000) },
		"flipped early":  func(block string) error { return flip(block, func(int) int { return 1 }) },
		"flipped midway": func(block string) error { return flip(block, rand.New(rand.NewPCG(1, 2)).IntN) },
		"flipped last":   func(block string) error { return flip(block, func(size int) int { return size - 20 }) },
		"bad settings": func(block string) error {
			return flip(filepath.Dir(block)+"/../meta.inf", func(int) int { return 9 })
		},
	}
	for name, harm := range harms {
		for _, end := range []string{"stop", "crash"} {
			t.Run(name+" after a "+end, func(t *testing.T) {
				r := newRig(t)
				r.start()
				r.flow(100)
				r.stop()
				if end == "crash" { // the store writes its index only now and then
					check(t, os.Remove(filepath.Dir(r.block())+"/index.db"))
				}
				witness := r.dir + "/old"
				check(t, errors.Join(os.WriteFile(witness, nil, 0o600), harm(r.block())))
				r.start()
				r.flow(10)
				if name == "flipped midway" && end == "stop" { // only the scrub finds this one
					eventually(t, "a rebuild", func() bool { _, err := os.Stat(witness); return err != nil })
				}
				r.flow(10)
				r.stop()
				if n := r.stored(); n != r.last() {
					t.Errorf("the stream holds %d of %d events", n, r.last())
				}
			})
		}
	}
}

func TestStoreDeletedWhileRunning(t *testing.T) {
	r := newRig(t)
	r.start()
	r.flow(100)
	eventually(t, "the store", func() bool { return r.block() != "" })
	check(t, os.RemoveAll(r.dir))
	r.flow(100)
	eventually(t, "a rebuild", func() bool { return r.block() != "" })
	r.flow(1)
	r.stop()
	if n := r.stored(); n != r.last() {
		t.Errorf("the stream holds %d of %d events", n, r.last())
	}
}

func TestStoreOverwrittenWhileRunning(t *testing.T) {
	r := newRig(t)
	r.start()
	random := rand.New(rand.NewPCG(3, 4))
	for range 20 {
		r.flow(20)
		if info, err := os.Stat(r.block()); err == nil && info.Size() > 0 {
			_ = errors.Join(flip(r.block(), random.IntN), os.Truncate(r.block(), random.Int64N(info.Size()))) // a rebuild may be under way
		}
	}
	r.flow(1)
}

func TestStreamKeepsAWindow(t *testing.T) {
	r := newRig(t)
	r.start()
	for range 12 {
		r.flow(window / 2)
	}
	r.stop()
	if n := r.stored(); n < window || n > window+surplus {
		t.Errorf("the stream holds %d events", n)
	}
}

// Together they pass the writer's slack and the consumer's window of flow control.
func TestLargeEventsNeedNoRebuild(t *testing.T) {
	r := newRig(t)
	r.start()
	r.flow(1)
	witness := r.dir + "/old"
	check(t, os.WriteFile(witness, nil, 0o600))
	for range 12 {
		check(t, r.journal.Append(&events.Event{Type: events.Observed, Message: strings.Repeat("x", 1<<20)}))
	}
	r.flow(1)
	_, err := os.Stat(witness)
	check(t, err)
}

// A damaged store can number its messages wrongly, and the daemon be killed before it has noticed.
func TestMisnumberedStoreIsNotAhead(t *testing.T) {
	r := newRig(t)
	r.start()
	r.flow(10)
	r.stop()
	s, err := Open(Options{Dir: r.dir, Log: r.journal}, r.last())
	check(t, err)
	_, err = s.session.js.Publish(t.Context(), "sermo.observed._", []byte(`{"seq":3,"type":"observed"}`))
	check(t, err)
	s.session.server.Close()
	r.start()
	r.flow(1)
}

func TestStreamAheadOfTheJournal(t *testing.T) {
	r := newRig(t)
	r.start()
	r.flow(10)
	r.stop()
	if _, err := Open(Options{Dir: r.dir, Log: cutBack{r.journal}}, 2); !errors.Is(err, ErrAhead) {
		t.Errorf("got %v", err)
	}
}

type cutBack struct{ events.Log }

func (cutBack) Bounds() (first, last uint64) { return 1, 2 }

func TestFullDisk(t *testing.T) {
	r := newRig(t)
	disk := t.TempDir()
	check(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=24m"))
	t.Cleanup(func() { _ = unix.Unmount(disk, unix.MNT_DETACH) })
	r.dir = disk + "/stream"
	r.start()
	r.flow(100)
	if err := os.WriteFile(disk+"/filler", make([]byte, 24<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatal(err)
	}
	for range 10 {
		r.flow(100)
	}
	r.stop()
	r.start()
	r.flow(100)
	check(t, errors.Join(os.RemoveAll(r.dir), os.Remove(disk+"/filler")))
	eventually(t, "the return to disk", func() bool { return r.block() != "" })
	r.flow(1)
	r.stop()
	if n := r.stored(); n != r.last() {
		t.Errorf("the stream holds %d of %d events", n, r.last())
	}
}

// A user far behind is fed in stretches, and one who never reads costs only one.
func TestFeedIsBounded(t *testing.T) {
	r := newRig(t)
	r.append(3 * ahead)
	password := filepath.Join(t.TempDir(), "password")
	check(t, os.WriteFile(password, []byte("secret"), 0o600))
	user := config.Subscriber{PasswordFile: config.Path(password)}
	c := &config.Subscribers{Listen: freeAddress(t), Users: map[string]config.Subscriber{"siem": user}}
	s := &Subscribers{Dir: t.TempDir(), Log: r.journal}
	check(t, s.Configure(c))
	defer func() { check(t, s.Configure(nil)) }()
	conn, err := nats.Connect(string(c.Listen), nats.UserInfo("siem", "secret"))
	check(t, err)
	defer conn.Close()
	js, _ := jetstream.New(conn)
	stream, err := js.Stream(t.Context(), Name)
	check(t, err)
	consumer, err := stream.Consumer(t.Context(), "siem")
	check(t, err)
	messages, err := consumer.Messages()
	check(t, err)
	for seq := uint64(1); seq <= r.last(); seq++ {
		m, err := messages.Next(jetstream.NextMaxWait(time.Minute))
		check(t, err)
		meta, err := m.Metadata()
		check(t, errors.Join(err, m.Ack()))
		if meta.Sequence.Stream != seq || meta.NumPending > 2*ahead {
			t.Fatalf("got %+v in place of event %d", meta, seq)
		}
	}
	eventually(t, "the position", func() bool { return s.Through(c) == r.last() })
	if info, err := stream.Info(t.Context()); err != nil || info.State.Msgs != 0 {
		t.Errorf("what was acknowledged is still held: %+v, %v", info, err)
	}
	if c.Users["new"] = user; s.Through(c) != 0 {
		t.Error("a user who has read nothing does not hold back pruning")
	}
}

func freeAddress(t *testing.T) config.Address {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	return config.Address(l.Addr().String())
}
