package backend

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"

	"sermo/config"
)

const (
	systemdName      = "org.freedesktop.systemd1"
	systemdPath      = "/org/freedesktop/systemd1"
	managerInterface = systemdName + ".Manager"
	unitInterface    = systemdName + ".Unit"
	serviceInterface = systemdName + ".Service"
)

// bus is the one connection to systemd, made when a unit is first looked at, and
// what its signals have told of the units since.
type bus struct {
	life context.Context // ends with the Host

	dialing chan struct{} // held while conn is read or made
	conn    *dbus.Conn

	mu    sync.Mutex
	units map[dbus.ObjectPath]*news
}

// news is what signals have said of one unit. The bus's mu guards it.
type news struct {
	changed func()
	next    chan struct{} // closed at the next change
	last    [5]string     // the properties in watched
	state   unitState     // as it was last read

	seenUp  bool              // on this connection, so that no signal about its end was missed
	asked   bool              // a job brought it down
	killed  bool              // systemd has sent SIGKILL
	deaf    bool              // signals may have been missed
	results map[uint32]string // of jobs, while sermo waits for one
}

var watched = [...]string{"ActiveState", "SubState", "Job", "FreezerState", "MainPID"}

func (n *news) announce() {
	close(n.next)
	n.next = make(chan struct{})
}

// unitPath escapes a unit's name as systemd does.
func unitPath(unit string) dbus.ObjectPath {
	var b strings.Builder
	for i, c := range []byte(unit) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' && i > 0 {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "_%02x", c)
		}
	}
	return dbus.ObjectPath(systemdPath + "/unit/" + b.String())
}

// follow has changed called whenever the unit changes.
func (b *bus) follow(unit string, changed func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	path := unitPath(unit)
	if b.units[path] == nil {
		b.units[path] = &news{next: make(chan struct{})}
	}
	b.units[path].changed = changed
}

// with calls f with the news of a unit that is followed.
func (b *bus) with(unit string, f func(*news)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f(b.units[unitPath(unit)])
}

// DeliverSignal runs on the connection's reader, so it has seen every signal that
// was sent before a reply by the time that reply is returned.
func (b *bus) DeliverSignal(_, member string, signal *dbus.Signal) {
	var changed func()
	b.mu.Lock()
	switch member {
	case "PropertiesChanged":
		if n := b.units[signal.Path]; n != nil && n.update(signal.Body) {
			changed = n.changed
		}
	case "JobRemoved":
		var id uint32
		var path dbus.ObjectPath
		var unit, result string
		_ = dbus.Store(signal.Body, &id, &path, &unit, &result)
		if n := b.units[unitPath(unit)]; n != nil {
			n.endJob(id, result)
			changed = n.changed
		}
	}
	b.mu.Unlock()
	if changed != nil {
		changed()
	}
}

// update reports whether the signal says anything new. Merely asking about an
// idle unit makes systemd load it and signal, which must not lead to asking again.
func (n *news) update(body []any) bool {
	if len(body) < 2 {
		return false
	}
	properties, _ := body[1].(map[string]dbus.Variant)
	now := n.last
	for i, name := range watched {
		if value, ok := properties[name]; ok {
			now[i] = fmt.Sprint(value.Value())
		}
	}
	if now == n.last {
		return false
	}
	n.last, n.asked, n.killed = now, n.asked && isDown(now[0]), n.killed || strings.HasSuffix(now[1], "-sigkill")
	n.announce()
	return true
}

// endJob knows a stop job by its having succeeded with the unit down.
func (n *news) endJob(id uint32, result string) {
	if n.asked = n.asked || result == "done" && isDown(n.last[0]); n.results != nil {
		n.results[id] = result
	}
	n.announce()
}

func isDown(activeState string) bool { return activeState == "inactive" || activeState == "failed" }

