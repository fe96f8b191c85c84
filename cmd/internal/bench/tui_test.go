package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sermo/cmd/internal/api"
	"sermo/config"
)

// onScreen is a program on a terminal that the benchmark holds the other end of.
type onScreen struct {
	supervisor
	terminal *os.File
	output   chan []byte
}

func startOnScreen(s *supervisor, argv ...string) *onScreen {
	b := s.b
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	must(b, err)
	fd := int(terminal.Fd())
	must(b, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	must(b, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80}))
	n, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	must(b, err)
	inside, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|syscall.O_NOCTTY, 0)
	must(b, err)
	defer inside.Close()
	cmd := s.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = inside, inside, inside, append(cmd.Env, "TERM=xterm-256color")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Pdeathsig: syscall.SIGKILL}
	must(b, cmd.Start())
	b.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = terminal.Close()
	})
	p := &onScreen{supervisor{b: b, pid: cmd.Process.Pid}, terminal, make(chan []byte, 1<<16)}
	go func() {
		defer close(p.output)
		for block := make([]byte, 1<<16); ; {
			n, err := terminal.Read(block)
			if err != nil {
				return
			}
			p.output <- bytes.Clone(block[:n])
		}
	}()
	return p
}

// press returns the time from a key until the program has written want.
func (p *onScreen) press(key, want string) time.Duration {
	start := time.Now()
	_, err := io.WriteString(p.terminal, key)
	must(p.b, err)
	for seen := []byte{}; !bytes.Contains(seen, []byte(want)); {
		select {
		case block := <-p.output:
			if seen = append(seen, block...); block == nil {
				p.b.Fatalf("the program ended: %q", seen)
			}
		case <-time.After(time.Minute):
			p.b.Fatalf("want %q, got %q", want, seen)
		}
	}
	return time.Since(start)
}

// floodRate is in events a second.
const floodRate = 10_000

// A flood is set up with the configuration file that the TUI is to use. It then
// runs until ctx ends, and returns how many events it made.
type flood func(s *supervisor) (file string, run func(ctx context.Context) int64)

func noFlood(*supervisor) (string, func(context.Context) int64) {
	return "sermo.yml", func(context.Context) int64 { return 0 }
}

func transportTo(s *supervisor, connections int) *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: connections, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", s.Paths.Socket())
	}}
}

// floodOfRequests asks to start what runs already. Each request is three events,
// and the daemon may not keep up.
func floodOfRequests(s *supervisor) (string, func(context.Context) int64) {
	const callers = 200
	const every = 3 * callers * time.Second / floodRate
	client := http.Client{Transport: transportTo(s, callers)}
	return "sermo.yml", func(ctx context.Context) int64 {
		var all sync.WaitGroup
		var made atomic.Int64
		for caller := range callers {
			all.Go(func() {
				for i, due := caller, time.Now().Add(every*time.Duration(caller)/callers); ctx.Err() == nil; i, due = i+callers, due.Add(every) {
					<-time.After(time.Until(due))
					body := strings.NewReader(fmt.Sprintf(`{"service":"s%d","action":"start"}`, i%len(s.services)))
					if answer, err := client.Post("http://sermo/v1/requests", "application/json", body); err == nil {
						_, _ = io.Copy(io.Discard, answer.Body)
						if _ = answer.Body.Close(); answer.StatusCode == http.StatusOK {
							made.Add(3)
						}
					}
				}
			})
		}
		all.Wait()
		return made.Load()
	}
}

// floodReplayed stands between the TUI and the daemon, and plays the events of
// the host's start over and over, so that only the TUI can fall behind.
func floodReplayed(s *supervisor) (string, func(context.Context) int64) {
	lines := slices.Collect(strings.Lines(s.Sermo(s.b, "events", "--json")))
	s.write("relay.yml", "paths: {runtime: ., state: state}\n", "", 0)
	listener, err := net.Listen("unix", s.Dir+"/sermo.sock")
	must(s.b, err)
	feed, play := io.Pipe()
	relay := &http.Server{Handler: &httputil.ReverseProxy{
		Transport: transportTo(s, 1), FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "sermo" },
		ModifyResponse: func(r *http.Response) error {
			if r.Request.URL.Path == "/v1/events" {
				r.Body = io.NopCloser(io.MultiReader(feed, r.Body))
			}
			return nil
		},
	}}
	go func() { _ = relay.Serve(listener) }()
	s.b.Cleanup(func() { _ = relay.Close() })
	return "relay.yml", func(ctx context.Context) (made int64) {
		defer play.Close()
		for due := time.Now(); ctx.Err() == nil; due = due.Add(10 * time.Millisecond) {
			<-time.After(time.Until(due))
			var block []byte
			for range floodRate / 100 {
				block, made = append(block, lines[int(made)%len(lines)]...), made+1
			}
			_, _ = play.Write(block)
		}
		return made
	}
}

// BenchmarkTUI changes tabs, which redraws the whole screen, on a host with 1,000
// services. The floor is cat, echoing on a terminal of its own under the same load.
func BenchmarkTUI(b *testing.B) {
	b.Run("quiet", func(b *testing.B) { watchFlood(b, noFlood) })
	b.Run("requests", func(b *testing.B) { watchFlood(b, floodOfRequests) })
	b.Run("replayed", func(b *testing.B) { watchFlood(b, floodReplayed) })
}

func watchFlood(b *testing.B, prepare flood) {
	s := startSermo(b, 1000)
	file, run := prepare(s)
	tui := startOnScreen(s, "sermo", "tui", "--config", file)
	b.ReportMetric(ms(tui.press("", "STATE")), "first-frame-ms")
	tui.press("3", "signing.pub")
	cat := startOnScreen(s, "sh", "-c", "stty raw -echo; echo ready; exec cat")
	cat.press("", "ready")

	start, made := time.Now(), make(chan int64, 1)
	cpuBefore, _ := tui.usage()
	ctx, stop := context.WithCancel(b.Context())
	go func() { made <- run(ctx) }()
	var keys, echoes []time.Duration
	for range 100 {
		for _, tab := range [][2]string{{"1", "STATE"}, {"3", "signing.pub"}} {
			<-time.After(47 * time.Millisecond) // out of step with the frames
			keys, echoes = append(keys, tui.press(tab[0], tab[1])), append(echoes, cat.press("x", "x"))
		}
	}
	stop()
	events, took := <-made, time.Since(start)
	cpu, mib := tui.usage()
	must(b, s.Client().Post(b.Context(), "/v1/lock", api.Lock{Service: "s0", Name: "ZZZZ", TTL: config.Duration(time.Hour)}, new(struct{})))
	b.ReportMetric(ms(tui.press("", "ZZZZ")), "behind-ms") // from the flood's end until the feed shows the next event

	slices.Sort(keys)
	b.ReportMetric(float64(events)/took.Seconds(), "events/s")
	b.ReportMetric(ms(median(keys)), "key-ms")
	b.ReportMetric(ms(keys[len(keys)*99/100]), "key-p99-ms")
	b.ReportMetric(ms(median(echoes)), "cat-ms")
	b.ReportMetric(float64(median(keys))/float64(median(echoes)), "x-cat")
	b.ReportMetric(100*float64(cpu-cpuBefore)/float64(took), "cpu-%")
	b.ReportMetric(mib, "MiB")
	b.ReportMetric(0, "ns/op")
}
