package capability

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/events"
)

// TestMain moves the tests to a mount namespace of their own, in which they can
// put scratch folders where the host keeps its packages.
func TestMain(m *testing.M) {
	ChildMain()
	if os.Getenv("SERMO_TEST_NAMESPACE") != "" {
		m.Run()
		return
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "SERMO_TEST_NAMESPACE=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS} // Go also makes every mount private
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// again returns a command that runs this test in another process, with role set.
func again(t *testing.T, role string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "SERMO_TEST_ROLE="+role, "GORACE=atexit_sleep_ms=0")
	return cmd
}

func role() string { return os.Getenv("SERMO_TEST_ROLE") }

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	tick, limit := time.Tick(5*time.Millisecond), time.After(30*time.Second)
	for !holds() {
		select {
		case <-tick:
		case <-limit:
			t.Fatal("timed out waiting until", what)
		}
	}
}

func newHost(t testing.TB, services ...Service) Host {
	dir := t.TempDir()
	must(t, os.Mkdir(dir+"/state", 0o700), os.Mkdir(dir+"/run", 0o700))
	return Host{
		Paths:    config.Paths{State: config.Path(dir + "/state"), Runtime: config.Path(dir + "/run")},
		Config:   dir + "/conf/sermo.yml",
		Services: func() []Service { return services },
	}
}

// invocation is a call as the daemon would make it.
type invocation struct {
	*Capability
	t    testing.TB
	host Host
	args events.Args
}

func invoke(t testing.TB, host Host, name string, pairs ...string) invocation {
	t.Helper()
	c, err := Find(name)
	must(t, err)
	args := events.Args{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		args[name] = value
	}
	return invocation{c, t, host, args}
}

func (i invocation) try() (*Prepared, error) { return i.Prepare(i.t.Context(), i.host, i.args) }

func (i invocation) prepare() *Prepared {
	i.t.Helper()
	p, err := i.try()
	must(i.t, err)
	return p
}

func (i invocation) execute(p *Prepared) (Result, error) {
	return i.Run(i.t.Context(), i.host, i.args, p.Manifest)
}

// do prepares and runs the call, and decodes its output.
func (i invocation) do(output any) Result {
	i.t.Helper()
	result, err := i.execute(i.prepare())
	must(i.t, err, json.Unmarshal(result.Output, output))
	return result
}

func write(t testing.TB, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755))
}

var longAgo = time.Now().AddDate(0, 0, -40)

func writeOld(t testing.TB, path, text string) {
	t.Helper()
	write(t, path, text)
	must(t, os.Chtimes(path, longAgo, longAgo))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func bind(t *testing.T, from, at string) {
	t.Helper()
	must(t, os.MkdirAll(from, 0o755), os.MkdirAll(at, 0o755), unix.Mount(from, at, "", unix.MS_BIND, ""))
	t.Cleanup(func() { must(t, unix.Unmount(at, unix.MNT_DETACH)) })
}
