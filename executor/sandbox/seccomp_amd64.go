package sandbox

import "golang.org/x/sys/unix"

const native = unix.AUDIT_ARCH_X86_64

// olderChanges are the forms of unseenChanges that newer architectures lack.
var olderChanges = []uint32{unix.SYS_CHMOD, unix.SYS_CHOWN, unix.SYS_LCHOWN, unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT}
