package embedded

import (
	"runtime"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats-server/v2/server/pse"
	"github.com/nats-io/nats.go/jetstream"
)

func ticking() bool {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 2) // a Builder takes everything
	return strings.Contains(stacks.String(), "ats.Register")
}

// If the clock is not given back before a stream stops, the server panics.
func TestClockRestsAndIsGivenBack(t *testing.T) {
	for name, end := range map[string]func(*Server){
		"when closed":              func(*Server) {},
		"when the server gives up": func(s *Server) { _ = s.ShutdownJetStream() },
	} {
		t.Run(name, func(t *testing.T) {
			s, err := Start(&server.Options{DontListen: true, JetStream: true, StoreDir: t.TempDir()}, func(text string) { t.Error(text) })
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			conn, err := s.Connect()
			if err != nil {
				t.Fatal(err)
			}
			js, _ := jetstream.New(conn)
			if _, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S"}); err != nil {
				t.Fatal(err)
			}
			for range 2 {
				if s.Wake(); !ticking() {
					t.Fatal("the clock stands while the stream is in use")
				}
				s.clock.rest()
				s.clock.rest()
				for deadline := time.Now().Add(time.Minute); ticking(); runtime.Gosched() { // its goroutine may be on its way out
					if time.Now().After(deadline) {
						t.Fatal("the clock ticks at rest")
					}
				}
			}
			end(s)
		})
	}
}

// The link is by name, so a new nats-server could break it in silence.
func TestSamplingStops(t *testing.T) {
	sample := func() error { return pse.ProcUsage(new(float64), new(int64), new(int64)) }
	if err := sample(); err != nil {
		t.Fatal(err)
	}
	defer restoreSampling(sampledFile)
	if StopSampling(); sample() == nil {
		t.Error("the sampler still finds its file")
	}
}

//go:norace
func restoreSampling(file string) { sampledFile = file }
