package bench

import (
	"context"
	"net"
	"os"
	"testing"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sermo/cmd/internal/hosttest"
	"sermo/config"
	"sermo/events"
	"sermo/events/stream"
	"sermo/signer/journal"
)

// streamRig is a journal, and a channel on which a reader of it reports each
// checkpoint that it gets.
type streamRig struct {
	*testing.B
	*journal.Journal
	arrived chan time.Time
}

func newStreamRig(b *testing.B) streamRig {
	dir := config.Path(b.TempDir())
	j, err := journal.Open(journal.Options{Paths: config.Paths{State: dir, Runtime: dir}})
	must(b, err)
	b.Cleanup(func() { _ = j.Close() })
	return streamRig{b, j, make(chan time.Time, 4096)}
}

func (r streamRig) commit(n int) {
	es := make([]*events.Event, n)
	for i := range es {
		es[i] = &events.Event{Type: events.Requested, Request: events.NewID(), Service: "nginx", Action: events.Restart, Source: events.Manual, Actor: &events.Actor{User: "root", PID: 812}}
	}
	must(r.B, r.Append(es...))
}

// hop is the time from the end of a commit's sync to the arrival of its checkpoint.
func (r streamRig) hop() time.Duration {
	r.commit(1)
	committed := time.Now()
	return (<-r.arrived).Sub(committed)
}

// backlog commits events for catchUp to time.
func (r streamRig) backlog() {
	for range 500 {
		r.commit(1000)
	}
}

func (r streamRig) catchUp(start func()) {
	r.backlog()
	began := time.Now()
	start()
	for range 1 + 500 {
		<-r.arrived
	}
	_, last := r.Bounds()
	r.ReportMetric(float64(last)/time.Since(began).Seconds(), "events/s")
}

// BenchmarkStream measures the way from the journal to the executor.
func BenchmarkStream(b *testing.B) {
	r := newStreamRig(b)
	ctx, stop := context.WithCancel(b.Context())
	s, err := stream.Open(stream.Options{Dir: b.TempDir(), Log: r.Journal}, 0)
	must(b, err)
	done := make(chan error)
	r.catchUp(func() {
		go func() {
			done <- s.Run(ctx, func(e *events.Event) {
				if e.Type == events.Checkpoint {
					r.arrived <- time.Now()
				}
			})
		}()
	})
	b.ReportMetric(ms(race(2000, r.hop)[0]), "ms/hop")
	stop()
	must(b, <-done)
}

// BenchmarkSubscriber measures the way from the journal to a client on loopback,
// beside one bare write over TCP.
func BenchmarkSubscriber(b *testing.B) {
	for _, kind := range []string{"live", "durable"} {
		b.Run(kind, func(b *testing.B) {
			r := newStreamRig(b)
			port, err := hosttest.FreePort()
			must(b, err)
			password := b.TempDir() + "/password"
			must(b, os.WriteFile(password, []byte("secret"), 0o600))
			server := &stream.Subscribers{Dir: b.TempDir(), Log: r.Journal}
			must(b, server.Configure(&config.Subscribers{
				Listen: config.Address("127.0.0.1:" + port), Users: map[string]config.Subscriber{"siem": {PasswordFile: config.Path(password)}},
			}))
			defer func() { must(b, server.Configure(nil)) }()
			conn, err := natsgo.Connect("127.0.0.1:"+port, natsgo.UserInfo("siem", "secret"))
			must(b, err)
			defer conn.Close()
			got := func(subject string) {
				if subject == "sermo.checkpoint._" {
					r.arrived <- time.Now()
				}
			}
			if kind == "live" {
				_, err = conn.Subscribe(stream.Subjects, func(m *natsgo.Msg) { got(m.Subject) })
				must(b, err)
				must(b, conn.Flush())
			} else {
				js, _ := jetstream.New(conn)
				consumer, err := js.Consumer(b.Context(), stream.Name, "siem")
				must(b, err)
				r.catchUp(func() {
					_, err = consumer.Consume(func(m jetstream.Msg) { got(m.Subject()); _ = m.Ack() })
					must(b, err)
				})
			}
			medians := race(2000, r.hop, bareWrite(b))
			b.ReportMetric(ms(medians[0]), "ms/hop")
			b.ReportMetric(float64(medians[0])/float64(medians[1]), "x-tcp")
		})
	}
}

func bareWrite(b *testing.B) func() time.Duration {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	defer l.Close()
	near, err := net.Dial("tcp", l.Addr().String())
	must(b, err)
	far, err := l.Accept()
	must(b, err)
	b.Cleanup(func() { _, _ = near.Close(), far.Close() })
	arrived := make(chan struct{})
	go func() {
		for buf := make([]byte, 512); ; arrived <- struct{}{} {
			if _, err := far.Read(buf); err != nil {
				return
			}
		}
	}()
	return timed(func() {
		_, err := near.Write(make([]byte, 512))
		must(b, err)
		<-arrived
	})
}
