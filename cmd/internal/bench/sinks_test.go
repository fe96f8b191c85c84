package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/hosttest"
	"sermo/events"
	"sermo/signer/journal"
)

// sinkBacklog writes a log of about n lines: restarts, each with a verdict of five
// checks, in commits large enough that checkpoints, which are cheap, hardly count.
func sinkBacklog(b *testing.B, h *hosttest.Host, n int) (lines uint64) {
	must(b, os.MkdirAll(string(h.Paths.Runtime), 0o755))
	log, err := journal.Open(journal.Options{Paths: h.Paths})
	must(b, err)
	defer log.Close()
	for range n / 300 {
		var commit []*events.Event
		for range 100 {
			request := &events.Event{
				Type: events.Requested, Request: events.NewID(), Service: "api", Action: events.Restart, Source: events.Manual,
				Actor: &events.Actor{User: "root", PID: 812}, Reason: "a new release",
			}
			verdict, outcome := request.Reply(events.Verdict), request.Reply(events.Outcome)
			verdict.Approved, verdict.ConfigDigest, verdict.Checks = new(true), strings.Repeat("5e", 32), []events.Check{
				{Kind: events.CheckState, Passed: true}, {Kind: events.CheckFreeze, Passed: true}, {Kind: events.CheckLock, Passed: true},
				{Kind: events.CheckGuard, Name: "backup", Passed: true, Took: 41000}, {Kind: events.CheckPreflight, Name: "config", Passed: true, Took: 9100000},
			}
			outcome.Result, outcome.State = events.OK, events.Stopped
			commit = append(commit, request, verdict, outcome)
		}
		must(b, log.Append(commit...))
	}
	_, lines = log.Bounds()
	return lines
}

// BenchmarkSinks times a sink that is added to a running daemon, from the reload
// until status shows that it has the backlog. The receivers read and discard, so
// the time is the daemon's.
func BenchmarkSinks(b *testing.B) {
	h := hosttest.New(b, "")
	backlog := sinkBacklog(b, h, 210_000)
	must(b, os.WriteFile(h.Dir+"/token", []byte("token"), 0o600))
	web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, call *http.Request) { _, _ = io.Copy(io.Discard, call.Body) }))
	defer web.Close()
	syslog, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	defer syslog.Close()
	go func() {
		for conn, err := syslog.Accept(); err == nil; conn, err = syslog.Accept() {
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	h.MustStart(b)
	must(b, h.End(syscall.SIGTERM)) // once the stream is rebuilt, so that this is not timed
	h.MustStart(b)

	var status api.Status
	must(b, h.Client().Get(context.Background(), "/v1/status", &status))
	daemon := &supervisor{b: b, pid: status.Daemon.PID}

	catchUp := func(name, configuration string) {
		b.Run(name, func(b *testing.B) {
			h.Configure(b, configuration)
			before, _ := daemon.usage()
			took := timed(func() {
				h.Sermo(b, "config", "reload")
				for behind := true; behind; <-time.After(10 * time.Millisecond) {
					var status api.Status
					must(b, h.Client().Get(context.Background(), "/v1/status", &status))
					if behind = status.Sinks[0].Lag > 0; status.Sinks[0].Problem != "" {
						b.Fatal(status.Sinks[0].Problem)
					}
				}
			})()
			b.ReportMetric(float64(backlog)/took.Seconds(), "events/s")
			after, mib := daemon.usage()
			b.ReportMetric(float64(backlog)/(after-before).Seconds(), "events/cpu-s")
			b.ReportMetric(mib, "MiB")
			_ = os.Remove(h.Dir + "/copy")
		})
	}
	for _, to := range [][2]string{
		{"file", "copy"}, {"syslog", "'tcp://" + syslog.Addr().String() + "'"}, {"hec", "'" + web.URL + "', token_file: token"}, {"otlp", "'" + web.URL + "'"},
	} {
		for _, format := range []string{"native", "ocsf", "cef"} {
			catchUp(to[0]+"-"+format, fmt.Sprintf("sinks: {%s-%s: {%[1]s: %[3]s, format: %[2]s}}\n", to[0], format, to[1]))
		}
	}
	catchUp("traces", fmt.Sprintf("traces: {otlp: %q}\n", web.URL))
}

// BenchmarkStalledSink times requests on a host whose receiver never reads, beside
// one that has no sink.
func BenchmarkStalledSink(b *testing.B) {
	stalled, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	defer stalled.Close()
	restart := func(sinks string) func() time.Duration {
		h := hosttest.New(b, "services: {app: {command: [sleep, '600']}}\n"+sinks)
		h.MustStart(b)
		return timed(func() { h.Sermo(b, "request", "restart", "app") })
	}
	times := race(200, restart(""), restart(fmt.Sprintf("sinks: {siem: {syslog: 'tcp://%s'}}\n", stalled.Addr())))
	b.ReportMetric(ms(times[1]), "ms")
	b.ReportMetric(ms(times[1])/ms(times[0]), "x-no-sink")
}
