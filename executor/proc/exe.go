package proc

import (
	"bytes"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const deletedSuffix = " (deleted)"

// Exe returns the path of the program that pid runs, or "" if the kernel will
// not say, and whether that file has been replaced or removed since.
func Exe(pid int) (exe string, deleted bool) {
	link, _ := os.Readlink(path(pid, "exe"))
	return strings.CutSuffix(link, deletedSuffix)
}

// exeLink is /proc/PID/exe itself, held open. It follows the process through each
// exec, and reading it takes half the time of finding it again.
type exeLink struct {
	sync.Mutex
	fd    int // 0 if it is not open
	tried bool
}

// spareDescriptors is how many a daemon may have open and still spend one on a link.
const spareDescriptors = 3000

// OldBinary reports whether the process's program has been replaced or removed.
func (h *Handle) OldBinary() bool {
	h.exe.Lock()
	defer h.exe.Unlock()
	if !h.exe.tried {
		h.exe.tried = true
		if fd, err := unix.Open(path(h.PID, "exe"), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); fd > spareDescriptors {
			_ = unix.Close(fd)
		} else if err == nil {
			h.exe.fd = fd
		}
	}
	if h.exe.fd == 0 {
		_, deleted := Exe(h.PID)
		return deleted
	}
	var link [unix.PathMax]byte
	n, _ := unix.Readlinkat(h.exe.fd, "", link[:])
	return bytes.HasSuffix(link[:max(n, 0)], []byte(deletedSuffix))
}

func (l *exeLink) close() {
	l.Lock()
	defer l.Unlock()
	if l.fd != 0 {
		_ = unix.Close(l.fd)
	}
	l.fd, l.tried = 0, true
}
