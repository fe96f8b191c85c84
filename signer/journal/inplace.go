package journal

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// checkInPlace returns an error if the open file is no longer the journal's last,
// as after an editor, a restore or an rm. What is written to it would be
// acknowledged and lost. The caller holds j.writing.
func (j *Journal) checkInPlace() error {
	active := j.active()
	var open, named unix.Statx_t
	err := unix.Statx(int(j.file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_INO, &open)
	if err == nil {
		err = unix.Statx(unix.AT_FDCWD, active.path, 0, unix.STATX_INO|unix.STATX_SIZE, &named)
	}
	if err == nil && named.Ino == open.Ino && int64(named.Size) == active.size {
		return nil
	}
	problem := fmt.Errorf("%s was changed, replaced or removed while it was being written", active.path)
	if named.Ino == open.Ino {
		return problem
	}
	// Closing it would destroy what may be the only true copy.
	rescued := j.Paths.State.Join(filepath.Base(active.path) + ".rescued")
	if data, err := os.ReadFile(fmt.Sprint("/proc/self/fd/", j.file.Fd())); err == nil && j.disk.replace(rescued, data, 0o600) == nil {
		return fmt.Errorf("%w\nthe file as it was signed is kept in %s", problem, rescued)
	}
	return problem
}
