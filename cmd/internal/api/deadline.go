package api

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sermo/events"
)

// How long a call that neither streams nor executes may take.
const (
	Quick = 20 * time.Second // the daemon answers from what it knows, or records one event
	Slow  = 5 * time.Minute  // it has to look at the host
)

// Timed makes calls that have a deadline.
type Timed struct {
	client *Client
	limit  time.Duration
	// Away, if set, makes a call that finds no daemon try again until its deadline,
	// and is told of that once. A call that may have had its effect is never repeated.
	Away func()
}

// Within returns the client with a deadline for each call.
func (c *Client) Within(limit time.Duration) Timed { return Timed{client: c, limit: limit} }

// Get is Client.Get.
func (t Timed) Get(ctx context.Context, path string, reply any) error {
	return t.call(ctx, GET, path, nil, reply)
}

// Post is Client.Post.
func (t Timed) Post(ctx context.Context, path string, body, reply any) error {
	return t.call(ctx, POST, path, body, reply)
}

func (t Timed) call(ctx context.Context, method, path string, body, reply any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, t.limit, fmt.Errorf("%w: it gave no answer in %s", ErrNoDaemon, events.Span(t.limit)))
	defer cancel()
	for first := true; ctx.Err() == nil; first = false {
		switch err := t.client.call(ctx, method, path, body, reply); {
		case err != nil && ctx.Err() != nil:
			return context.Cause(ctx)
		case t.Away == nil, !errors.Is(err, ErrNoDaemon), errors.Is(err, ErrLost):
			return err
		case first:
			t.Away()
		}
		Pause(ctx, 100*time.Millisecond)
	}
	return context.Cause(ctx)
}

// Pause waits between two calls, for d or until ctx ends.
func Pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
