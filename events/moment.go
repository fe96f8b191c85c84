package events

import (
	"bytes"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Moment is a point in time on both of a host's clocks, so that setting the
// wall clock changes no interval within a boot.
type Moment struct {
	Time   time.Time     `json:"time,omitzero"`
	Boot   string        `json:"boot,omitempty"`
	Uptime time.Duration `json:"uptime_ns,omitempty"`
}

// Now reads the clocks.
func Now() Moment {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &ts) // cannot fail for this clock
	return Moment{Time: time.Now().UTC(), Boot: BootID(), Uptime: time.Duration(ts.Nano())}
}

// Since returns the time from earlier to m. Across boots it has to trust the
// wall clock, but never for less than this boot has lasted.
func (m Moment) Since(earlier Moment) time.Duration {
	if m.Boot == earlier.Boot {
		return m.Uptime - earlier.Uptime
	}
	return max(m.Time.Sub(earlier.Time), m.Uptime)
}

// After reports whether m is later than other, which is of this boot.
func (m Moment) After(other Moment) bool { return m.Boot == other.Boot && m.Uptime > other.Uptime }

// BootID returns the kernel's id for this boot. It panics without /proc, where
// no process could be told from another.
func BootID() string { return bootID() }

var bootID = sync.OnceValue(func() string {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		panic("sermo needs /proc: " + err.Error())
	}
	return string(bytes.TrimSpace(id))
})
