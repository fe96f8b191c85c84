package sink

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sermo/config"
)

func toSyslog(spec config.Sink, c credentials) route {
	o := &syslog{counted: spec.Framing == config.FramingOctets}
	o.network, o.address = spec.Syslog.Split()
	header, format := rfc5424, formatOf(spec)
	switch o.network {
	case "unix":
		header, format = localHeader, bareFormatOf(spec)
	case "tls":
		o.network, o.tls, o.counted = "tcp", c.tls, spec.Framing != config.FramingLines
		o.tls.ServerName, _, _ = net.SplitHostPort(o.address)
	}
	return route{
		output: o, maxBatch: math.MaxInt,
		maxSize: 8000, // rsyslog cuts at 8096, and may take the rest for another message
		encode:  func(b []byte, e *entry) ([]byte, error) { return format(header(b, e), e), nil },
	}
}

// priority is facility 13, log audit, with the event's severity.
func priority(e *entry) string { return [...]string{"<110>", "<108>", "<107>"}[e.severity] }

var sdValue = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `]`, `\]`)

func rfc5424(b []byte, e *entry) []byte {
	host := strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' {
			return '-'
		}
		return r
	}, cmp.Or(e.Host, "-"))
	b = append(append(b, priority(e)...), "1 "...)
	b = e.Time.Truncate(time.Microsecond).AppendFormat(b, time.RFC3339Nano)
	for _, part := range []string{
		" ", host, " sermo - ", string(e.Type), ` [sermo@32473 origin="`, sdValue.Replace(e.origin),
		`" seq="`, strconv.FormatUint(e.Seq, 10), `" version="`, sdValue.Replace(e.Version), `"] `,
	} {
		b = append(b, part...)
	}
	return b
}

// localHeader is the one that syslog(3) writes, as /dev/log expects.
func localHeader(b []byte, e *entry) []byte {
	return append(e.Time.Local().AppendFormat(append(b, priority(e)...), time.Stamp), " sermo: "...)
}

// syslog sends each round on a connection of its own. The protocol has no
// acknowledgement, but the way in which a connection ends is one: see settle.
type syslog struct {
	network, address string
	tls              *tls.Config
	counted          bool

	socket   socket
	conn     stream      // socket, or TLS over it
	mailbox  os.FileInfo // the receiver's socket, if it takes datagrams
	unsent   []byte
	unlisten func() bool
}

type stream interface {
	net.Conn
	CloseWrite() error
}

type socket interface {
	stream
	syscall.Conn
}

func (o *syslog) dial(ctx context.Context) error {
	dialer := net.Dialer{Timeout: patience}
	conn, err := dialer.DialContext(ctx, o.network, o.address)
	if errors.Is(err, syscall.EPROTOTYPE) {
		if o.mailbox, err = os.Stat(o.address); err == nil {
			conn, err = dialer.DialContext(ctx, "unixgram", o.address)
		}
	}
	if err != nil {
		return err
	}
	o.socket, o.conn = conn.(socket), conn.(socket)
	o.unlisten = context.AfterFunc(ctx, func() { _ = conn.Close() })
	if o.tls != nil {
		o.conn = tls.Client(conn, o.tls)
	}
	return nil
}

func (o *syslog) send(ctx context.Context, messages [][]byte) (err error) {
	if o.conn == nil {
		err = o.dial(ctx)
	}
	if err == nil {
		err = o.write(messages)
	}
	if err != nil {
		return fmt.Errorf("cannot send: %w", err)
	}
	return nil
}

func (o *syslog) write(messages [][]byte) (err error) {
	_ = o.conn.SetDeadline(time.Now().Add(patience))
	b := o.unsent[:0]
	for _, m := range messages {
		switch {
		case o.mailbox != nil:
			if _, err := o.conn.Write(m); err != nil {
				return err
			}
		case o.counted:
			b = append(append(strconv.AppendInt(b, int64(len(m)), 10), ' '), m...)
		default:
			b = append(append(b, m...), '\n')
		}
	}
	if o.unsent = b; len(b) > 0 {
		_, err = o.conn.Write(b)
	}
	return err
}

// settle makes sure that nothing is left in a socket buffer at either end,
// however large those are.
func (o *syslog) settle(ctx context.Context) (err error) {
	if o.conn == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if o.mailbox != nil {
		err = cmp.Or(o.flushed(ctx), o.sameMailbox())
	} else if err = o.hangUp(); err == nil {
		err = o.flushed(ctx)
	}
	if err != nil {
		return fmt.Errorf("cannot tell that %s read what was sent: %w", o.address, err)
	}
	o.close()
	return nil
}

var errNotSyslog = errors.New("it answered, which a syslog receiver never does; check the port, and tcp:// against tls://")

// hangUp ends our half of the stream, and waits for the receiver to end its own.
// A socket that is closed with bytes unread resets the connection instead.
func (o *syslog) hangUp() error {
	// One that has hung up already may have thrown away all that it read.
	_ = o.conn.SetReadDeadline(time.Now().Add(time.Millisecond))
	if _, err := o.conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		return cmp.Or(err, errNotSyslog)
	}
	_ = o.conn.SetDeadline(time.Now().Add(patience))
	if o.tls != nil {
		if err := o.conn.CloseWrite(); err != nil {
			return err
		}
	}
	if err := o.socket.CloseWrite(); err != nil {
		return err
	}
	// Through TLS first, where a refusal of our certificate comes as an alert.
	if said, err := io.Copy(io.Discard, o.conn); err != nil {
		return err
	} else if said > 0 {
		return errNotSyslog
	}
	_, err := io.Copy(io.Discard, o.socket)
	return err
}

// flushed waits until the kernel holds none of what was sent. For a stream, that
// catches a receiver that had closed before the last bytes reached it.
func (o *syslog) flushed(ctx context.Context) error {
	raw, err := o.socket.SyscallConn()
	for pause := time.Millisecond; err == nil; pause = min(2*pause, 250*time.Millisecond) {
		var queued, errno int
		var queueErr error
		err = raw.Control(func(fd uintptr) {
			queued, queueErr = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
			errno, _ = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR)
		})
		if errno != 0 {
			return syscall.Errno(errno)
		}
		if err = cmp.Or(err, queueErr); queued == 0 {
			break
		}
		select {
		case <-time.After(pause): // the kernel has no event for this
		case <-ctx.Done():
			err = os.ErrDeadlineExceeded
		}
	}
	return err
}

// sameMailbox fails if the receiver's socket was closed, which empties its queue
// just as reading does.
func (o *syslog) sameMailbox() error {
	probe, err := net.Dial("unixgram", o.address)
	if err != nil {
		return err
	}
	defer probe.Close()
	if now, err := os.Stat(o.address); err != nil || !os.SameFile(now, o.mailbox) || !now.ModTime().Equal(o.mailbox.ModTime()) {
		return errors.New("it was restarted")
	}
	return nil
}

func (o *syslog) close() {
	if o.conn == nil {
		return
	}
	if tcp, ok := o.socket.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // whatever is unsent will go again, and must not trail after it
	}
	o.unlisten()
	_ = o.socket.Close()
	o.conn, o.mailbox, o.unsent = nil, nil, nil
}
