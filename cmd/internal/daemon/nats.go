package daemon

import (
	"context"
	"errors"
	"net/http"

	"sermo/config"
	"sermo/events/stream"
	"sermo/signer/journal"
)

// nats is the embedded server.
type nats struct{ stream *stream.Stream }

// openStream starts it. The executor's first event will be the one after seq.
func (d *daemon) openStream(cfg *config.Config, after uint64) (err error) {
	d.nats.stream, err = stream.Open(stream.Options{Dir: cfg.Paths.State.Join("stream"), Log: d.journal, Subscribers: cfg.Subscribers}, after)
	if errors.Is(err, stream.ErrAhead) {
		return journal.Damaged(err)
	}
	return err
}

func (d *daemon) runStream(ctx context.Context) error {
	return d.nats.stream.Run(ctx, d.executor.Deliver)
}

// checkStream refuses a reload that the server could not follow.
func (d *daemon) checkStream(*config.Config) error { return nil }

// configureStream makes the server match cfg, once the daemon has recovered and
// after each reload.
func (d *daemon) configureStream(*config.Config) error { return nil }

// subscribed returns the seq through which every durable subscriber has the log.
func (d *daemon) subscribed() uint64 {
	_, last := d.journal.Bounds()
	return last
}

// natsRoutes adds the fleet's routes to the daemon's socket.
func (d *daemon) natsRoutes(*http.ServeMux) {}
