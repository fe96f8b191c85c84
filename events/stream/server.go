package stream

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sys/unix"

	"sermo/events"
)

// session is one life of the embedded server.
type session struct {
	server *server.Server
	conn   *nats.Conn
	js     jetstream.JetStream
	stream jetstream.Stream
	faults chan error

	// On a full disk the file store cannot write. The stream then lives in memory,
	// and holds only what the daemon has yet to consume.
	inMemory bool
	scratch  string

	first, last uint64 // of what is published
	caughtUp    atomic.Bool
}

func hasSpace(dir string) bool {
	var st unix.Statfs_t
	return unix.Statfs(filepath.Dir(dir), &st) != nil || st.Bavail*uint64(st.Bsize) > 1<<20 && (st.Files == 0 || st.Ffree > 64)
}

func (s *Stream) start() (_ *session, err error) {
	n := &session{faults: make(chan error, 1), inMemory: !hasSpace(s.Dir)}
	defer func() {
		if err != nil {
			n.close()
		}
	}()
	dir := s.Dir
	if n.inMemory { // the server wants a folder even so
		if n.scratch, err = os.MkdirTemp("/dev/shm", "sermo-stream-"); err != nil {
			return nil, err
		}
		dir = n.scratch
	}
	n.server, err = server.NewServer(&server.Options{
		ServerName: "sermod", DontListen: true, NoSigs: true, NoSystemAccount: true,
		JetStream: true, StoreDir: dir, DisableJetStreamBanner: true,
		JetStreamMaxStore: 1 << 60, JetStreamMaxMemory: 1 << 30,
		MaxPayload: events.MaxLine,
	})
	if err != nil {
		return nil, err
	}
	n.server.SetLogger(serverLog{n.faults}, false, false)
	n.server.Start()
	if !n.server.JetStreamEnabled() || !n.server.ReadyForConnections(patience) {
		return nil, errors.New("the embedded server did not start")
	}
	if n.conn, err = nats.Connect("", nats.InProcessServer(n.server), nats.NoReconnect()); err != nil {
		return nil, err
	}
	if n.js, err = jetstream.New(n.conn); err != nil {
		return nil, err
	}
	return n, s.reconcile(n)
}

func (n *session) close() {
	if n.conn != nil {
		n.conn.Close()
	}
	if n.server != nil {
		n.server.Shutdown()
		n.server.WaitForShutdown()
	}
	if n.scratch != "" {
		_ = os.RemoveAll(n.scratch)
	}
}

// serverLog passes on the server's complaints, and ends the session at those
// after which its store writes no more.
type serverLog struct{ faults chan<- error }

func (serverLog) Noticef(string, ...any) {}
func (serverLog) Debugf(string, ...any)  {}
func (serverLog) Tracef(string, ...any)  {}

func (serverLog) Warnf(format string, args ...any) {
	slog.Debug("nats: " + fmt.Sprintf(format, args...))
}

func (l serverLog) Errorf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	slog.Warn("nats: " + text)
	if strings.Contains(text, unix.ENOSPC.Error()) || strings.Contains(text, "out of") {
		select {
		case l.faults <- errors.New(text):
		default:
		}
	}
}

func (l serverLog) Fatalf(format string, args ...any) { l.Errorf(format, args...) }
