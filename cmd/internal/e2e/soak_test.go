package e2e

import (
	"context"
	"flag"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/hosttest"
)

var soakFor = flag.Duration("soak", 10*time.Second, "how long TestSoak runs")

// Under failing services, requests, hooks and a sink that stalls, the daemon's
// goroutines, descriptors and memory stay flat, and its log verifies.
func TestSoak(t *testing.T) {
	t.Parallel()
	receiver, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer receiver.Close()
	h := hosttest.New(t, `
defaults: {start_grace: 10ms, policy: {cooldown: 200ms}, log: {max_size: 64KiB}}
sinks: {siem: {syslog: "tcp://`+receiver.Addr().String()+`"}}
services:
  crashing: {command: [$FIXTURE, -crash, 300ms], keep_running: true}
  sick: {command: [sleep, "600"], keep_running: true, rules: {r: {unless: {command: ["false"]}, every: 500ms, then: restart}}}
  api: {command: [$FIXTURE], preflight: {p: {command: ["true"]}}}
  refused: {command: [$FIXTURE], preflight: {p: {file: missing}}}
`)
	h.MustStart(t)
	ctx, cancel := context.WithTimeout(t.Context(), *soakFor)
	defer cancel()
	var load sync.WaitGroup
	every := func(period time.Duration, f func()) {
		load.Go(func() {
			for tick := time.Tick(period); ctx.Err() == nil; <-tick {
				f()
			}
		})
	}
	go func() { // it reads for a while, stalls for a while, and hangs up
		for conn, err := receiver.Accept(); err == nil; conn, err = receiver.Accept() {
			_ = conn.SetReadDeadline(time.Now().Add(*soakFor / 20))
			_, _ = io.Copy(io.Discard, conn)
			<-time.After(*soakFor / 20)
			_ = conn.Close()
		}
	}()
	for _, command := range []string{"request restart api", "request start refused", "lock refused --ttl 1m -- true", "status", "events api --last 5", "call system_metrics"} {
		every(300*time.Millisecond, func() { _ = h.Command("sermo", strings.Fields(command)...).Run() })
	}
	every(50*time.Millisecond, func() {
		hook := h.Command("sermo", "hook", "claude")
		hook.Stdin = strings.NewReader(`{"tool_name":"Bash","tool_input":{"command":"git reset --hard"}}`)
		if out, _ := hook.Output(); !strings.Contains(string(out), "git-reset-hard") {
			t.Errorf("the hook answered %s", out)
		}
	})

	samples := map[string][]int{}
	every(*soakFor/60, func() {
		var status api.Status
		if err := h.Client().Get(t.Context(), "/v1/status", &status); err != nil {
			t.Error(err)
			return
		}
		daemon := must(procfs.NewProc(status.Daemon.PID))
		samples["goroutines"] = append(samples["goroutines"], status.Daemon.Goroutines)
		samples["descriptors"] = append(samples["descriptors"], must(daemon.FileDescriptorsLen()))
		samples["MiB"] = append(samples["MiB"], int(must(daemon.NewStatus()).VmRSS>>20))
	})
	load.Wait()

	// The low-water mark ignores what is only in flight. The first third is for warming up.
	for name, values := range samples {
		third := len(values) / 3
		middle, last := slices.Min(values[third:2*third]), slices.Min(values[2*third:])
		t.Logf("%s: %v", name, values)
		if warm := name != "MiB" || *soakFor >= 10*time.Minute; warm && last > middle+middle/4+10 {
			t.Errorf("%s grew from %d to %d", name, middle, last)
		}
	}
	report, err := h.Verify()
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%d requests, %d events", report.Requests, report.Through)
}
