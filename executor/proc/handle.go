package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sermo/events"
)

// Handle is a pidfd: it refers to one process, whatever happens to its pid.
type Handle struct {
	events.Process
	fd     *os.File
	exe    exeLink
	child  bool
	exited chan struct{}
	status syscall.WaitStatus // of a child, once it has exited
}

// Open returns a handle on p, of this boot, or ErrGone. onExit may be nil.
func Open(p events.Process, onExit func()) (*Handle, error) {
	if p.PID <= 0 {
		return nil, ErrGone
	}
	fd, err := unix.PidfdOpen(p.PID, 0)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil, ErrGone // or the pid is now a thread's
	} else if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	info, err := Stat(p.PID)
	if err == nil && info.Process != p {
		err = ErrGone
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return watch(p, fd, false, onExit), nil
}

func watch(p events.Process, fd int, child bool, onExit func()) *Handle {
	_ = unix.SetNonblock(fd, true) // which puts it on the poller
	h := &Handle{Process: p, fd: os.NewFile(uintptr(fd), "pidfd"), child: child, exited: make(chan struct{})}
	go func() {
		defer h.exe.close()
		raw, err := h.fd.SyscallConn()
		if err != nil || raw.Read(func(fd uintptr) bool { return ended(fd, 0) }) != nil {
			return // closed
		}
		if child {
			_, _ = syscall.Wait4(p.PID, &h.status, syscall.WNOHANG, nil) // a zombie keeps its pid
		}
		close(h.exited)
		_ = h.fd.Close()
		if onExit != nil {
			onExit()
		}
	}()
	return h
}

func ended(pidfd uintptr, wait time.Duration) bool {
	for {
		timeout := unix.NsecToTimespec(int64(wait))
		n, err := unix.Ppoll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, &timeout, nil)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// control runs f on the pidfd, unless that is closed.
func (h *Handle) control(f func(fd uintptr)) {
	if raw, err := h.fd.SyscallConn(); err == nil {
		_ = raw.Control(f)
	}
}

// Close lets go of a process without touching it. A child is still reaped.
func (h *Handle) Close() {
	if !h.child {
		_ = h.fd.Close()
	}
}

// Exited reports whether the process has ended.
func (h *Handle) Exited() bool { return h.exitsWithin(0) }

func (h *Handle) exitsWithin(wait time.Duration) bool {
	gone := true
	h.control(func(fd uintptr) { gone = ended(fd, wait) })
	return gone
}

// Wait returns true the moment the process ends, or false when ctx does.
func (h *Handle) Wait(ctx context.Context) bool {
	select {
	case <-h.exited:
		return true
	case <-ctx.Done():
		return h.Exited()
	}
}

// Status returns how an exited process ended. Only a parent gets to know.
func (h *Handle) Status() (status syscall.WaitStatus, known bool) {
	if !h.child {
		return 0, false
	}
	<-h.exited
	return h.status, true
}

// Ending says how an exited process ended: "exited with status 1".
func (h *Handle) Ending() string {
	switch status, known := h.Status(); {
	case !known:
		return "ended"
	case status.Signaled():
		return "was killed by " + unix.SignalName(status.Signal())
	default:
		return fmt.Sprint("exited with status ", status.ExitStatus())
	}
}

// Signal sends sig, unless the process is pid 1, a kernel thread or sermo itself.
// A process that has already exited is no error.
func (h *Handle) Signal(sig syscall.Signal) (err error) {
	if info, _ := Stat(h.PID); h.PID == 1 || h.PID == os.Getpid() || info.Kernel && info.Process == h.Process {
		return fmt.Errorf("cannot signal pid %d: pid 1, kernel threads and sermo itself are never signalled", h.PID)
	}
	h.control(func(fd uintptr) { err = unix.PidfdSendSignal(int(fd), sig, nil, 0) })
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("cannot send %s to pid %d: %w", unix.SignalName(sig), h.PID, err)
	}
	return nil
}

// Settle gives a new process the chance to fail at once, as one with a bad option
// or a missing library does. It returns when the process exits or first waits
// for something, or after limit.
func (h *Handle) Settle(limit time.Duration) {
	start := time.Now()
	for step := 100 * time.Microsecond; !h.exitsWithin(step) && time.Since(start) < limit; step += step / 4 {
		if info, err := Stat(h.PID); err == nil && info.State != 'R' && info.State != 'D' {
			return
		}
	}
}
