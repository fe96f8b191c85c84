package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sermo/cmd/internal/api"
	"sermo/config"
	"sermo/executor"
	"sermo/signer/journal"
)

// Limits on callers. Operators have no limit on connections, and nobody else can
// use up what they need.
const (
	maxBody           = 4 << 20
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

// call is one call of the API.
type call struct {
	*http.Request
	caller
	w       http.ResponseWriter
	started bool // some of the answer has been sent
}

// handle serves one endpoint to callers who have at least the needed role.
func (d *daemon) handle(mux *http.ServeMux, pattern string, needed role, serve func(*call) error) {
	mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		c := &call{Request: r, w: w, caller: identify(r.Context().Value(peerKey{}).(*unix.Ucred), d.executor.Config().Access)}
		if r.Header.Get(api.RoleHeader) != "" {
			c.role = min(c.role, agent)
		}
		w.Header().Set("Content-Type", "application/json")
		err := error(&api.Error{Status: http.StatusForbidden, Message: c.refusal(needed)})
		if c.role >= needed {
			err = serve(c)
		}
		if err == nil {
			return
		}
		if c.started {
			panic(http.ErrAbortHandler) // so that the caller cannot take a part for the whole
		}
		refusal := explain(err)
		w.WriteHeader(refusal.Status)
		_ = c.reply(refusal)
	})
}

// explain gives an error its HTTP status.
func explain(err error) *api.Error {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal
	}
	status := http.StatusInternalServerError
	switch _, misconfigured := errors.AsType[*config.Error](err); {
	case misconfigured:
		status = http.StatusUnprocessableEntity
	case errors.Is(err, config.ErrNoService):
		status = http.StatusNotFound
	case errors.Is(err, executor.ErrIDInUse):
		status = http.StatusBadRequest
	case errors.Is(err, executor.ErrLocked):
		status = http.StatusConflict
	case errors.Is(err, executor.ErrNotLocked):
		status = http.StatusGone
	case errors.Is(err, executor.ErrBacklog):
		status = http.StatusTooManyRequests
	case errors.Is(err, journal.ErrFull):
		status = http.StatusInsufficientStorage
	case errors.Is(err, executor.ErrClosing):
		status = http.StatusServiceUnavailable
	}
	return &api.Error{Status: status, Message: err.Error()}
}

func badRequest(err error) error {
	if err == nil {
		return nil
	}
	return &api.Error{Status: http.StatusBadRequest, Message: err.Error()}
}

// decode reads the call's body, strictly. An empty one changes nothing.
func (c *call) decode(into any) error {
	_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(10 * time.Second))
	defer func() { _ = http.NewResponseController(c.w).SetReadDeadline(time.Time{}) }()
	decoder := json.NewDecoder(http.MaxBytesReader(c.w, c.Body, maxBody))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil && !errors.Is(err, io.EOF) {
		return badRequest(fmt.Errorf("cannot read the call: %w", err))
	}
	return nil
}

// Write sends part of the answer.
func (c *call) Write(p []byte) (int, error) {
	c.started = true
	return c.w.Write(p)
}

func (c *call) reply(v any) error { return json.NewEncoder(c).Encode(v) }

func (c *call) flush() error { return http.NewResponseController(c.w).Flush() }

// following returns a context that ends when the caller leaves or the daemon does.
func (d *daemon) following(c *call) (context.Context, func()) {
	ctx, cancel := context.WithCancel(c.Context())
	stop := context.AfterFunc(d.serving, cancel)
	return ctx, func() { stop(); cancel() }
}
