//go:build !amd64 && !arm64

package sandbox

// seccomp has no filter for this architecture.
func (Policy) seccomp() bool { return false }
