package capability

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// mount shows the folder root of a device at point.
type mount struct{ id, device, root, point, kind string }

type mountTable []mount

func readMounts() (mounts mountTable, err error) {
	text, err := os.ReadFile("/proc/self/mountinfo")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	for line := range strings.Lines(string(text)) {
		before, after, _ := strings.Cut(line, " - ")
		kind, _, _ := strings.Cut(after, " ")
		if f := strings.Split(before, " "); len(f) > 4 {
			mounts = append(mounts, mount{f[0], f[2], unescape(f[3]), unescape(f[4]), kind})
		}
	}
	return mounts, err
}

// holding returns the mount that a path is on.
func (t mountTable) holding(path string) (mount, error) {
	var st unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_MNT_ID, &st); err != nil {
		return mount{}, fmt.Errorf("cannot find %q: %w", path, err)
	}
	for _, m := range t {
		if m.id == strconv.FormatUint(st.Mnt_id, 10) && within(path, m.point) {
			return m, nil
		}
	}
	return mount{}, fmt.Errorf("cannot tell which mount %q is on", path)
}

// aliases returns every path at which mounts show a resolved folder, and those at
// which they show something inside it.
func (t mountTable) aliases(dir string) (same, inside []string, err error) {
	holder, err := t.holding(dir)
	if err != nil {
		return nil, nil, err
	}
	onDevice := filepath.Join(holder.root, strings.TrimPrefix(dir, holder.point))
	for _, m := range t {
		switch {
		case m.device != holder.device:
		case within(onDevice, m.root):
			same = append(same, filepath.Join(m.point, strings.TrimPrefix(onDevice, m.root)))
		case within(m.root, onDevice):
			inside = append(inside, m.point)
		}
	}
	return same, inside, nil
}

// checkReadsRecorded refuses a folder in which a file in daily use looks as old as its last write.
func checkReadsRecorded(dir string) error {
	var st unix.Statfs_t
	if err := unix.Statfs(dir, &st); err != nil {
		return fmt.Errorf("cannot find %q: %w", dir, err)
	}
	if st.Flags&unix.ST_NOATIME != 0 {
		return fmt.Errorf("cannot tell which files in %q are unused: it is mounted noatime, which records no reads\nclean it with the tool that made it", dir)
	}
	return nil
}

// within reports whether path is dir or lies below it. Both are clean.
func within(path, dir string) bool {
	return dir == "/" || strings.HasPrefix(path+"/", dir+"/")
}
