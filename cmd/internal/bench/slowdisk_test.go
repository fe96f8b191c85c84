package bench

import (
	"os"
	"strings"
	"testing"
)

// BenchmarkSlowDisk repeats the restart with 2 ms added to each sync, and counts
// the syncs between a request and its action.
func BenchmarkSlowDisk(b *testing.B) {
	fast, slow := startSermo(b, 1), newSupervisor(b, "slow")
	slow.Wrap = []string{"strace", "--daemonize", "-f", "--seccomp-bpf", "-o", slow.Dir + "/trace",
		"-e", "trace=fsync,fdatasync,execve", "-e", "inject=fsync,fdatasync:delay_exit=2000"}
	slow.runSermo(1)
	syncs := func(trace string) float64 { return float64(strings.Count(trace, "sync(")) }
	times := race(41, fast.timeRestart, slow.timeRestart)
	b.ReportMetric(ms(times[0]), "ms")
	b.ReportMetric(ms(times[1]), "slow-disk-ms")

	before, err := os.ReadFile(slow.Dir + "/trace")
	must(b, err)
	slow.timeRestart()
	after, err := os.ReadFile(slow.Dir + "/trace")
	must(b, err)
	untilAction, rest, _ := strings.Cut(string(after[len(before):]), "execve(")
	b.ReportMetric(syncs(untilAction), "syncs-before-action")
	b.ReportMetric(syncs(rest), "syncs-after")
	b.ReportMetric(0, "ns/op")
}
