package capability

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// folder is the one folder below which a call may delete.
type folder struct {
	Path   string `json:"path"`
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`
}

// openFolder opens a resolved path, and fails if any part has become a symlink.
func openFolder(path string) (fd int, f folder, err error) {
	fd, err = unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return -1, f, fmt.Errorf("cannot open %q: %w", path, err)
	}
	var st unix.Stat_t
	_ = unix.Fstat(fd, &st) // a failure leaves an identity that matches nothing
	return fd, folder{path, st.Dev, st.Ino}, nil
}

// open opens the folder if it is still the same one.
func (f folder) open() (int, error) {
	fd, now, err := openFolder(f.Path)
	if err == nil && now != f {
		_ = unix.Close(fd)
		return -1, stale("%q is another folder now", f.Path)
	}
	return fd, err
}

// openBelow opens a name below dir. The kernel refuses to leave dir, to follow a
// symlink or to cross a mount.
func openBelow(dir int, name string, flags uint64) (int, error) {
	how := unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV}
	for {
		if fd, err := unix.Openat2(dir, name, &how); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

var errInUse = errors.New("open for writing")

// openIdle opens a file that no process has open or mapped for writing, in any
// container. The kernel grants a read lease only then, and until the descriptor is
// closed it makes a new writer wait.
func openIdle(dir int, name string) (int, error) {
	const flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY
	fd, err := openBelow(dir, name, flags|unix.O_NOATIME)
	if err != nil {
		return -1, err
	}
	if _, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
		return fd, nil
	}
	_ = unix.Close(fd)
	if errors.Is(err, unix.EAGAIN) {
		return -1, errInUse
	}
	return -1, fmt.Errorf("cannot tell whether it is in use: %w", err)
}
