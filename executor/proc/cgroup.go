package proc

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Cgroup is the folder of a version 2 control group.
type Cgroup string

// CgroupRoot returns where the version 2 hierarchy is mounted, or "".
func CgroupRoot() Cgroup {
	for _, dir := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var st unix.Statfs_t
		if unix.Statfs(dir, &st) == nil && st.Type == unix.CGROUP2_SUPER_MAGIC {
			return Cgroup(dir)
		}
	}
	return ""
}

// CgroupOf returns the cgroup that pid is in, or "".
func CgroupOf(pid int) Cgroup {
	text, _ := os.ReadFile(path(pid, "cgroup"))
	for line := range strings.Lines(string(text)) {
		if name, ok := strings.CutPrefix(line, "0::"); ok {
			return CgroupRoot().Child(strings.TrimSpace(name))
		}
	}
	return ""
}

// Child names a cgroup below c, or none if c is none.
func (c Cgroup) Child(name string) Cgroup {
	if c == "" {
		return ""
	}
	return Cgroup(filepath.Join(string(c), name))
}

// Contains reports whether other is c or lies below it.
func (c Cgroup) Contains(other Cgroup) bool {
	return c != "" && strings.HasPrefix(string(other)+"/", string(c)+"/")
}

func (c Cgroup) file(name string) string { return filepath.Join(string(c), name) }

// Make creates c, and reports whether this user can start processes in it and
// kill them all at once (Linux 5.14).
func (c Cgroup) Make() bool {
	return c != "" && os.MkdirAll(string(c), 0o755) == nil && unix.Access(c.file("cgroup.kill"), unix.W_OK) == nil
}

// Remove deletes c and the cgroups below it, as far as they are empty.
func (c Cgroup) Remove() {
	if c == "" || unix.Rmdir(string(c)) == nil {
		return
	}
	entries, _ := os.ReadDir(string(c))
	for _, entry := range entries {
		if entry.IsDir() {
			c.Child(entry.Name()).Remove()
		}
	}
	_ = unix.Rmdir(string(c))
}

func (c Cgroup) has(event string) (bool, error) {
	if c == "" {
		return false, fs.ErrNotExist
	}
	text, err := readSmall(c.file("cgroup.events"), make([]byte, 256))
	return strings.Contains(string(text), event), err
}

// Frozen reports whether c's processes are held by the freezer.
func (c Cgroup) Frozen() bool {
	frozen, _ := c.has("frozen 1")
	return frozen
}

// Members lists the processes in c and below it.
func (c Cgroup) Members() ([]Info, error) {
	if empty, err := c.has("populated 0"); empty || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var pids []string
	err := filepath.WalkDir(string(c), func(dir string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			var text []byte
			text, err = os.ReadFile(Cgroup(dir).file("cgroup.procs"))
			pids = append(pids, strings.Fields(string(text))...)
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.EOPNOTSUPP) {
			return nil // removed meanwhile, or a group of threads
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return statAll(pids)
}

// Freeze holds or lets go of every process in c, and waits until that is done.
func (c Cgroup) Freeze(ctx context.Context, frozen bool) error {
	value := "0"
	if frozen {
		value = "1"
	}
	if err := os.WriteFile(c.file("cgroup.freeze"), []byte(value), 0); err != nil {
		return err
	}
	return c.await(ctx, "frozen "+value)
}

// await waits until cgroup.events shows event.
func (c Cgroup) await(ctx context.Context, event string) error {
	fd, err := unix.Open(c.file("cgroup.events"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for buf := make([]byte, 256); ctx.Err() == nil; {
		n, err := unix.Pread(fd, buf, 0)
		if err != nil || strings.Contains(string(buf[:n]), event) {
			return err
		}
		const millisecondsToNoticeDeadline = 100
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLPRI}}, millisecondsToNoticeDeadline)
	}
	return ctx.Err()
}
