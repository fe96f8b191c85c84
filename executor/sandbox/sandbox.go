// Package sandbox starts a program that the kernel confines from its first
// instruction.
//
// Landlock, seccomp, capabilities and no_new_privs all belong to a thread and
// pass to what it forks. So one thread of the caller is confined, starts the
// program, and is thrown away. Nothing depends on the program confining itself.
//
// Landlock also hides the exe and fd links in /proc of every process outside the
// sandbox. Whatever needs those has to be done by the caller.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"sermo/events"
	"sermo/executor/parallel"
	"sermo/executor/proc"
)

// Self is the running program, even if an upgrade has replaced its file.
const Self = "/proc/self/exe"

// Policy is what a program may do besides reading. The zero value allows nothing.
type Policy struct {
	Programs  []string // whole paths of all that may be executed, or of folders of such
	Removable []string // folders below which files may be deleted
	Writable  []string // folders below which anything may be changed, and single files
	Signals   bool     // it may signal other processes
	Netlink   bool     // it may ask the kernel about interfaces and routes

	// Installer is for a package manager, which needs the network, root's powers
	// and any program that a package's scripts name. Only its writes are confined.
	Installer bool
	// Required refuses to start unless both Landlock and seccomp are in force.
	Required bool
}

// ErrUnenforced means that a Required policy is beyond this kernel.
var ErrUnenforced = errors.New("cannot confine it")

// Start starts cmd in a session of its own, with a fixed PATH and only the
// environment in cmd.Env, and returns what is enforced on it. The caller sets
// both outputs, and waits.
func (p Policy) Start(cmd *exec.Cmd) (enforced events.Sandbox, err error) {
	if !slices.Contains(p.Programs, cmd.Path) {
		return enforced, fmt.Errorf("cannot run %s: it is not among the allowed programs", cmd.Path)
	}
	cmd.Dir, cmd.Env = "/", append(cmd.Env, "PATH="+proc.DefaultPath)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// Package os tries pidfds out once, and must not do that under the filter.
	if self, err := os.FindProcess(os.Getpid()); err == nil {
		_ = self.Release()
	}
	onSpareThread(func() {
		if enforced, err = p.confineThread(); err == nil {
			err = cmd.Start()
		}
	})
	if err != nil {
		return events.Sandbox{}, err
	}
	if err := p.limit(cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return events.Sandbox{}, err
	}
	return enforced, nil
}

// onSpareThread runs f on a thread that ends with it.
func onSpareThread(f func()) {
	wait := parallel.Aside(func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			f()
			return
		}
		onSpareThread(f) // the main thread cannot end; holding it forces another
		runtime.UnlockOSThread()
	})
	wait()
}

func (p Policy) confineThread() (enforced events.Sandbox, err error) {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return enforced, fmt.Errorf("cannot set no_new_privs: %w", err)
	}
	enforced.NoNewPrivs = true
	if enforced.Landlock, err = p.landlock(); err != nil {
		return enforced, fmt.Errorf("cannot apply Landlock: %w", err)
	}
	if err := p.dropPowers(); err != nil {
		return enforced, fmt.Errorf("cannot drop root's powers: %w", err)
	}
	enforced.Seccomp = p.seccomp()
	enforced.Network = p.Installer || !enforced.Seccomp
	if enforced.Landlock > 0 {
		enforced.Writable = slices.Concat(p.Removable, p.Writable)
	}
	switch {
	case p.Required && enforced.Landlock == 0:
		err = fmt.Errorf("%w: this kernel has no usable Landlock", ErrUnenforced)
	case p.Required && !enforced.Seccomp:
		err = fmt.Errorf("%w: this kernel takes no seccomp filter", ErrUnenforced)
	}
	return enforced, err
}

// dropPowers gives up the Linux capabilities that the policy has no use for.
// Under no_new_privs an exec does not bring them back, even to root.
func (p Policy) dropPowers() error {
	if p.Installer {
		return nil
	}
	keep := uint32(1 << unix.CAP_DAC_READ_SEARCH)
	if len(p.Removable)+len(p.Writable) > 0 {
		keep |= 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_LEASE
	}
	if p.Signals {
		keep |= 1 << unix.CAP_KILL
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	keep &= sets[0].Permitted
	sets = [2]unix.CapUserData{{Effective: keep, Permitted: keep, Inheritable: keep & sets[0].Inheritable}}
	return unix.Capset(&header, &sets[0])
}

// limit lowers a process's rlimits. They belong to the whole process, so unlike
// the rest they cannot be set before the fork. An installer gets no limit that
// could end it halfway.
func (p Policy) limit(pid int) error {
	limits := map[int]uint64{unix.RLIMIT_CORE: 0}
	if !p.Installer {
		limits[unix.RLIMIT_CPU], limits[unix.RLIMIT_NOFILE] = 600, 256
		limits[unix.RLIMIT_DATA], limits[unix.RLIMIT_FSIZE] = 4<<30, 1<<30
	}
	for resource, most := range limits {
		var now unix.Rlimit
		err := unix.Prlimit(pid, resource, nil, &now)
		if err == nil {
			most = min(most, now.Max)
			err = unix.Prlimit(pid, resource, &unix.Rlimit{Cur: most, Max: most}, nil)
		}
		if err != nil && !p.Installer && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("cannot set its rlimits: %w", err)
		}
	}
	return nil
}
