package capability

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/events"
)

func systemMetrics(*call) (report, error) {
	host, err := procfs.NewDefaultFS()
	if err != nil {
		return report{}, err
	}
	load, err1 := host.LoadAvg()
	memory, err2 := host.Meminfo()
	var system unix.Utsname
	if err := errors.Join(err1, err2, unix.Uname(&system)); err != nil {
		return report{}, fmt.Errorf("cannot read the host's metrics: %w", err)
	}
	size := func(n *uint64) config.Size { return config.Size(*cmp.Or(n, new(uint64))) }
	total, available := size(memory.MemTotalBytes), size(memory.MemAvailableBytes)
	pressure := map[string]float64{}
	for _, resource := range []string{"cpu", "memory", "io"} {
		if stalls, err := host.PSIStatsForResource(resource); err == nil && stalls.Some != nil {
			pressure[resource] = stalls.Some.Avg10
		}
	}
	summary := fmt.Sprintf("load %.2f on %s, %s of %s memory available", load.Load1, events.Count(runtime.NumCPU(), "CPU"), available, total)
	return report{summary, marshal(struct {
		Hostname  string             `json:"hostname"`
		Kernel    string             `json:"kernel"`
		Uptime    int64              `json:"uptime_seconds"`
		CPUs      int                `json:"cpus"`
		Load      [3]float64         `json:"load"`
		Memory    int64              `json:"memory_total_bytes"`
		Available int64              `json:"memory_available_bytes"`
		Swap      int64              `json:"swap_total_bytes"`
		SwapFree  int64              `json:"swap_free_bytes"`
		Pressure  map[string]float64 `json:"pressure_percent,omitempty"`
	}{
		unix.ByteSliceToString(system.Nodename[:]), unix.ByteSliceToString(system.Release[:]),
		int64(events.Now().Uptime.Seconds()), runtime.NumCPU(), [3]float64{load.Load1, load.Load5, load.Load15},
		int64(total), int64(available), int64(size(memory.SwapTotalBytes)), int64(size(memory.SwapFreeBytes)), pressure,
	})}, nil
}

func aimAtPath(k *call) (err error) {
	if k.Resolved["path"] != "" {
		_, err = k.resolve("path")
	}
	return err
}

type disk struct {
	Mount      string  `json:"mount"`
	Type       string  `json:"type"`
	Size       uint64  `json:"size_bytes"`
	Used       uint64  `json:"used_bytes"`
	Available  uint64  `json:"available_bytes"`
	Percent    float64 `json:"used_percent"` // as df counts, without root's reserve
	Inodes     uint64  `json:"inodes"`
	InodesUsed uint64  `json:"inodes_used"`
}

// remote reports whether asking a file system of this type could hang, or mount something.
func remote(kind string) bool {
	return strings.HasPrefix(kind, "fuse.") || slices.Contains([]string{"nfs", "nfs4", "cifs", "smb3", "ceph", "9p", "afs", "lustre", "autofs", "fuse"}, kind)
}

func diskUsage(k *call) (report, error) {
	mounts, err := readMounts()
	if err != nil {
		return report{}, err
	}
	only := k.Resolved["path"]
	if only != "" {
		holder, err := mounts.holding(only)
		if err != nil {
			return report{}, err
		}
		mounts = mountTable{holder}
	}
	var disks []disk
	seen := map[string]bool{}
	for i, m := range mounts {
		covered := slices.ContainsFunc(mounts[i+1:], func(later mount) bool { return later.point == m.point })
		if only == "" && (covered || seen[m.device] || remote(m.kind) || m.kind == "squashfs") {
			continue
		}
		var st unix.Statfs_t
		if err := unix.Statfs(m.point, &st); err != nil && only != "" {
			return report{}, &os.PathError{Op: "cannot measure", Path: m.point, Err: err}
		} else if st.Blocks == 0 {
			continue
		}
		seen[m.device] = true
		block := uint64(st.Frsize)
		d := disk{m.point, m.kind, st.Blocks * block, (st.Blocks - st.Bfree) * block, st.Bavail * block, 0, st.Files, st.Files - st.Ffree}
		d.Percent = math.Round(1000*float64(d.Used)/float64(max(d.Used+d.Available, 1))) / 10
		disks = append(disks, d)
	}
	slices.SortStableFunc(disks, func(a, b disk) int { return cmp.Compare(b.Percent, a.Percent) })
	done := listed("file system", disks, len(disks))
	if len(disks) > 0 {
		done.Summary += fmt.Sprintf("; %q is %.1f%% full", disks[0].Mount, disks[0].Percent)
	}
	return done, nil
}
