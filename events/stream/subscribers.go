package stream

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"reflect"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"sermo/config"
	"sermo/events"
	"sermo/events/stream/embedded"
)

// Subscribers serves the log to NATS clients, from a server of its own, so that
// nothing that they do reaches the stream on which the daemon acts.
//
// Each user is alone in an account that holds no stream. It imports the live
// subjects, and the means to read that user's feed. Whatever reply subject a
// client gives, the reply stays in its account.
type Subscribers struct {
	Dir string // of the users' positions
	Log events.Log

	mu      sync.Mutex
	service *service // nil while none are configured
}

// settings are the configuration with its files read.
type settings struct {
	listen    string
	passwords map[string]string
	cert      *tls.Certificate
}

func load(c *config.Subscribers) (s settings, err error) {
	if c == nil {
		return s, nil
	}
	s.listen, s.passwords = string(c.Listen), map[string]string{}
	for name, user := range c.Users {
		if s.passwords[name], err = user.Password(); err != nil {
			return s, err
		}
	}
	if c.TLS != nil {
		cert, err := tls.LoadX509KeyPair(string(c.TLS.Cert), string(c.TLS.Key))
		if err != nil {
			return s, fmt.Errorf("cannot use subscribers.tls: %w", err)
		}
		s.cert = &cert
	}
	return s, nil
}

// CheckFiles finds the mistakes in the files that c names.
func CheckFiles(c *config.Subscribers) error {
	_, err := load(c)
	return err
}

// Check returns the error that Configure would, and changes nothing.
func (s *Subscribers) Check(c *config.Subscribers) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.check(c)
	return err
}

func (s *Subscribers) check(c *config.Subscribers) (settings, error) {
	next, err := load(c)
	if err != nil || c == nil {
		return next, err
	}
	host, port, _ := net.SplitHostPort(next.listen)
	if s.service != nil && strconv.Itoa(s.service.server.Addr().(*net.TCPAddr).Port) == port {
		port = "0" // it is ours
	}
	l, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return next, fmt.Errorf("cannot serve subscribers: %w\nfree the port, or change subscribers.listen", err)
	}
	return next, l.Close()
}

// Configure makes the server match c, and stops it for nil. If anything changed,
// a password or a certificate included, clients have to connect again.
func (s *Subscribers) Configure(c *config.Subscribers) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	next, err := s.check(c)
	if err != nil || s.service != nil && s.service.same(next) {
		return err
	}
	if s.service != nil {
		s.service.close()
		s.service = nil
	}
	if c == nil {
		return nil
	}
	v := &service{settings: next, logins: map[string]login{}, ready: make(chan struct{})}
	if err := v.start(s.Dir, s.Log); err != nil {
		return fmt.Errorf("cannot serve subscribers: %w", err)
	}
	s.service = v
	return nil
}

// Through returns the seq through which every user in c has acknowledged the log.
func (s *Subscribers) Through(c *config.Subscribers) uint64 {
	_, through := s.Log.Bounds()
	if c != nil {
		for name := range c.Users {
			through = min(through, positionIn(s.Dir, name, s.Log).load())
		}
	}
	return through
}

// service is one life of the subscribers' server.
type service struct {
	settings
	server *embedded.Server
	own    sync.Map         // the daemon's own logins: secret to account
	logins map[string]login // not to be read until ready is closed
	ready  chan struct{}
	stop   context.CancelFunc
	parts  sync.WaitGroup
}

type login struct {
	user *server.User
	feed *feed
}

func (v *service) same(next settings) bool {
	chain := func(s settings) [][]byte { return cmp.Or(s.cert, new(tls.Certificate)).Certificate }
	return v.listen == next.listen && reflect.DeepEqual(v.passwords, next.passwords) && reflect.DeepEqual(chain(v.settings), chain(next))
}

