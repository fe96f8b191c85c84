// Package bench measures the built programs beside their peers and the machine's
// own limits, in one run. docs/performance.md has the method and the figures.
package bench

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"sermo/cmd/internal/hosttest"
)

func TestMain(m *testing.M) {
	if flag.Parse(); flag.Lookup("test.bench").Value.String() != "" { // or there is nothing to build for
		hosttest.Main(m)
	}
}

// race times the contestants round after round, so that all of them meet the same
// noise. The order is shuffled, since each gets the caches as the one before left
// them. It returns the median of each.
func race(rounds int, contestants ...func() time.Duration) []time.Duration {
	times := make([][]time.Duration, len(contestants))
	order := rand.New(rand.NewPCG(1, 1))
	for range rounds {
		for _, i := range order.Perm(len(contestants)) {
			times[i] = append(times[i], contestants[i]())
		}
	}
	medians := make([]time.Duration, len(times))
	for i := range times {
		medians[i] = median(times[i])
	}
	return medians
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// timed makes a contestant of f.
func timed(f func()) func() time.Duration {
	return func() time.Duration {
		start := time.Now()
		f()
		return time.Since(start)
	}
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
