package daemon

import (
	"context"
	"errors"
	"net/http"

	"sermo/config"
	"sermo/events/stream"
	"sermo/signer/journal"
)

// nats is the embedded servers.
type nats struct {
	stream      *stream.Stream
	subscribers *stream.Subscribers
	fleet       fleet
}

// openStream starts the stream. The executor's first event will be the one after seq.
func (d *daemon) openStream(cfg *config.Config, after uint64) (err error) {
	d.nats.subscribers = &stream.Subscribers{Dir: cfg.Paths.State.Join("subscribers"), Log: d.journal}
	if err := d.checkStream(cfg); err != nil { // before any service is started
		return err
	}
	d.nats.stream, err = stream.Open(stream.Options{Dir: cfg.Paths.State.Join("stream"), Log: d.journal}, after)
	if errors.Is(err, stream.ErrAhead) {
		return journal.Damaged(err)
	}
	return err
}

func (d *daemon) runStream(ctx context.Context) error {
	err := d.nats.stream.Run(ctx, d.executor.Deliver)
	return errors.Join(err, d.nats.subscribers.Configure(nil), d.configureFleet(config.Fleet{}))
}

// checkStream refuses a reload that the servers could not follow.
func (d *daemon) checkStream(cfg *config.Config) error {
	_, _, err := checkFleet(cfg.Fleet)
	return errors.Join(err, d.nats.subscribers.Check(cfg.Subscribers))
}

// configureStream makes the servers match cfg, once the daemon has recovered and
// after each reload.
func (d *daemon) configureStream(cfg *config.Config) error {
	if d.OnDemand { // it would leave in a moment
		return d.nats.subscribers.Configure(cfg.Subscribers)
	}
	return errors.Join(d.nats.subscribers.Configure(cfg.Subscribers), d.configureFleet(cfg.Fleet))
}

// subscribed returns the seq through which every durable subscriber, and the hub, has the log.
func (d *daemon) subscribed() uint64 {
	return min(d.nats.subscribers.Through(d.executor.Config().Subscribers), d.copiedToHub())
}

// natsRoutes adds the fleet's routes to the daemon's socket.
func (d *daemon) natsRoutes(*http.ServeMux) {}
