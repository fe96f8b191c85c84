package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"sermo/cmd/internal/hosttest"
)

// compare reports each supervisor's median, and sermo's as a multiple of one peer's.
func compare(b *testing.B, all []*supervisor, rounds int, peer string, measure func(*supervisor) time.Duration) {
	var contestants []func() time.Duration
	for _, s := range all {
		contestants = append(contestants, func() time.Duration { return measure(s) })
	}
	times := race(rounds, contestants...)
	for i, s := range all {
		if b.ReportMetric(ms(times[i]), s.name+"-ms"); s.name == peer {
			b.ReportMetric(float64(times[0])/float64(times[i]), "x-"+peer)
		}
	}
	b.ReportMetric(0, "ns/op")
}

// settle lets a service get old enough for runit, which holds back the restart of
// one that ran for less than a second. Every contestant gets the same rest.
func settle() { <-time.After(1100 * time.Millisecond) }

func BenchmarkRestart(b *testing.B) {
	compare(b, startAll(b, 1), 21, "runit", func(s *supervisor) time.Duration {
		settle()
		return s.timeRestart()
	})
}

// BenchmarkRespawn is from kill -9 until the new process runs.
func BenchmarkRespawn(b *testing.B) {
	compare(b, startAll(b, 1), 21, "runit", func(s *supervisor) time.Duration {
		settle()
		return timed(func() {
			s.kill(s.services[0])
			s.services[0] = s.next()
		})()
	})
}

// BenchmarkStatus is the whole CLI run that lists all services: straight after
// another of its own, as hyperfine would time it, and after some other program's.
func BenchmarkStatus(b *testing.B) {
	for _, n := range []int{100, 1000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			all := startAll(b, n)
			b.Run("warm", func(b *testing.B) {
				compare(b, all, 41, "monit", func(s *supervisor) time.Duration {
					s.timeStatus()
					return s.timeStatus()
				})
			})
			b.Run("cold", func(b *testing.B) { compare(b, all, 41, "monit", (*supervisor).timeStatus) })
		})
	}
}

// usage returns the CPU time that the daemon has used, and its resident memory.
func (s *supervisor) usage() (cpu time.Duration, mib float64) {
	threads, err := procfs.AllThreads(s.pid)
	must(s.b, err)
	for _, thread := range threads {
		if stat, err := thread.Schedstat(); err == nil {
			cpu += time.Duration(stat.RunningNanoseconds)
		}
	}
	stat, err := threads[0].Stat()
	must(s.b, err)
	return cpu, float64(stat.ResidentMemory()) / (1 << 20)
}

// BenchmarkIdle watches each daemon keep a thousand healthy services.
func BenchmarkIdle(b *testing.B) {
	all := []*supervisor{startSermo(b, 1000), startMonit(b, 1000), startSupervisord(b, 1000)}
	<-time.After(15 * time.Second)
	var before, used [3]time.Duration
	for i, s := range all {
		before[i], _ = s.usage()
	}
	<-time.After(time.Minute)
	for i, s := range all {
		cpu, mib := s.usage()
		used[i] = cpu - before[i]
		b.ReportMetric(used[i].Seconds(), s.name+"-cpu-s/min")
		b.ReportMetric(mib, s.name+"-MiB")
	}
	b.ReportMetric(float64(used[0])/float64(used[2]), "x-supervisord")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkStorm kills every service at once, and waits for all to come back.
func BenchmarkStorm(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			s := startSermo(b, n)
			outcomes := func(want int) {
				must(b, hosttest.Eventually(func() error {
					if got := strings.Count(s.Sermo(b, "events", "--type", "outcome", "--json"), `"result":"ok"`); got != want {
						return fmt.Errorf("%d good outcomes, want %d", got, want)
					}
					return nil
				}))
			}
			outcomes(n)
			before, _ := s.usage()
			took := timed(func() {
				for _, pid := range s.services {
					s.kill(pid)
				}
				for range n {
					s.next()
				}
			})()
			cpu, mib := s.usage()
			outcomes(2 * n)
			report, err := s.Verify()
			if must(b, err); report.Requests != uint64(2*n) || len(report.Open) > 0 {
				b.Fatalf("want %d requests with one outcome each, got %+v", 2*n, report)
			}
			b.ReportMetric(ms(took)/float64(n), "ms/service")
			b.ReportMetric(ms(cpu-before)/float64(n), "cpu-ms/service")
			b.ReportMetric(mib, "MiB")
			b.ReportMetric(0, "ns/op")
		})
	}
}
