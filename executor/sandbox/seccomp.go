//go:build amd64 || arm64

package sandbox

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

var (
	// bypasses are ways round the filter: io_uring opens sockets with no system call.
	bypasses = []uint32{
		unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
		unix.SYS_PTRACE, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD,
	}
	// unseenChanges change a file in ways that Landlock, or its first versions, do not see.
	unseenChanges = []uint32{
		unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT,
		unix.SYS_UTIMENSAT, unix.SYS_TRUNCATE, unix.SYS_FILE_SETATTR,
		unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
		unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT,
	}
	// signals lacks tgkill, with which Go's runtime interrupts its own threads.
	signals = []uint32{unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_PIDFD_SEND_SIGNAL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO}
)

// seccomp filters the calling thread's system calls, and reports whether it could.
func (p Policy) seccomp() bool {
	filter := p.filter()
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	return errno == 0
}

func (p Policy) filter() []unix.SockFilter {
	const (
		number, architecture, argument0, argument2 = 0, 4, 16, 32 // offsets in struct seccomp_data
		x32                                        = 1 << 30      // the same calls under other numbers
	)
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	skip := func(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: ifTrue, Jf: ifFalse}
	}
	pass := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}
	refuse := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}

	foreign, denied := pass, bypasses // a package's scripts may run 32-bit programs
	if !p.Installer {
		foreign, denied = refuse, slices.Concat(denied, unseenChanges, olderChanges, []uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR})
		if !p.Signals {
			denied = append(denied, signals...)
		}
	}
	filter := []unix.SockFilter{
		load(architecture), skip(unix.BPF_JEQ, native, 1, 0), foreign,
		load(number), skip(unix.BPF_JGE, x32, 0, 1), foreign,
	}
	if p.Netlink {
		filter = append(filter, skip(unix.BPF_JEQ, unix.SYS_SOCKET, 0, 6),
			load(argument0), skip(unix.BPF_JEQ, unix.AF_NETLINK, 0, 3),
			load(argument2), skip(unix.BPF_JEQ, unix.NETLINK_ROUTE, 0, 1), pass, refuse)
	}
	for _, call := range denied {
		filter = append(filter, skip(unix.BPF_JEQ, call, 0, 1), refuse)
	}
	return append(filter, pass)
}
