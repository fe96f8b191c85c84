package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Sibling finds another of sermo's programs: beside this one, or else on PATH.
func Sibling(name string) (string, error) {
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil {
			return path, nil
		}
	}
	return exec.LookPath(name)
}

// startDaemon starts a daemon on demand and connects to it, or to whichever
// other one wins the race to start.
func (c *Client) startDaemon(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		if err := c.spawn(); err != nil {
			return nil, err
		}
		if conn, err := c.dial(); err == nil {
			return conn, nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: a daemon holds %s, but does not answer", ErrNoDaemon, c.Site.Paths.State)
		}
	}
}

// spawn returns when the new daemon serves, or has found another in its place.
// Either way it closes its standard error, on which it explains any other end.
func (c *Client) spawn() error {
	program, err := Sibling("sermod")
	if err != nil {
		return fmt.Errorf("%w: none is running, and %w", ErrNoDaemon, err)
	}
	// It must not keep open what the caller's shell passed down, such as a flock.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	daemon := exec.Command(program, "--on-demand") //nolint:noctx // it outlives the caller
	if c.Site.Named {
		daemon.Args = append(daemon.Args, "--config", c.Site.File)
	}
	daemon.Dir, daemon.SysProcAttr, daemon.Env = "/", &syscall.SysProcAttr{Setsid: true}, []string{}
	for _, variable := range os.Environ() { // and none of the caller's secrets
		if name, _, _ := strings.Cut(variable, "="); name == "HOME" || name == "PATH" || strings.HasPrefix(name, "XDG_") {
			daemon.Env = append(daemon.Env, variable)
		}
	}
	stderr, err := daemon.StderrPipe()
	if err == nil {
		err = daemon.Start()
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoDaemon, err)
	}
	said, _ := io.ReadAll(stderr)
	if len(said) == 0 {
		go func() { _ = daemon.Wait() }()
		return nil
	}
	refusal := Misconfigured(said)
	switch exit, _ := errors.AsType[*exec.ExitError](daemon.Wait()); {
	case exit != nil && exit.ExitCode() == ExitBlocked:
		return nil
	case exit != nil && exit.ExitCode() == ExitConfig:
		return refusal
	}
	return fmt.Errorf("%w, and cannot start it: %s", ErrNoDaemon, refusal.Message)
}
