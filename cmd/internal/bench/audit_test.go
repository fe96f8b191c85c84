package bench

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"sermo/cmd/internal/hosttest"
	"sermo/config"
	"sermo/events"
	"sermo/events/stream"
	"sermo/signer"
	"sermo/signer/journal"
)

// restartEvents returns the events of an ordinary restart, as a daemon writes them.
func restartEvents(service string) []*events.Event {
	asked := &events.Event{
		Type: events.Requested, Request: events.NewID(), Service: service, Action: events.Restart,
		Source: events.Manual, Actor: &events.Actor{User: "root", PID: 16961},
	}
	verdict, outcome := asked.Reply(events.Verdict), asked.Reply(events.Outcome)
	verdict.Approved, verdict.ConfigDigest = new(true), "51b7364f1dd0d52766ac81206825a01805f56bcb7fa71d9bd04c35e2ccdfe41f"
	verdict.Checks = []events.Check{{Kind: events.CheckState, Passed: true}, {Kind: events.CheckLock, Passed: true}}
	outcome.Result, outcome.State, outcome.Process = events.OK, events.Running, events.Process{PID: 16966, StartTicks: 343204}
	return []*events.Event{asked, verdict, outcome}
}

// withJournal runs f on the journal of a host that has no daemon.
func withJournal(b *testing.B, paths config.Paths, f func(*journal.Journal)) {
	must(b, os.MkdirAll(string(paths.Runtime), 0o755))
	j, err := journal.Open(journal.Options{Paths: paths})
	must(b, err)
	f(j)
	must(b, j.Close())
}

// writeRestarts adds n events on 100 services, so many to a commit.
func writeRestarts(b *testing.B, j *journal.Journal, n, perCommit int) {
	var pending []*events.Event
	for i := 0; i < n/3; i++ {
		pending = append(pending, restartEvents(fmt.Sprint("service", i%100))...)
		for len(pending) >= perCommit || len(pending) > 0 && i == n/3-1 {
			size := min(perCommit, len(pending))
			must(b, j.Append(pending[:size]...))
			pending = pending[size:]
		}
	}
}

