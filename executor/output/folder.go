package output

import (
	"bytes"
	"context"
	"encoding/binary"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sermo/config"
)

// Folder holds the logs of all services.
type Folder struct {
	dir, spares string
	logs        sync.Map // service name → *Log
}

const ext = ".log"

// OpenFolder creates dir if need be.
func OpenFolder(dir string) (*Folder, error) {
	return &Folder{dir: dir, spares: freshSpares(dir)}, os.MkdirAll(dir, 0o700)
}

// Log returns a service's log.
func (f *Folder) Log(service string) *Log {
	log, ok := f.logs.Load(service)
	if !ok {
		log, _ = f.logs.LoadOrStore(service, &Log{path: filepath.Join(f.dir, service+ext), spare: filepath.Join(f.spares, service+ext)})
	}
	return log.(*Log)
}

// Tend rotates and copies logs, and wakes their followers as services write, until ctx ends.
func (f *Folder) Tend(ctx context.Context, limit func(service string) config.Log) error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return os.NewSyscallError("inotify_init", err)
	}
	changes := os.NewFile(uintptr(fd), "inotify")
	defer changes.Close()
	if _, err := unix.InotifyAddWatch(fd, f.dir, unix.IN_MODIFY|unix.IN_DELETE|unix.IN_MOVE); err != nil {
		return os.NewSyscallError("inotify_add_watch", err)
	}
	defer context.AfterFunc(ctx, func() { _ = changes.Close() })()

	// However much services print, their files are looked at ten times a second at most.
	pace := time.NewTimer(0)
	defer pace.Stop()
	failing := map[string]bool{}
	for written, buf := f.all(), make([]byte, 256<<10); ; {
		for name := range written {
			if service, ok := strings.CutSuffix(name, ext); ok {
				err := f.Log(service).tend(limit(service))
				if err != nil && !failing[service] {
					slog.Warn("cannot rotate or copy a log", "service", service, "cause", err)
				}
				failing[service] = err != nil
				f.Log(service).wake()
			}
		}
		<-pace.C
		n, err := changes.Read(buf)
		if err != nil {
			return ctx.Err()
		}
		if written = names(buf[:n]); written[""] { // the kernel's queue overflowed
			written = f.all()
		}
		pace.Reset(100 * time.Millisecond)
	}
}

func (f *Folder) all() map[string]bool {
	all := map[string]bool{}
	logs, _ := os.ReadDir(f.dir)
	spares, _ := os.ReadDir(f.spares) // whose logs may be gone
	for _, entry := range append(logs, spares...) {
		all[entry.Name()] = true
	}
	return all
}

// names returns the file names in a run of inotify events.
func names(buf []byte) map[string]bool {
	found := map[string]bool{}
	for len(buf) >= unix.SizeofInotifyEvent {
		end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(buf[unix.SizeofInotifyEvent-4:]))
		found[string(bytes.TrimRight(buf[unix.SizeofInotifyEvent:end], "\x00"))] = true
		buf = buf[end:]
	}
	return found
}
