package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sermo/config"
)

// Limits on callers. Operators have no limit on connections, and nobody else can
// use up what they need.
const (
	maxBody           = 16 << 20
	maxConnsPerCaller = 64
	idleExit          = 30 * time.Second // of a daemon started on demand
)

// server serves the API on the daemon's socket.
type server struct {
	*net.UnixListener
	daemon *daemon
	http   http.Server
	served chan struct{}

	mu       sync.Mutex
	conns    map[uint32]int // by uid
	lastBusy time.Time
}

func (d *daemon) listen(cfg *config.Config) (*server, error) {
	path := cfg.Paths.Socket()
	_ = os.Remove(path) // left by a daemon that was killed
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err == nil {
		err = os.Chmod(path, 0o666) // each call is checked against the caller's role
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen: %w", err)
	}
	s := &server{UnixListener: listener, daemon: d, served: make(chan struct{}), conns: map[uint32]int{}, lastBusy: time.Now()}
	s.http = http.Server{
		Handler: d.routes(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 10 * time.Second, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, peerKey{}, c.(*conn).cred)
		},
	}
	go func() {
		defer close(s.served)
		_ = s.http.Serve(s)
	}()
	if d.OnDemand {
		go s.exitWhenIdle()
	}
	return s, nil
}

type peerKey struct{}

type conn struct {
	*net.UnixConn
	cred   *unix.Ucred
	closed func()
}

func (c *conn) Close() error {
	c.closed()
	return c.UnixConn.Close()
}

// Accept implements net.Listener.
func (s *server) Accept() (net.Conn, error) {
	for {
		c, err := s.AcceptUnix()
		if err != nil {
			return nil, err
		}
		cred, err := peer(c)
		if err == nil {
			if s.count(cred.Uid, 1) <= maxConnsPerCaller || identify(cred, s.daemon.executor.Config().Access).role == operator {
				return &conn{c, cred, sync.OnceFunc(func() { s.count(cred.Uid, -1) })}, nil
			}
			s.count(cred.Uid, -1)
		}
		_ = c.Close()
	}
}

func (s *server) count(uid uint32, change int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.conns[uid] + change
	if s.conns[uid], s.lastBusy = n, time.Now(); n == 0 {
		delete(s.conns, uid)
	}
	return n
}

func (s *server) exitWhenIdle() {
	for range time.Tick(time.Second) {
		idle := s.daemon.executor.Idle()
		s.mu.Lock()
		if !idle || len(s.conns) > 0 {
			s.lastBusy = time.Now()
		}
		_, err := os.Stat(s.Addr().String()) // nobody can call on a socket that was removed
		leave := time.Since(s.lastBusy) > idleExit || err != nil && idle
		s.mu.Unlock()
		if leave {
			s.daemon.quit()
			return
		}
	}
}

// stop takes the socket away, and then serves those who had already connected.
func (s *server) stop() {
	s.SetUnlinkOnClose(false)
	_ = os.Remove(s.Addr().String())
	s.http.SetKeepAlivesEnabled(false)
	if s.daemon.OnDemand { // a caller who raced its idle exit must not be turned away
		<-time.After(20 * time.Millisecond)
	}
	_ = s.Close()
	<-s.served
}

// wait gives callers a moment to take their answers.
func (s *server) wait() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.http.Shutdown(ctx)
}
