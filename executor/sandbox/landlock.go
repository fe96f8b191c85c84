package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	execute   = unix.LANDLOCK_ACCESS_FS_EXECUTE
	writeFile = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
)

// changes returns every right to change a file that a version of Landlock knows.
func changes(abi int) uint64 {
	rights := uint64(unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK |
		unix.LANDLOCK_ACCESS_FS_MAKE_SYM)
	if abi >= 2 {
		rights |= unix.LANDLOCK_ACCESS_FS_REFER
	}
	if abi >= 3 {
		rights |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	return rights
}

// landlock confines the calling thread, and returns the version of Landlock that
// does it, or 0 if there is none. The go-landlock library would confine them all.
func (p Policy) landlock() (abi int, err error) {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	// Version 1 forbids every move between folders, which would stop dpkg halfway.
	if abi = int(version); errno != 0 || p.Installer && abi < 2 {
		return 0, nil
	}
	handled, programs := changes(abi), []string(nil)
	if !p.Installer {
		handled, programs = handled|execute, p.executables()
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0)
	if errno != 0 {
		return 0, errno
	}
	defer unix.Close(int(ruleset))
	for _, grant := range []struct {
		paths  []string
		rights uint64
	}{
		{programs, execute},
		{p.Removable, unix.LANDLOCK_ACCESS_FS_REMOVE_FILE},
		{p.Writable, changes(abi)},
		{[]string{os.DevNull}, changes(abi)},
	} {
		for _, path := range grant.paths {
			if err := allow(ruleset, path, grant.rights); err != nil {
				return 0, &os.PathError{Op: "allow", Path: path, Err: err}
			}
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return 0, errno
	}
	return abi, nil
}

func allow(ruleset uintptr, path string, rights uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= execute | writeFile
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// executables returns the programs, with the dynamic loader unless the only one
// is a static sermod: the kernel executes the loader too.
func (p Policy) executables() []string {
	const loaderBase = 7 // AT_BASE
	vector, _ := unix.Auxv()
	dynamic := slices.ContainsFunc(vector, func(entry [2]uintptr) bool { return entry[0] == loaderBase && entry[1] != 0 })
	if !dynamic && slices.Equal(p.Programs, []string{Self}) {
		return p.Programs
	}
	return slices.Concat(p.Programs, loaders())
}

var loaders = sync.OnceValue(func() []string {
	found, _ := filepath.Glob("/lib*/ld-*.so*")
	return slices.DeleteFunc(found, func(path string) bool { return unix.Access(path, unix.F_OK) != nil })
})
