package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"sermo/config"
)

// Client calls the daemon of a site, and starts one if that is allowed and none answers.
type Client struct {
	Site    config.Site
	AsAgent bool // with no more than an agent's rights
}

var (
	// ErrNoDaemon wraps every failure to reach the daemon or to hear it out.
	ErrNoDaemon = errors.New("cannot reach sermod")
	// ErrLost is the ErrNoDaemon after which the call may have had its effect.
	ErrLost = fmt.Errorf("%w: it went away before it had answered", ErrNoDaemon)
)

// Get decodes the answer at path into reply.
func (c *Client) Get(ctx context.Context, path string, reply any) error {
	return c.call(ctx, GET, path, nil, reply)
}

// Post sends body to path and decodes the answer into reply.
func (c *Client) Post(ctx context.Context, path string, body, reply any) error {
	return c.call(ctx, POST, path, body, reply)
}

func (c *Client) call(ctx context.Context, method, path string, body, reply any) error {
	answer, err := c.Open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	return json.NewDecoder(answer).Decode(reply)
}

// Open makes a call and returns the body of its answer, to be read as it comes.
// If the daemon refuses, the error is an *Error.
func (c *Client) Open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	conn, err := c.connect(ctx) // first, so that the daemon wakes while the call is written
	if err != nil {
		return nil, err
	}
	call, err := formatCall(method, path, c.AsAgent, body)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	answer := &answer{conn: conn, forget: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	_, _ = conn.Write(call) // a daemon that refuses early has still answered
	var status int
	if status, answer.body, err = readAnswer(conn); err != nil {
		return nil, errors.Join(ErrLost, answer.Close())
	}
	if status == 200 {
		return answer, nil
	}
	defer answer.Close()
	refusal := &Error{Status: status, Message: fmt.Sprintf("sermod answered %d; it may be older than this sermo", status)}
	_ = json.NewDecoder(answer).Decode(refusal)
	return nil, refusal
}

type answer struct {
	conn   net.Conn
	body   io.Reader
	forget func() bool
}

func (a *answer) Read(p []byte) (int, error) {
	n, err := a.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = ErrLost
	}
	return n, err
}

func (a *answer) Close() error {
	a.forget()
	return a.conn.Close()
}

func (c *Client) dial() (net.Conn, error) {
	return net.DialUnix("unix", nil, &net.UnixAddr{Name: c.Site.Paths.Socket(), Net: "unix"})
}

func (c *Client) connect(ctx context.Context) (net.Conn, error) {
	conn, err := c.dial()
	switch {
	case err == nil:
		return conn, nil
	case !errors.Is(err, syscall.ENOENT) && !errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("%w: %w", ErrNoDaemon, err)
	case c.Site.Foreign:
		return nil, fmt.Errorf("%w at %s\nonly root can start this host's daemon: use sudo, or enable the sermod service", ErrNoDaemon, c.Site.Paths.Socket())
	case !c.Site.OnDemand:
		return nil, fmt.Errorf("%w at %s\nstart it first; on_demand is off", ErrNoDaemon, c.Site.Paths.Socket())
	}
	return c.startDaemon(ctx)
}
