package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"sermo/config"
)

// WithFolders calls run on a thread to which, as to all that it starts, the folders
// exist. The host never sees those that were missing, so there is nothing to take
// away again from under a service that has started meanwhile. A daemon that may not
// mount makes what it can on the host, and returns a note on the rest.
func WithFolders(folders []config.Folder, run func()) (note string, err error) {
	missing := slices.DeleteFunc(slices.Clone(folders), func(f config.Folder) bool { return !isMissing(string(f.Path)) })
	if len(missing) == 0 {
		run()
		return "", nil
	}
	onSpareThread(func() {
		if unix.Unshare(unix.CLONE_FS) == nil { // which makes the umask the thread's own
			unix.Umask(0o022)
		}
		if unix.Unshare(unix.CLONE_NEWNS) == nil && unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") == nil {
			err = lend(missing)
		} else {
			note = makeOnHost(missing)
		}
		if err == nil {
			run()
		}
	})
	return note, err
}

// makeOnHost makes only folders that a reboot takes away, and leaves them: sshd, for
// one, lets nobody in once its empty folder is gone, and may have started meanwhile.
func makeOnHost(folders []config.Folder) (note string) {
	var lacking []string
	for _, f := range folders {
		if !strings.HasPrefix(string(f.Path), "/run/") || os.Geteuid() != 0 || makeFolder(f) != nil {
			lacking = append(lacking, string(f.Path))
		}
	}
	if lacking == nil {
		return ""
	}
	return fmt.Sprintf("it ran without %s, since sermod may not mount; make that yourself, or give sermod CAP_SYS_ADMIN", strings.Join(lacking, ", "))
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// lend makes the folders in the calling thread's own mount namespace.
func lend(folders []config.Folder) error {
	var parents []string
	for _, f := range folders {
		parent := string(f.Path)
		for isMissing(parent) {
			parent = filepath.Dir(parent)
		}
		parents = append(parents, parent)
	}
	slices.Sort(parents)
	for _, parent := range slices.Compact(parents) {
		if err := cover(parent); err != nil {
			return fmt.Errorf("cannot give it a folder in %s: %w", parent, err)
		}
	}
	for _, f := range folders {
		if err := makeFolder(f); err != nil {
			return fmt.Errorf("cannot give it the folder %s: %w", f.Path, err)
		}
	}
	return nil
}

// cover puts a tmpfs over dir, and binds all that dir holds into that.
func cover(dir string) error {
	below, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer below.Close()
	var st unix.Stat_t
	entries, err := below.ReadDir(0)
	if err = cmp.Or(err, unix.Fstat(int(below.Fd()), &st)); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, fmt.Sprintf("mode=%o,uid=%d,gid=%d", st.Mode&0o7777, st.Uid, st.Gid)); err != nil {
		return err
	}
	for _, entry := range entries {
		from, to := fmt.Sprintf("/proc/self/fd/%d/%s", below.Fd(), entry.Name()), filepath.Join(dir, entry.Name())
		if err := bind(from, to, entry.Type()); err != nil && !isMissing(from) {
			return err
		}
	}
	return nil
}

func bind(from, to string, kind fs.FileMode) (err error) {
	switch kind {
	case fs.ModeSymlink:
		target, err := os.Readlink(from)
		return cmp.Or(err, os.Symlink(target, to))
	case fs.ModeDir:
		err = os.Mkdir(to, 0o700)
	default:
		err = os.WriteFile(to, nil, 0o600)
	}
	return cmp.Or(err, unix.Mount(from, to, "", unix.MS_BIND|unix.MS_REC, ""))
}

func makeFolder(f config.Folder) error {
	account, err := cmp.Or(f.User, "0").Lookup()
	if err != nil {
		return err
	}
	if f.Group != "" {
		group, err := config.Principal("%" + f.Group).Group()
		if err != nil {
			return err
		}
		account.Gid = group.Gid
	}
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	return cmp.Or(os.MkdirAll(string(f.Path), 0o755), os.Chown(string(f.Path), uid, gid), unix.Chmod(string(f.Path), cmp.Or(f.Mode, 0o755)))
}
