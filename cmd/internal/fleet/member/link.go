// Package member is a host's side of a fleet: its leaf node, the copying of its
// log to the hub, and its answers to what comes from there.
//
// The leaf is a server of its own that holds no stream, so nothing at the hub has
// a way to the host's.
package member

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"sermo/cmd/internal/fleet/hub"
	"sermo/events/stream/embedded"
	"sermo/signer/journal"
)

// Link is a host's connection to its hub.
type Link struct {
	identity *hub.Identity
	journal  *journal.Journal
	leaf     *embedded.Server
	conn     *nats.Conn
	alert    func(problem error)
	refused  atomic.Bool   // by the hub, since it last answered
	copied   atomic.Uint64 // as the hub last said,
	copiedOn atomic.Uint64 // on this connection
	began    bool          // the hub has had some of this log
	size     uint64        // of the host's messages at the hub, in bytes
	share    atomic.Uint32 // how many MiB of them there may be; 0 until it is told
	stop     context.CancelFunc
	copying  sync.WaitGroup
}

// ReadIdentity reads the file that enrolment made for a host.
func ReadIdentity(file string) (*hub.Identity, error) {
	id, err := hub.ReadIdentity(file)
	if err == nil && len(id.Cert.Leaf.URIs) == 0 {
		return nil, fmt.Errorf("cannot join a fleet with %s, which is not a host's; sermo fleet enrol makes one", file)
	}
	return id, err
}

// Join dials the hub in the background, for as long as it takes. It passes each
// question to answer, and sends nothing if that returns nil. It tells alert of a
// problem that waiting will not mend, and gives it nil when there is none.
func Join(id *hub.Identity, j *journal.Journal, answer func(l *Link, q hub.Question) *hub.Answer, alert func(error)) (_ *Link, err error) {
	l := &Link{identity: id, journal: j, alert: alert}
	remote := &server.RemoteLeafOpts{URLs: id.Cert.Leaf.URIs, TLS: true, TLSConfig: id.TLS(), TLSTimeout: 10, FirstInfoTimeout: 5 * time.Second}
	remote.Compression.Mode = server.CompressionOff
	var complained atomic.Int64
	l.leaf, err = embedded.Start(&server.Options{
		ServerName: l.Name(), DontListen: true, NoSystemAccount: true, MaxPayload: hub.MaxPayload, MaxPending: 2 * hub.MaxPayload,
		// TCP alone would back off for about as long again as a partition had lasted.
		PingInterval: 2 * time.Second, MaxPingsOut: 2,
		LeafNode: server.LeafNodeOpts{Remotes: []*server.RemoteLeafOpts{remote}, ReconnectInterval: 500 * time.Millisecond},
	}, func(text string) {
		if strings.Contains(text, "Authorization Violation") {
			l.refused.Store(true)
		}
		if now := time.Now().Unix(); now-complained.Load() > 600 {
			complained.Store(now)
			slog.Warn("fleet: " + text)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("cannot join the fleet: %w", err)
	}
	if l.conn, err = l.leaf.Connect(nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})); err == nil {
		err = l.serve(answer)
	}
	if err != nil {
		l.leaf.Close()
		return nil, fmt.Errorf("cannot join the fleet: %w", err)
	}
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	l.copying.Go(func() { l.keepCopying(ctx) })
	return l, nil
}

// Limits on what the hub can make a host do. Past them it has to ask again.
const (
	maxQuestions = 16
	maxQuestion  = 1 << 20
)

func (l *Link) serve(answer func(*Link, hub.Question) *hub.Answer) error {
	slots := make(chan struct{}, maxQuestions)
	sub, err := l.conn.Subscribe(hub.AskSubject, func(m *nats.Msg) {
		slots <- struct{}{}
		go func() {
			defer func() { <-slots }()
			var q hub.Question
			if len(m.Data) > maxQuestion || json.Unmarshal(m.Data, &q) != nil {
				return
			}
			if q.Share > 0 {
				l.share.Store(q.Share)
			}
			if a := answer(l, q); a != nil {
				_ = m.Respond(a.Seal(l.identity.Key(), m.Data)) // it will be asked again
			}
		}()
	})
	if err != nil {
		return err
	}
	return sub.SetPendingLimits(4*maxQuestions, 4*maxQuestion)
}

// Name returns the name that the host is enrolled under.
func (l *Link) Name() string { return l.identity.Cert.Leaf.Subject.CommonName }

// Uses reports whether the link was made with these credentials.
func (l *Link) Uses(id *hub.Identity) bool { return l.identity.Cert.Leaf.Equal(id.Cert.Leaf) }

// Copied returns the seq through which the hub is known to have the log. Nothing
// is known once the connection has broken, for the hub may have lost its data.
func (l *Link) Copied() uint64 {
	if l.connection() != l.copiedOn.Load() {
		return 0
	}
	return l.copied.Load()
}

// connection returns a number that is new each time the hub is reached, or 0.
func (l *Link) connection() uint64 {
	if z, err := l.leaf.Leafz(nil); err == nil && len(z.Leafs) > 0 {
		return z.Leafs[0].ID
	}
	return 0
}

// Close leaves the hub. Orders that are under way carry on.
func (l *Link) Close() {
	l.stop()
	l.copying.Wait()
	l.leaf.Close()
}
