package proc

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/events"
)

// DefaultPath is where programs are looked for, unless a service sets PATH.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Command is a program to start. It gets a session of its own, and
// nothing from the daemon's environment.
type Command struct {
	Argv   config.Argv
	Runs   config.Runs
	Family Family
	Input  *os.File // by default it has none
}

// Spawn starts the command with both its outputs on out. onExit may be nil.
func (c Command) Spawn(out *os.File, onExit func()) (*Handle, error) {
	h, err := c.spawn(out, onExit)
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", c.Argv[0], err)
	}
	return h, nil
}

func (c Command) spawn(out *os.File, onExit func()) (*Handle, error) {
	pidfd := -1
	attr := &syscall.ProcAttr{Dir: cmp.Or(string(c.Runs.Dir), "/"), Sys: &syscall.SysProcAttr{Setsid: true, PidFD: &pidfd}}
	if _, err := os.Stat(attr.Dir); err != nil {
		return nil, fmt.Errorf("its folder: %w", err)
	}
	env, err := c.become(attr.Sys)
	if err != nil {
		return nil, err
	}
	maps.Copy(env, c.Runs.Env)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		attr.Env = append(attr.Env, name+"="+env[name])
	}
	attr.Env = append(attr.Env, markVariable+c.Family.Mark)
	program, err := LookPath(c.Argv[0], env["PATH"])
	if err != nil {
		return nil, err
	}

	null, err := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(null)
	attr.Files = []uintptr{uintptr(null), out.Fd(), out.Fd()}
	if c.Input != nil {
		attr.Files[0] = c.Input.Fd()
	}
	if c.Family.Cgroup.Make() {
		fd, err := unix.Open(string(c.Family.Cgroup), unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		defer unix.Close(fd)
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, fd
	}

	pid, err := syscall.ForkExec(program, c.Argv, attr)
	if err != nil {
		return nil, err
	}
	info, _, _ := stat(pid) // a child can be read until it is reaped
	return watch(events.Process{PID: pid, StartTicks: info.StartTicks}, pidfd, true, onExit), nil
}

// become sets the user that the command runs as, and returns that user's environment.
func (c Command) become(sys *syscall.SysProcAttr) (map[string]string, error) {
	account, err := cmp.Or(c.Runs.User, config.User(fmt.Sprint(os.Geteuid()))).Lookup()
	if err != nil {
		return nil, err
	}
	if uid := parseID(account.Uid); int(uid) != os.Geteuid() {
		if os.Geteuid() != 0 {
			return nil, fmt.Errorf("only a daemon that runs as root can become %s", account.Username)
		}
		sys.Credential = &syscall.Credential{Uid: uid, Gid: parseID(account.Gid)}
		groups, err := c.Runs.User.Groups(c.Runs.Groups...)
		if err != nil {
			return nil, err
		}
		if c.Runs.LowPorts {
			sys.AmbientCaps = []uintptr{unix.CAP_NET_BIND_SERVICE}
		}
		for _, gid := range groups {
			sys.Credential.Groups = append(sys.Credential.Groups, uint32(gid))
		}
	}
	return map[string]string{"PATH": DefaultPath, "HOME": account.HomeDir, "USER": account.Username, "LOGNAME": account.Username}, nil
}

// LookPath finds a bare program name in the absolute folders of path.
func LookPath(program, path string) (string, error) {
	if strings.Contains(program, "/") {
		return program, nil
	}
	for _, dir := range filepath.SplitList(path) {
		file := filepath.Join(dir, program)
		if info, err := os.Stat(file); err == nil && filepath.IsAbs(file) && !info.IsDir() && info.Mode()&0o111 != 0 {
			return file, nil
		}
	}
	return "", fmt.Errorf("it is not in %s; give its whole path", path)
}
