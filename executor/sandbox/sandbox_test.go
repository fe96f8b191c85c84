package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"sermo/events"
	"sermo/executor/proc"
)

func TestMain(m *testing.M) {
	if os.Args[0] == "attempt" {
		_, _ = io.Copy(io.Discard, os.Stdin) // until the rlimits are set
		_ = json.NewEncoder(os.Stdout).Encode(attempt(os.Args[1], os.Args[2]))
		syscall.Exit(0)
	}
	m.Run()
}

type attempts struct {
	Worked, Env []string
	Status      string
	Files, Core uint64
}

// attempt tries everything, on two scratch folders and on sockets that it never connects.
func attempt(inside, outside string) (got attempts) {
	try := func(what string, err error) {
		if err == nil {
			got.Worked = append(got.Worked, what)
		}
	}
	for _, dir := range []string{inside, outside} {
		where, file := " "+filepath.Base(dir), filepath.Join(dir, "file")
		_, err := os.ReadFile(file)
		try("read"+where, err)
		try("create"+where, os.WriteFile(file+".new", nil, 0o600))
		try("write"+where, os.WriteFile(file, []byte("x"), 0o600))
		try("mkdir"+where, os.Mkdir(file+".d", 0o700))
		try("truncate"+where, os.Truncate(file, 0))
		try("remove"+where, os.Remove(file+".old"))
	}
	try("chmod", os.Chmod(filepath.Join(inside, "file"), 0o644))
	for _, s := range []struct {
		name             string
		family, protocol int
	}{{"inet", unix.AF_INET, 0}, {"unix", unix.AF_UNIX, 0}, {"route", unix.AF_NETLINK, unix.NETLINK_ROUTE}, {"generic", unix.AF_NETLINK, unix.NETLINK_GENERIC}} {
		_, err := unix.Socket(s.family, unix.SOCK_DGRAM, s.protocol)
		try("socket "+s.name, err)
	}
	var params [120]byte
	if _, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&params)), 0); errno != unix.EPERM {
		try("io_uring", nil)
	}
	try("signal", unix.Kill(os.Getppid(), 0))
	_, err := syscall.ForkExec("/bin/true", []string{"true"}, nil)
	try("exec", err)

	status, _ := os.ReadFile("/proc/self/status")
	var files, core unix.Rlimit
	_, _ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files), unix.Getrlimit(unix.RLIMIT_CORE, &core)
	got.Env, got.Status, got.Files, got.Core = os.Environ(), string(status), files.Max, core.Max
	return got
}

func run(t *testing.T, policy func(inside string) Policy) (got attempts, enforced events.Sandbox) {
	t.Helper()
	top := t.TempDir()
	inside, outside := filepath.Join(top, "inside"), filepath.Join(top, "outside")
	for _, dir := range []string{inside, outside} {
		if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(dir+"/file", nil, 0o600), os.WriteFile(dir+"/file.old", nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	var out strings.Builder
	cmd := &exec.Cmd{Path: Self, Args: []string{"attempt", inside, outside}, Stdout: &out, Stderr: os.Stderr}
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	p := policy(inside)
	p.Programs, p.Required = []string{Self}, true
	if enforced, err = p.Start(cmd); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(input.Close(), cmd.Wait(), json.Unmarshal([]byte(out.String()), &got)); err != nil {
		t.Fatal(err)
	}
	return got, enforced
}

func TestOnlyWhatThePolicyAllowsWorks(t *testing.T) {
	for name, c := range map[string]struct {
		policy func(string) Policy
		worked string // besides reading
	}{
		"nothing":   {func(string) Policy { return Policy{} }, ""},
		"removable": {func(dir string) Policy { return Policy{Removable: []string{dir}} }, "remove inside"},
		"writable":  {func(dir string) Policy { return Policy{Writable: []string{dir}} }, "create inside,write inside,mkdir inside,remove inside"},
		"signals":   {func(string) Policy { return Policy{Signals: true} }, "signal"},
		"netlink":   {func(string) Policy { return Policy{Netlink: true} }, "socket route"},
		"installer": {
			func(dir string) Policy { return Policy{Installer: true, Writable: []string{dir}} },
			"create inside,write inside,mkdir inside,truncate inside,remove inside,chmod,socket inet,socket unix,socket route,socket generic,signal,exec",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, enforced := run(t, c.policy)
			rest := slices.DeleteFunc(slices.Clone(got.Worked), func(what string) bool { return strings.HasPrefix(what, "read ") })
			if strings.Join(rest, ",") != c.worked || len(got.Worked) != len(rest)+2 {
				t.Errorf("these worked: %q\nwant both reads and %q", got.Worked, c.worked)
			}
			if enforced.Landlock == 0 || !enforced.Seccomp || !enforced.NoNewPrivs || enforced.Network != (name == "installer") {
				t.Errorf("it reports %+v", enforced)
			}
		})
	}
}

func TestTheChildIsStripped(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	got, _ := run(t, func(string) Policy { return Policy{} })
	if !slices.Equal(got.Env, []string{"PATH=" + proc.DefaultPath}) || got.Files != 256 || got.Core != 0 {
		t.Errorf("environment %q, %d files, core %d", got.Env, got.Files, got.Core)
	}
	for _, line := range []string{"NoNewPrivs:\t1", "Seccomp:\t2", fmt.Sprintf("CapEff:\t%016x", 1<<unix.CAP_DAC_READ_SEARCH)} {
		if !strings.Contains(got.Status, line) {
			t.Errorf("no %q in\n%s", line, got.Status)
		}
	}
}

func TestTheCallerStaysFree(t *testing.T) {
	dir := t.TempDir()
	for range 10 {
		run(t, func(string) Policy { return Policy{} })
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err := errors.Join(err, unix.Close(fd), os.WriteFile(dir+"/file", nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if status, _ := os.ReadFile("/proc/self/status"); !strings.Contains(string(status), "NoNewPrivs:\t0") {
		t.Error("the main thread was confined")
	}
}

func TestAnUnlistedProgramIsRefused(t *testing.T) {
	if _, err := (Policy{Programs: []string{Self}}).Start(exec.Command("/bin/true")); err == nil {
		t.Error("it ran")
	}
}