// BenchmarkCommit times one signed, synced event beside a bare append and fdatasync of the same event.
func BenchmarkCommit(b *testing.B) {
	h := hosttest.New(b, "")
	withJournal(b, h.Paths, func(j *journal.Journal) {
		bare, err := os.OpenFile(h.Dir+"/bare", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		must(b, err)
		defer bare.Close()
		line := bytes.Repeat([]byte{'x'}, 330)
		times := race(3000, timed(func() {
			_, err := bare.Write(line)
			must(b, err)
			must(b, syscall.Fdatasync(int(bare.Fd())))
		}), timed(func() { must(b, j.Append(restartEvents("api")[0])) }))
		b.ReportMetric(1000*ms(times[0]), "bare-µs")
		b.ReportMetric(1000*ms(times[1]), "sermo-µs")
		b.ReportMetric(ms(times[1])/ms(times[0]), "x-bare")
	})
}

const (
	writers, requestsEach = 512, 300
	written               = 3 * writers * requestsEach
)

// BenchmarkWriters has 512 writers append one event at a time, and counts until the
// last is on disk, or in the stream as well, or until a consumer has decoded them all.
func BenchmarkWriters(b *testing.B) {
	times := race(7,
		func() time.Duration { return timeWriters(b, false, 0) },
		func() time.Duration { return timeWriters(b, true, written) },
		func() time.Duration { return timeWriters(b, true, 0) })
	for i, unit := range []string{"on-disk/s", "in-stream/s", "consumed/s"} {
		b.ReportMetric(written/times[i].Seconds(), unit)
	}
	b.ReportMetric(0, "ns/op")
}

// timeWriters has the stream's consumer pass over the first unread events.
func timeWriters(b *testing.B, streamed bool, unread uint64) (took time.Duration) {
	h := hosttest.At(b.TempDir())
	defer func() { must(b, errors.Join(h.Close(), os.RemoveAll(h.Dir))) }()
	withJournal(b, h.Paths, func(j *journal.Journal) {
		ctx, stop := context.WithCancel(b.Context())
		defer stop()
		var reached atomic.Uint64
		var streaming, writing errgroup.Group
		if streamed {
			s, err := stream.Open(stream.Options{Dir: h.Paths.State.Join("stream"), Log: j}, unread)
			must(b, err)
			streaming.Go(func() error { return s.Run(ctx, func(e *events.Event) { reached.Store(e.Seq) }) })
		}
		start := time.Now()
		for w := range writers {
			service := fmt.Sprint("service", w)
			writing.Go(func() (err error) {
				for i := 0; i < requestsEach && err == nil; i++ {
					es := restartEvents(service)
					err = errors.Join(j.Append(es[0]), j.Append(es[1]), j.Append(es[2]))
				}
				return err
			})
		}
		must(b, writing.Wait())
		for _, last := j.Bounds(); streamed && reached.Load() < last; {
			<-time.After(time.Millisecond)
		}
		took = time.Since(start)
		stop()
		must(b, streaming.Wait())
	})
	return took
}

// BenchmarkVerify times sermo verify-audit beside one core that only takes the
// SHA-256 of each line, from memory.
func BenchmarkVerify(b *testing.B) {
	for name, shape := range map[string]struct{ events, perCommit int }{"full batches": {1_500_000, 512}, "one event a commit": {450_000, 1}} {
		b.Run(name, func(b *testing.B) {
			h := hosttest.New(b, "")
			dir, err := os.MkdirTemp("/dev/shm", "sermo-bench-") // spares the syncs; either way it is read from memory
			must(b, err)
			defer os.RemoveAll(dir)
			paths := config.Paths{State: config.Path(dir), Runtime: h.Paths.Runtime}
			var lines uint64
			withJournal(b, paths, func(j *journal.Journal) {
				writeRestarts(b, j, shape.events, shape.perCommit)
				_, lines = j.Bounds()
			})
			files, err := signer.Files(paths.Journal())
			must(b, err)
			sample, err := os.ReadFile(files[0].Path)
			must(b, err)
			times := race(5, timed(func() { h.Sermo(b, "verify-audit", paths.Journal(), "--pubkey", paths.PublicKey()) }), timed(func() {
				for line := range events.Lines(sample) {
					sha256.Sum256(line)
				}
			}))
			sampled := float64(bytes.Count(sample, []byte{'\n'}))
			b.ReportMetric(float64(lines)/times[0].Seconds(), "lines/s")
			b.ReportMetric(sampled/times[1].Seconds(), "sha256-lines/s")
			b.ReportMetric(float64(len(sample))/sampled, "bytes/line")
		})
	}
}

// BenchmarkTenMillion needs 4 GB of disk.
func BenchmarkTenMillion(b *testing.B) {
	h := hosttest.New(b, "on_demand: false\n")
	h.Damaged = true // it is verified below
	oldest := restartEvents("rare")
	withJournal(b, h.Paths, func(j *journal.Journal) {
		must(b, j.Append(oldest...))
		writeRestarts(b, j, 10_000_000, 3000)
	})
	verify := h.Command("sermo", "verify-audit", "--pubkey", h.Paths.PublicKey())
	b.ReportMetric(timed(func() { must(b, verify.Run()) })().Seconds(), "verify-s")
	b.ReportMetric((verify.ProcessState.UserTime() + verify.ProcessState.SystemTime()).Seconds(), "verify-cpu-s")
	b.ReportMetric(float64(verify.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "verify-MiB")

	start := timed(func() { h.MustStart(b) })
	b.ReportMetric(start().Seconds(), "start-with-no-snapshot-s")
	must(b, h.End(syscall.SIGTERM))
	// The worst crash comes just before the next snapshot is due.
	withJournal(b, h.Paths, func(j *journal.Journal) { writeRestarts(b, j, 19_000, 100) })
	h.MustStart(b)
	b.ReportMetric(ms(race(5, func() time.Duration { h.Kill(); return start() })[0]), "start-after-crash-ms")

	query := func(want int, args ...string) func() time.Duration {
		return timed(func() {
			if got := strings.Count(h.Sermo(b, append([]string{"events", "--json"}, args...)...), "\n"); got != want {
				b.Fatalf("%v: %d events, want %d", args, got, want)
			}
		})
	}
	times := race(21, query(3, "--request", oldest[0].Request), query(50, "service7", "--last", "50"), query(3, "rare", "--last", "50"))
	for i, name := range []string{"request-ms", "last-page-ms", "last-page-of-rare-service-ms"} {
		b.ReportMetric(ms(times[i]), name)
	}
}
