// Package embedded runs a NATS server inside this process.
package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Patience is how long a server may take over anything before it counts as stuck.
const Patience = 5 * time.Second

// Server is a running server.
type Server struct {
	*server.Server
	conns []*nats.Conn
	clock clock
}

// Start starts a server, which passes the text of each error to complain.
func Start(o *server.Options, complain func(string)) (*Server, error) {
	o.NoSigs = true // any other option that its file lacks would keep a hub from reloading
	inner, err := server.NewServer(o)
	if err != nil {
		return nil, err
	}
	s := &Server{Server: inner}
	log := &logger{complain: complain, notice: s.clock.stopResting}
	s.SetLogger(log, false, false)
	s.Start()
	for range 100 { // in steps, so that a fatal error need not wait out the whole
		if log.fatal.Load() == nil && s.ReadyForConnections(Patience/100) && s.JetStreamEnabled() == o.JetStream {
			return s, nil
		}
	}
	s.Close()
	return nil, errors.New(*cmp.Or(log.fatal.Load(), new("the embedded server did not start")))
}

// Connect returns a connection that uses no socket and ends with the server. It
// is for setting up, and not for concurrent use.
func (s *Server) Connect(options ...nats.Option) (*nats.Conn, error) {
	conn, err := nats.Connect("", append(options, nats.InProcessServer(s), nats.NoReconnect())...)
	if err == nil {
		s.conns = append(s.conns, conn)
	}
	return conn, err
}

// Close stops the server and waits for it.
func (s *Server) Close() {
	s.clock.stopResting()
	for _, conn := range s.conns {
		conn.Close()
	}
	s.Shutdown()
	s.WaitForShutdown()
}

// Scratch makes the folder that JetStream wants even for streams in memory, away
// from disks that may be full. It can be removed once the streams exist.
func Scratch() (string, error) {
	dir, err := os.MkdirTemp("/dev/shm", "sermo-stream-")
	if err != nil {
		return os.MkdirTemp("", "sermo-stream-")
	}
	return dir, nil
}

type logger struct {
	complain func(string)
	notice   func()
	fatal    atomic.Pointer[string]
}

// A server gives notice before it stops its streams, of its own accord too.
func (l *logger) Noticef(format string, _ ...any) {
	if strings.Contains(format, "Shutdown") {
		l.notice()
	}
}

func (*logger) Debugf(string, ...any) {}
func (*logger) Tracef(string, ...any) {}

func (*logger) Warnf(format string, args ...any) { slog.Debug("nats: " + fmt.Sprintf(format, args...)) }

func (l *logger) Errorf(format string, args ...any) { l.complain(fmt.Sprintf(format, args...)) }

func (l *logger) Fatalf(format string, args ...any) {
	l.fatal.Store(new(fmt.Sprintf(format, args...)))
	l.Errorf(format, args...)
}
