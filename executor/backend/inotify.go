package backend

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// followOpenRC has changed called for a service whenever OpenRC marks its script
// as started, or no longer so.
func (h *Host) followOpenRC() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.notified {
		return nil
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("inotify_init", err)
	}
	notices := os.NewFile(uintptr(fd), "inotify")
	if _, err := unix.InotifyAddWatch(fd, openrcState+"/started", unix.IN_CREATE|unix.IN_DELETE); err != nil {
		return errors.Join(fmt.Errorf("cannot watch %s/started: %w", openrcState, err), notices.Close())
	}
	h.notified = true
	context.AfterFunc(h.bus.life, func() { _ = notices.Close() })
	go h.relay(notices)
	return nil
}

func (h *Host) relay(notices *os.File) {
	for buf := make([]byte, 4096); ; {
		n, err := notices.Read(buf)
		if err != nil {
			return
		}
		var services []string
		h.mu.Lock()
		for script, service := range h.services {
			if bytes.Contains(buf[:n], []byte(script+"\x00")) { // a look too many does no harm
				services = append(services, service.Name)
			}
		}
		h.mu.Unlock()
		for _, service := range services {
			h.changed(service)
		}
	}
}
