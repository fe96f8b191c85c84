package guard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/executor/shell"
)

const (
	// lookupTime is how long a decision waits for the file system. A hook gives up after 15 seconds.
	lookupTime = 5 * time.Second
	// maxViews is how many threads one user's questions can leave stuck in a hung mount.
	maxViews = 16
)

// judge follows the command's symlinks as its caller would. A look-up cannot be
// interrupted, so after the limit it is left behind and the command is judged again without any.
func (g *Guard) judge(book *shell.Rulebook, q Question, limit time.Duration) []shell.Finding {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	turns, _ := g.turns.LoadOrStore(q.By.UID, make(chan struct{}, maxViews))
	done := make(chan []shell.Finding, 1)
	go func(in shell.Input) {
		v := view{ctx: ctx, turns: turns.(chan struct{}), pid: q.By.PID, uid: int(q.By.UID), gid: int(q.GID)}
		defer v.close()
		in.Files = &v
		done <- book.Judge(in)
	}(q.Input)
	select {
	case findings := <-done:
		return findings
	case <-ctx.Done():
		in := q.Input
		in.Files = &view{ctx: ctx, opened: true} // which fails every look-up
		return book.Judge(in)
	}
}

// A view is the file system as a caller sees it: from its root, with its rights.
// It opens at the first look-up, and belongs to one goroutine.
type view struct {
	ctx           context.Context
	turns         chan struct{}
	pid, uid, gid int

	opened bool
	err    error // of opening
	root   int
	undo   []func()
}

func (v *view) open() (err error) {
	select {
	case v.turns <- struct{}{}:
		v.undo = append(v.undo, func() { <-v.turns })
	case <-v.ctx.Done():
		return v.ctx.Err()
	}
	const flags = unix.O_PATH | unix.O_CLOEXEC
	v.root, err = unix.Open(fmt.Sprintf("/proc/%d/root", v.pid), flags, 0)
	if errors.Is(err, fs.ErrPermission) { // as in a container, where root lacks CAP_SYS_PTRACE
		v.root, err = unix.Open("/", flags, 0)
	}
	if err != nil {
		return errors.New("cannot find the caller's root") // and not ErrNotExist, which would pass
	}
	v.undo = append(v.undo, func() { _ = unix.Close(v.root) })
	if v.uid == os.Geteuid() {
		return nil
	}
	own, err := unix.Getgroups()
	if err != nil {
		return err
	}
	groups, _ := config.User(strconv.Itoa(v.uid)).Groups() // with fewer it only sees less
	runtime.LockOSThread()
	v.undo = append(v.undo, func() {
		if become(os.Geteuid(), os.Getegid(), own) == nil { // otherwise the thread ends with the goroutine
			runtime.UnlockOSThread()
		}
	})
	return become(v.uid, v.gid, groups)
}

func (v *view) close() {
	for _, undo := range slices.Backward(v.undo) {
		undo()
	}
}

// become gives this thread a user's rights to files, and takes away root's.
func become(uid, gid int, groups []int) error {
	err := errors.Join(unix.Setgroups(groups), unix.Setfsgid(gid), unix.Setfsuid(uid))
	nowUID, _ := unix.SetfsuidRetUid(-1) // the kernel reports a refusal in no other way
	nowGID, _ := unix.SetfsgidRetGid(-1)
	if err != nil || nowUID != uid || nowGID != gid {
		return fmt.Errorf("cannot take the rights of uid %d", uid)
	}
	return nil
}

// find opens a file with O_PATH. What the caller may not see is missing, and so is
// all of /proc, which shows the daemon what it would not show the caller.
func (v *view) find(path string) (fd int, err error) {
	if !v.opened {
		v.opened, v.err = true, v.open()
	}
	if err := errors.Join(v.err, v.ctx.Err()); err != nil {
		return -1, err
	}
	fd, err = openNoLinks(v.root, strings.Split("."+strings.TrimSuffix(path, "/"), "/"))
	if err != nil {
		return -1, hidden(err)
	}
	var st unix.Statfs_t
	if unix.Fstatfs(fd, &st) == nil && st.Type == unix.PROC_SUPER_MAGIC {
		_ = unix.Close(fd)
		return -1, fs.ErrNotExist
	}
	return fd, nil
}

func hidden(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENAMETOOLONG) || errors.Is(err, unix.EINVAL) {
		return fs.ErrNotExist
	}
	return err
}

// ReadDir is part of [shell.Files].
func (v *view) ReadDir(path string, limit int) ([]fs.DirEntry, error) {
	at, err := v.find(path)
	if err != nil {
		return nil, err
	}
	defer unix.Close(at)
	fd, err := unix.Openat(at, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, hidden(err)
	}
	dir := os.NewFile(uintptr(fd), path)
	defer dir.Close()
	entries, err := dir.ReadDir(limit)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return entries, err
}

// Readlink is part of [shell.Files].
func (v *view) Readlink(path string) (string, error) {
	fd, err := v.find(path)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(fd, "", target[:])
	if errors.Is(err, unix.ENOENT) { // it is no symlink
		return "", nil
	}
	return string(target[:max(n, 0)]), err
}

// openNoLinks opens one name after another, so that the kernel follows no symlink,
// even one swapped in meanwhile. (openat2 would need Linux 5.6.)
func openNoLinks(dir int, names []string) (fd int, err error) {
	for i, name := range names {
		fd, err = unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if i > 0 {
			_ = unix.Close(dir)
		}
		if dir = fd; err != nil {
			break
		}
	}
	return fd, err
}
