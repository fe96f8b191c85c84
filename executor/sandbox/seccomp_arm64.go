package sandbox

import "golang.org/x/sys/unix"

const native = unix.AUDIT_ARCH_AARCH64

var olderChanges []uint32
