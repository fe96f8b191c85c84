package capability

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds()
}

// BenchmarkVacuum sets listing and deleting 100,000 files against find doing both.
// In memory no wait for the disk hides sermo's own work.
func BenchmarkVacuum(b *testing.B) {
	b.Run("disk", func(b *testing.B) { againstFind(b, b.TempDir(), 3) })
	b.Run("memory", func(b *testing.B) {
		dir := b.TempDir()
		must(b, unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
		defer func() { must(b, unix.Unmount(dir, unix.MNT_DETACH)) }()
		againstFind(b, dir, 5)
	})
}

func againstFind(b *testing.B, dir string, rounds int) {
	const files = 100_000
	fill := func() time.Time {
		for n := range files {
			name := fmt.Sprintf("%s/%d/app-%d.log", dir, n%100, n)
			if n < 100 {
				writeOld(b, name, "a line\n")
				continue
			}
			must(b, os.WriteFile(name, []byte("a line\n"), 0o644), os.Chtimes(name, longAgo, longAgo))
		}
		top, err := os.Open(dir)
		must(b, err, unix.Syncfs(int(top.Fd())), top.Close())
		return time.Now()
	}
	var find, run, both []time.Duration
	for range rounds {
		start := fill()
		must(b, exec.Command("find", dir, "-type", "f", "-name", "*.log", "-mtime", "+30", "-delete").Run())
		find = append(find, time.Since(start))

		i := vacuum(b, newHost(b), dir)
		start = fill()
		p := i.prepare()
		listed := time.Now()
		_, err := i.execute(p)
		run, both = append(run, time.Since(listed)), append(both, time.Since(start))
		if must(b, err); p.Preview.Count != files || i.prepare().Preview.Count != 0 {
			b.Fatal(p.Preview.Summary)
		}
	}
	b.ReportMetric(median(find), "find-s")
	b.ReportMetric(median(run)/median(find), "run/find")
	b.ReportMetric(median(both)/median(find), "list+run/find")
}

// BenchmarkRead times each sandboxed read, from its arguments to its result.
func BenchmarkRead(b *testing.B) {
	for _, c := range All() {
		if c.child == nil || c.list != nil {
			continue
		}
		i := invoke(b, newHost(b), c.Name)
		var times []time.Duration
		for range 100 {
			start := time.Now()
			i.do(new(struct{}))
			times = append(times, time.Since(start))
		}
		b.ReportMetric(1000*median(times), c.Name+"-ms")
	}
}