func (v *service) start(dir string, log events.Log) (err error) {
	scratch, err := embedded.Scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	host, port, _ := net.SplitHostPort(v.listen)
	o := &server.Options{
		ServerName: "sermod", Host: host, CustomClientAuthentication: v,
		MaxConn: 1024, MaxSubs: 1024, MaxPayload: events.MaxLine, MaxPending: 2 * events.MaxLine,
		JetStream: true, StoreDir: scratch, JetStreamMaxStore: 1 << 20, JetStreamMaxMemory: 1 << 40,
	}
	o.Port, _ = strconv.Atoi(port)
	if v.cert != nil {
		o.TLSConfig, o.TLSTimeout = &tls.Config{Certificates: []tls.Certificate{*v.cert}, MinVersion: tls.VersionTLS12}, patience.Seconds()
	}
	// Strangers can make it complain at will, so that does not go to the daemon's log.
	if v.server, err = embedded.Start(o, func(text string) { slog.Debug("nats: " + text) }); err != nil {
		return err
	}
	var ctx context.Context
	ctx, v.stop = context.WithCancel(context.Background())
	err = v.open(ctx, dir, log)
	close(v.ready)
	if err != nil {
		v.close()
	}
	return err
}

// open sets up the accounts, and starts to fill them.
func (v *service) open(ctx context.Context, dir string, log events.Log) error {
	live, err := v.server.RegisterAccount("live")
	if err != nil {
		return err
	}
	conn, err := v.server.Connect(v.as(live))
	if err = errors.Join(err, live.AddStreamExport(Subjects, nil)); err != nil {
		return err
	}
	_, last := log.Bounds()
	v.keep(ctx, "the live subjects", func() error {
		var h events.Head
		return follow(ctx, log, last, func(block []byte) error {
			for line := range events.Lines(block) {
				if err := events.Peek(line, &h); err != nil {
					return err
				}
				if err := conn.Publish(Subject(&h), line); err != nil {
					return err
				}
				last = h.Seq
			}
			return nil
		})
	})
	for name := range v.passwords {
		f := &feed{name: name, log: log, position: positionIn(dir, name, log)}
		if err := v.admit(ctx, f, live); err != nil {
			return err
		}
		v.keep(ctx, "subscriber "+name, func() error { return f.run(ctx) })
	}
	return nil
}

// admit gives a user its account, and its feed another.
func (v *service) admit(ctx context.Context, f *feed, live *server.Account) error {
	home, err := v.server.RegisterAccount("user-" + f.name)
	if err != nil {
		return err
	}
	source, err := v.server.RegisterAccount("feed-" + f.name)
	if err != nil {
		return err
	}
	err = errors.Join(source.EnableJetStream(nil, nil), home.AddStreamImport(live, Subjects, ""))
	for _, subject := range f.api() {
		err = errors.Join(err,
			source.AddServiceExportWithResponse(subject, server.Streamed, []*server.Account{home}),
			source.SetServiceExportResponseThreshold(subject, time.Hour), // how long a pull may wait
			home.AddServiceImport(source, subject, subject))
	}
	if err != nil {
		return err
	}
	v.logins[f.name] = login{feed: f, user: &server.User{
		Username: f.name, Account: home,
		Permissions: &server.Permissions{Publish: &server.SubjectPermission{Allow: f.api()}},
	}}
	if f.writer, err = newWriter(v.server, v.as(source)); err != nil {
		return err
	}
	return f.open(ctx)
}

// as returns the credentials with which the daemon itself enters an account.
func (v *service) as(account *server.Account) nats.Option {
	secret := rand.Text()
	v.own.Store(secret, account)
	return nats.Token(secret)
}

// Check implements server.Authentication.
func (v *service) Check(c server.ClientAuthentication) bool {
	given := c.GetOpts()
	if account, ok := v.own.LoadAndDelete(given.Token); ok {
		c.RegisterUser(&server.User{Account: account.(*server.Account)})
		return true
	}
	<-v.ready
	l, known := v.logins[given.Username]
	got, want := sha256.Sum256([]byte(given.Password)), sha256.Sum256([]byte(v.passwords[given.Username]))
	if subtle.ConstantTimeCompare(got[:], want[:]) == 0 || !known {
		return false
	}
	if l.user.Account.NumLocalConnections() == 0 {
		l.feed.rewind()
	}
	c.RegisterUser(l.user)
	return true
}

// keep runs a part again whenever it fails.
func (v *service) keep(ctx context.Context, what string, run func() error) {
	v.parts.Go(func() {
		for err := run(); ctx.Err() == nil; err = run() {
			slog.Warn("cannot feed "+what+"; trying again", "cause", err)
			select {
			case <-ctx.Done():
				return
			case <-time.After(patience):
			}
		}
	})
}

func (v *service) close() {
	v.stop()
	v.parts.Wait()
	v.server.Close()
}
