package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/executor/proc"
)

// metric passes when the measure is past the probe's threshold.
func (s Subject) metric(ctx context.Context, p *config.Probe) (bool, string, error) {
	value, whole, err := s.measure(ctx, p)
	if err != nil {
		return false, "", fmt.Errorf("cannot measure %s: %w", p.Metric, err)
	}
	limit := cmp.Or(p.Above, p.Below)
	if limit.Unit == config.Percent && whole > 0 {
		value *= 100 / whole
	}
	past := p.Above != nil && value > limit.Value || p.Below != nil && value < limit.Value
	return past, fmt.Sprintf("%s is %s (limit %s)", p.Metric, config.Threshold{Value: value, Unit: limit.Unit}, limit), nil
}

// measure returns a metric and, for one in bytes, what a percentage is of.
func (s Subject) measure(ctx context.Context, p *config.Probe) (value, whole float64, err error) {
	host, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, 0, err
	}
	switch p.Metric {
	case config.Memory:
		// Proportional size counts shared pages once. Resident size would count a
		// database's buffers again for each connection.
		_, whole, _ = hostMemory(host)
		value, err = s.sum(ctx, host, func(p procfs.Proc) (float64, error) {
			maps, err := p.ProcSMapsRollup()
			return float64(maps.Pss), err
		})
	case config.Descriptors:
		value, err = s.sum(ctx, host, func(p procfs.Proc) (float64, error) {
			n, err := p.FileDescriptorsLen()
			return float64(n), err
		})
	case config.Processes:
		value, err = s.sum(ctx, host, func(procfs.Proc) (float64, error) { return 1, nil })
	case config.CPU:
		value, err = busy(ctx, func() (used, elapsed float64, err error) {
			members, err := s.Members(ctx)
			for _, member := range members {
				used += float64(member.CPUTicks) * proc.Tick.Seconds()
			}
			return used, time.Since(epoch).Seconds(), err
		})
	case config.TotalCPU:
		value, err = busy(ctx, func() (used, elapsed float64, err error) {
			stat, err := host.Stat()
			c := stat.CPUTotal
			used = c.User + c.Nice + c.System + c.IRQ + c.SoftIRQ + c.Steal
			return used, used + c.Idle + c.Iowait, err
		})
	case config.TotalMemory:
		return hostMemory(host)
	case config.Load:
		load, err := host.LoadAvg()
		if err != nil {
			return 0, 0, err
		}
		value = load.Load1
	case config.Disk:
		var st unix.Statfs_t
		err = unix.Statfs(cmp.Or(string(p.Path), "/"), &st)
		value = float64(st.Blocks-st.Bfree) * float64(st.Bsize)
		whole = value + float64(st.Bavail)*float64(st.Bsize) // as df counts
	}
	return value, whole, err
}

var epoch = time.Now()

func hostMemory(host procfs.FS) (used, total float64, err error) {
	info, err := host.Meminfo()
	if err != nil || info.MemTotalBytes == nil || info.MemAvailableBytes == nil {
		return 0, 0, cmp.Or(err, errors.New("/proc/meminfo lacks MemAvailable"))
	}
	return float64(*info.MemTotalBytes - *info.MemAvailableBytes), float64(*info.MemTotalBytes), nil
}

// sum adds a figure up over the service's processes.
func (s Subject) sum(ctx context.Context, host procfs.FS, of func(procfs.Proc) (float64, error)) (float64, error) {
	members, err := s.Members(ctx)
	var total float64
	for _, member := range members {
		p, err := host.Proc(member.PID)
		var n float64
		if err == nil {
			n, err = of(p)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESRCH) {
			return 0, err
		}
		total += n
	}
	return total, err
}

// busy returns the percentage of a short while for which something used the CPU.
func busy(ctx context.Context, sample func() (used, elapsed float64, err error)) (float64, error) {
	used0, elapsed0, err := sample()
	if err != nil {
		return 0, err
	}
	deadline, _ := ctx.Deadline()
	select {
	case <-time.After(min(500*time.Millisecond, time.Until(deadline)/2)):
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	used1, elapsed1, err := sample()
	return 100 * max(0, used1-used0) / max(elapsed1-elapsed0, proc.Tick.Seconds()), err
}
