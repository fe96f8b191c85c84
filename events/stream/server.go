package stream

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sys/unix"

	"sermo/config/hostfile"
	"sermo/events"
	"sermo/events/stream/embedded"
)

// session is one life of the embedded server.
type session struct {
	*writer
	server *embedded.Server
	faults chan error

	// On a full disk the file store cannot write. The stream then lives in memory,
	// and holds only what the daemon has yet to consume.
	inMemory bool

	trimming sync.Mutex // guards first, and keeps what a scrub is reading
	first    uint64
	caughtUp atomic.Bool
}

// hasSpace reports whether a rebuilt stream would fit, with plenty left for the journal.
func hasSpace(dir string) bool {
	room := hostfile.RoomAt(filepath.Dir(dir))
	return room.Bytes > 16<<20 && room.Files > 64
}

func (s *Stream) start(inMemory bool) (_ *session, err error) {
	n := &session{faults: make(chan error, 1), inMemory: inMemory}
	dir := s.Dir
	if inMemory {
		if dir, err = embedded.Scratch(); err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
	}
	n.server, err = embedded.Start(&server.Options{
		ServerName: "sermod", DontListen: true, NoSystemAccount: true, MaxPayload: events.MaxLine,
		NoSublistCache: true, // with a subject for each service, keeping it costs more than it saves
		JetStream:      true, StoreDir: dir, JetStreamMaxStore: 1 << 60, JetStreamMaxMemory: 1 << 30,
	}, n.complain)
	if err != nil {
		return nil, err
	}
	if n.writer, err = newWriter(n.server); err == nil {
		n.slack = 4 << 20 // the daemon's consumer finds a gap anyway, so this only bounds the server's queue
		err = s.reconcile(n)
	}
	if err != nil {
		n.server.Close()
		return nil, err
	}
	return n, nil
}

// complain passes on the server's errors, and ends the session at those after
// which its store writes no more.
func (n *session) complain(text string) {
	slog.Warn("nats: " + text)
	said := func(sign string) bool { return strings.Contains(text, sign) }
	if slices.ContainsFunc([]string{unix.ENOSPC.Error(), "out of", "write error", "failed to store"}, said) {
		select {
		case n.faults <- errors.New(text):
		default:
		}
	}
}
