package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sermo/cmd/internal/api"
	"sermo/config"
	"sermo/events"
)

// ErrRunning means that another daemon has the folders.
var ErrRunning = errors.New("another sermod is already running")

// claim makes the daemon's folders and becomes their only user. A full daemon
// asks one that was started on demand to hand them over.
func (d *daemon) claim(cfg *config.Config) (release func(), err error) {
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) // what it inherited is not for services
	if err := errors.Join(ownFolder(cfg.Paths.State, 0o700), ownFolder(cfg.Paths.Runtime, 0o755)); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(cfg.Paths.Runtime.Join("sermod.pid"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	client := &api.Client{Site: config.Site{Paths: cfg.Paths}}
	for start := time.Now(); unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil; <-time.After(10 * time.Millisecond) {
		running := fmt.Errorf("%w on %s", ErrRunning, cfg.Paths.Runtime)
		if d.OnDemand || time.Since(start) > 10*time.Minute {
			return nil, running
		}
		// One that does not answer is starting, or finishing its requests.
		if refusal, ok := errors.AsType[*api.Error](client.Post(context.Background(), "/v1/handover", nil, new(struct{}))); ok && refusal.Status == http.StatusConflict {
			return nil, running
		}
	}
	_, _ = fmt.Fprintf(lock, "%-10d\n", os.Getpid())
	if d.OnDemand {
		d.logToFile(cfg)
	}
	return func() { _ = lock.Close() }, nil
}

// ownFolder refuses a folder in which another user could plant a lock or a key.
func ownFolder(dir config.Path, mode fs.FileMode) error {
	if err := os.MkdirAll(dir.Join(".."), 0o755); err != nil {
		return fmt.Errorf("cannot make the daemon's folder: %w", err)
	}
	if err := os.Mkdir(string(dir), mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("cannot make the daemon's folder: %w", err)
	}
	info, err := os.Stat(string(dir))
	if err != nil {
		return err
	}
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
		return fmt.Errorf("cannot use %s: it belongs to uid %d, so only that user can run its daemon", dir, owner)
	}
	if info.Mode()&0o002 != 0 {
		return fmt.Errorf("cannot use %s: any user can write to it; run chmod o-w on it", dir)
	}
	return nil
}

// logToFile keeps standard error free for the one message that the client who
// started this daemon is waiting for: why it could not start.
func (d *daemon) logToFile(cfg *config.Config) {
	path := cfg.Paths.State.Join("sermod.log")
	if info, err := os.Stat(path); err == nil && info.Size() > 1<<20 {
		_ = os.Rename(path, path+".1")
	}
	var err error
	if d.logFile, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		d.logFile, _ = os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(d.logFile, nil)))
}

// announce tells whoever started the daemon that it serves.
func (d *daemon) announce(cfg *config.Config) {
	if d.OnDemand {
		_ = unix.Dup3(int(d.logFile.Fd()), unix.Stderr, 0)
		return
	}
	for name, cause := range cfg.Broken {
		slog.Error("a service is blocked until its configuration is mended", "service", name, "cause", cause)
	}
	slog.Info("sermod is ready", "version", events.Version(), "socket", cfg.Paths.Socket(), "services", len(cfg.Services))
	if socket := os.Getenv("NOTIFY_SOCKET"); socket != "" { // systemd's Type=notify
		if conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: socket}); err == nil {
			_, _ = conn.Write([]byte("READY=1"))
			_ = conn.Close()
		}
	}
}
