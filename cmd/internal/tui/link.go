package tui

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	tea "charm.land/bubbletea/v2"
	"golang.org/x/sync/errgroup"

	"sermo/cmd/internal/api"
	"sermo/events"
)

const (
	history = 2000                  // events fetched on connecting
	pace    = 50 * time.Millisecond // the least time between two deliveries of a kind
)

// What the screen hears from the daemon, besides *api.Status, *api.Plans and []*entry.
type (
	connected    struct{} // the events start again, from history
	disconnected struct{ error }
)

// follow keeps the screen informed until ctx ends.
func follow(ctx context.Context, client *api.Client, send func(tea.Msg)) {
	for wait := pace; ctx.Err() == nil; wait = min(2*wait, time.Second) {
		began := time.Now()
		l := &link{client: client, send: send, entries: make(chan *entry, 4096), stale: make(chan struct{}, 1)}
		if send(disconnected{l.run(ctx)}); time.Since(began) > time.Second {
			wait = pace
		}
		api.Pause(ctx, wait)
	}
}

// link is one connection to the daemon. It asks for nothing until an event says
// that the answer has changed, and however many do, it keeps to its pace.
type link struct {
	client  *api.Client
	send    func(tea.Msg)
	entries chan *entry
	stale   chan struct{}
	// The seq of the newest event that bears on anything shown, and on a plan.
	changed, planned atomic.Uint64
}

func (l *link) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	answer, err := l.client.Open(ctx, api.GET, fmt.Sprint("/v1/events?follow=true&last=", history), nil)
	if err != nil {
		return err
	}
	defer answer.Close()
	l.send(connected{})
	group.Go(func() error {
		return cmp.Or(eachEvent(answer, func(e *events.Event) { l.take(ctx, e) }), api.ErrLost)
	})
	group.Go(func() error { return l.refresh(ctx) })
	l.deliver(ctx)
	return group.Wait()
}

func eachEvent(r io.Reader, handle func(*events.Event)) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), events.MaxLine+1)
	for lines.Scan() {
		e, err := events.Decode(lines.Bytes())
		if err != nil {
			return cmp.Or(lines.Err(), err)
		}
		handle(e)
	}
	return lines.Err()
}

func (l *link) take(ctx context.Context, e *events.Event) {
	if e.Plan != "" || e.Type == events.Flagged {
		l.planned.Store(e.Seq)
	}
	if e.Judgement == nil && e.Model == nil { // these come in floods, and change nothing
		l.changed.Store(e.Seq)
		l.markStale()
	}
	select {
	case l.entries <- newEntry(e):
	case <-ctx.Done():
	}
}

func (l *link) markStale() {
	select {
	case l.stale <- struct{}{}:
	default:
	}
}

// deliver hands on all the events that have gathered, as one message.
func (l *link) deliver(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case first := <-l.entries:
			batch := []*entry{first}
			for range len(l.entries) {
				batch = append(batch, <-l.entries)
			}
			l.send(batch)
			api.Pause(ctx, pace)
		}
	}
}

// refresh fetches the state when it is stale. An event can get here before the
// daemon has applied it, so an answer may be stale already.
func (l *link) refresh(ctx context.Context) error {
	var plansAt uint64
	for {
		began, status := time.Now(), new(api.Status)
		if err := l.client.Within(api.Quick).Get(ctx, "/v1/status", status); err != nil {
			return err
		}
		l.send(status)
		applied := status.Daemon.Seq
		if plansAt == 0 || l.planned.Load() > plansAt {
			plans := new(api.Plans)
			if err := l.client.Within(api.Quick).Get(ctx, "/v1/plans", plans); err != nil {
				return err
			}
			l.send(plans)
			plansAt = applied
		}
		if l.changed.Load() > applied {
			l.markStale()
		}
		api.Pause(ctx, min(max(pace, 9*time.Since(began)), time.Second)) // to spare a busy daemon
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.stale:
		}
	}
}
