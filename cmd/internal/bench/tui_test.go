package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sermo/cmd/internal/api"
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

// floodRequests asks to start what runs already, until ctx ends. Each request is three events.
func floodRequests(ctx context.Context, s *supervisor, eventsPerSecond int) {
	const callers = 200
	client := http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", s.Paths.Socket())
	}}}
	var all sync.WaitGroup
	for caller := range callers {
		all.Go(func() {
			every := 3 * callers * time.Second / time.Duration(eventsPerSecond)
			for i, due := caller, time.Now().Add(every*time.Duration(caller)/callers); ctx.Err() == nil; i, due = i+callers, due.Add(every) {
				<-time.After(time.Until(due))
				body := strings.NewReader(fmt.Sprintf(`{"service":"s%d","action":"start"}`, i%len(s.services)))
				if answer, err := client.Post("http://sermo/v1/requests", "application/json", body); err == nil {
					_, _ = io.Copy(io.Discard, answer.Body)
					_ = answer.Body.Close()
				}
			}
		})
	}
	all.Wait()
}

// BenchmarkTUI changes tabs, which redraws the whole screen, on a host with 1,000
// services. The floor is cat, echoing on a terminal of its own under the same load.
func BenchmarkTUI(b *testing.B) {
	for _, rate := range []int{0, 10_000} {
		b.Run(fmt.Sprint(rate), func(b *testing.B) {
			s := startSermo(b, 1000)
			requests := func() uint64 {
				report, err := s.Verify()
				must(b, err)
				return report.Requests
			}
			tui, cat := startOnScreen(s, "sermo", "tui"), startOnScreen(s, "sh", "-c", "stty raw -echo; echo ready; exec cat")
			b.ReportMetric(ms(tui.press("", "STATE")), "first-frame-ms")
			cat.press("", "ready")
			tui.press("3", "signing.pub")

			before, start := requests(), time.Now()
			cpuBefore, _ := tui.usage()
			ctx, stop := context.WithCancel(b.Context())
			var flood sync.WaitGroup
			if rate > 0 {
				flood.Go(func() { floodRequests(ctx, s, rate) })
			}
			var keys, echoes []time.Duration
			for range 100 {
				for _, tab := range [][2]string{{"1", "STATE"}, {"3", "signing.pub"}} {
					<-time.After(47 * time.Millisecond) // out of step with the frames
					keys, echoes = append(keys, tui.press(tab[0], tab[1])), append(echoes, cat.press("x", "x"))
				}
			}
			stop()
			flood.Wait()
			took := time.Since(start)
			cpu, mib := tui.usage()
			must(b, s.Client().Post(b.Context(), "/v1/freeze", api.Reason{Reason: "ZZZZ"}, new(struct{})))
			b.ReportMetric(ms(tui.press("", "ZZZZ")), "behind-ms")

			slices.Sort(keys)
			b.ReportMetric(float64(3*(requests()-before))/took.Seconds(), "events/s")
			b.ReportMetric(ms(median(keys)), "key-ms")
			b.ReportMetric(ms(keys[len(keys)*99/100]), "key-p99-ms")
			b.ReportMetric(ms(median(echoes)), "cat-ms")
			b.ReportMetric(float64(median(keys))/float64(median(echoes)), "x-cat")
			b.ReportMetric(100*float64(cpu-cpuBefore)/float64(took), "cpu-%")
			b.ReportMetric(mib, "MiB")
			b.ReportMetric(0, "ns/op")
		})
	}
}