// connect returns the connection, waiting for a systemd that is re-executing.
func (b *bus) connect(ctx context.Context) (*dbus.Conn, error) {
	select {
	case b.dialing <- struct{}{}:
		defer func() { <-b.dialing }()
	case <-ctx.Done():
		return nil, errors.New("cannot reach systemd: timed out")
	}
	if b.conn != nil && b.conn.Connected() {
		return b.conn, nil
	}
	if !config.SystemdRuns() {
		return nil, errors.New("systemd does not run this host; give the service a command or a script")
	}
	var conn *dbus.Conn
	var err error
	_ = until(ctx, func() bool {
		conn, err = b.dial(ctx)
		return err == nil || os.Geteuid() != 0
	})
	if err != nil {
		return nil, fmt.Errorf("cannot reach systemd: %w", err)
	}
	if b.conn != nil {
		b.resume()
	}
	b.conn = conn
	context.AfterFunc(conn.Context(), func() { _, _ = b.connect(b.life) })
	return conn, nil
}

// resume makes up for the signals that were missed without a connection.
func (b *bus) resume() {
	var all []func()
	b.mu.Lock()
	for _, n := range b.units {
		n.seenUp, n.deaf, all = false, true, append(all, n.changed)
		n.announce()
	}
	b.mu.Unlock()
	for _, changed := range all {
		changed()
	}
}

// dial goes straight to systemd if it may, which works without a bus daemon and
// while that restarts. Such a connection gets all signals unasked.
func (b *bus) dial(ctx context.Context) (conn *dbus.Conn, err error) {
	options := []dbus.ConnOption{dbus.WithContext(b.life), dbus.WithSignalHandler(b)}
	direct := os.Geteuid() == 0
	if err = b.life.Err(); err != nil {
		return nil, err
	} else if direct {
		conn, err = dbus.Dial("unix:path=/run/systemd/private", options...)
	} else {
		conn, err = dbus.SystemBusPrivate(options...)
	}
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err = conn.Auth([]dbus.Auth{dbus.AuthExternal(fmt.Sprint(os.Geteuid()))}); err == nil && direct {
		err = greet(conn)
	} else if err == nil {
		err = errors.Join(conn.Hello(), conn.AddMatchSignal(dbus.WithMatchSender(systemdName)),
			conn.Object(systemdName, systemdPath).Call(managerInterface+".Subscribe", 0).Err)
	}
	if err != nil {
		_ = conn.Close()
	}
	return conn, err
}

// greet pings until systemd answers. A first message that it reads together with
// the end of the handshake can lie in its buffer until another one comes.
func greet(conn *dbus.Conn) (err error) {
	for patience := 2 * time.Millisecond; ; patience *= 2 {
		ctx, cancel := context.WithTimeout(conn.Context(), patience)
		err = conn.Object(systemdName, systemdPath).CallWithContext(ctx, "org.freedesktop.DBus.Peer.Ping", 0).Err
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

// call calls a method of systemd's manager, once.
func (b *bus) call(ctx context.Context, method string, args ...any) *dbus.Call {
	conn, err := b.connect(ctx)
	if err != nil {
		return &dbus.Call{Err: err}
	}
	return conn.Object(systemdName, systemdPath).CallWithContext(ctx, managerInterface+"."+method, 0, args...)
}

// A property is one to be read, and where to store it.
type property struct {
	of, name string
	into     any
}

// itself stands for systemd in the place of a unit, whose names all have a suffix.
const itself = "itself"

// read asks for the properties all at once. That is many times cheaper than
// GetAll, which returns hundreds.
func (b *bus) read(ctx context.Context, unit string, properties ...property) error {
	path := dbus.ObjectPath(systemdPath)
	if unit != itself {
		path = unitPath(unit)
	}
	for {
		conn, err := b.connect(ctx)
		if err != nil {
			return err
		}
		object, calls := conn.Object(systemdName, path), make([]*dbus.Call, len(properties))
		for i, p := range properties {
			calls[i] = object.GoWithContext(ctx, "org.freedesktop.DBus.Properties.Get", 0, make(chan *dbus.Call, 1), p.of, p.name)
		}
		for i, call := range calls {
			failed := (<-call.Done).Store(properties[i].into)
			if err == nil && failed != nil && !isBusError(failed, "org.freedesktop.DBus.Error.UnknownProperty") { // as in an older systemd
				err = fmt.Errorf("cannot ask systemd about %s: %w", unit, failed)
			}
		}
		if _, refused := errors.AsType[dbus.Error](err); err == nil || refused || ctx.Err() != nil {
			return err
		}
		_ = conn.Close() // it broke, so ask again on a new one
	}
}

func isBusError(err error, name string) bool {
	refusal, ok := errors.AsType[dbus.Error](err)
	return ok && refusal.Name == name
}
