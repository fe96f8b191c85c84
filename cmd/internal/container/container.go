// Package container gives tests and benchmarks a throw-away Debian host with a
// real init system, booted by testdata/container.sh.
package container

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sermo/cmd/internal/hosttest"
	"sermo/executor/proc"
)

// Container is a booted host, with the built programs in /usr/local/bin.
type Container struct {
	t    testing.TB
	init string // pid
}

// Boot starts a container under "systemd" or "openrc", which ends with the test.
func Boot(t testing.TB, system string) *Container {
	t.Helper()
	script := hosttest.Root + "/testdata/container.sh"
	if out, err := exec.Command(script, "build").CombinedOutput(); err != nil {
		t.Fatalf("cannot build the container's tree: %v\n%s", err, out)
	}
	cmd := exec.Command(script, system, hosttest.Bin)
	var said bytes.Buffer
	cmd.Stderr = &said
	lifeline, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	c := &Container{t: t}
	if _, err := fmt.Fscan(out, &c.init); err != nil {
		t.Fatalf("the container did not boot: %v\n%s", cmd.Wait(), &said)
	}
	t.Cleanup(func() {
		logged, _ := c.Try("cat /var/log/sermod.log /var/lib/sermo/sermod.log; journalctl -q -o cat -u sermod")
		if strings.Contains(logged, "DATA RACE") || strings.Contains(logged, "panic") {
			t.Error(logged)
		} else if t.Failed() {
			history, _ := c.Try("sermo events | grep -v '^ ' | tail -n 25")
			t.Log(logged, "\n", history)
		}
		_ = lifeline.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("the container did not end cleanly: %v\n%s", err, &said)
		}
	})
	return c
}

// Try runs a shell script as root, and returns its output and exit code.
func (c *Container) Try(script string) (out string, code int) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*hosttest.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "nsenter", "--all", "--target", c.init, "sh", "-c", script)
	cmd.Env, cmd.WaitDelay = []string{"PATH=" + proc.DefaultPath, "GORACE=atexit_sleep_ms=0"}, hosttest.Patience
	text, _ := cmd.CombinedOutput()
	return strings.TrimSpace(string(text)), cmd.ProcessState.ExitCode()
}

// Run is Try for a script of which every command has to succeed.
func (c *Container) Run(script string) string {
	c.t.Helper()
	return c.Want(0, "", "set -e; "+script)
}

// Want is Try for a script that has to give this exit code, and output that matches.
func (c *Container) Want(code int, pattern, script string) string {
	c.t.Helper()
	out, got := c.Try(script)
	if got != code || !regexp.MustCompile("(?ms)"+pattern).MatchString(out) {
		c.t.Fatalf("%s\nwant exit code %d and %q, got %d and:\n%s", script, code, pattern, got, out)
	}
	return out
}

// Await runs a script until its output matches.
func (c *Container) Await(pattern, script string) {
	c.t.Helper()
	if err := hosttest.Eventually(func() error {
		if out, _ := c.Try(script); !regexp.MustCompile("(?ms)" + pattern).MatchString(out) {
			return fmt.Errorf("%s\nnever gave %q, but:\n%s", script, pattern, out)
		}
		return nil
	}); err != nil {
		c.t.Fatal(err)
	}
}

// Write makes a file, which is executable if it starts with "#!".
func (c *Container) Write(file, text string) {
	c.t.Helper()
	script := fmt.Sprintf("mkdir -p $(dirname %s); cat >%[1]s <<'END'\n%s\nEND\n", file, text)
	if strings.HasPrefix(text, "#!") {
		script += "chmod +x " + file
	}
	c.Run(script)
}

// Hang makes each open of a file wait, as on a dead mount, until the function that
// it returns is called. The kernel ends such a lease by itself after 45 seconds.
func (c *Container) Hang(file string) (release func()) {
	c.t.Helper()
	f, err := os.Open("/proc/" + c.init + "/root" + file)
	if err == nil {
		_, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	}
	if err != nil {
		c.t.Fatal(err)
	}
	release = func() { _ = f.Close() }
	c.t.Cleanup(release)
	return release
}

// Copy puts a file of this machine into the container.
func (c *Container) Copy(from, to string) {
	c.t.Helper()
	data, err := os.ReadFile(from)
	if err == nil {
		err = os.WriteFile("/proc/"+c.init+"/root"+to, data, 0o644)
	}
	if err != nil {
		c.t.Fatal(err)
	}
}

// PID returns the main process of a running service, as sermo has it.
func (c *Container) PID(service string) string {
	c.t.Helper()
	const pid = `"pid":(\d+)`
	return regexp.MustCompile(pid).FindStringSubmatch(c.Want(0, pid, "sermo status --json "+service))[1]
}
