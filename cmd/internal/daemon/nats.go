package daemon

import (
	"context"
	"errors"

	"sermo/config"
	"sermo/events/stream"
	"sermo/signer/journal"
)

// nats is the embedded servers.
type nats struct {
	stream      *stream.Stream
	subscribers *stream.Subscribers
	fleet       fleet
	started     bool // guarded by daemon.reloading
}

// openStream starts the stream. The executor's first event will be the one after seq.
func (d *daemon) openStream(cfg *config.Config, after uint64) (err error) {
	d.nats.subscribers = &stream.Subscribers{Dir: cfg.Paths.State.Join("subscribers"), Log: d.journal}
	d.nats.stream, err = stream.Open(stream.Options{Dir: cfg.Paths.State.Join("stream"), Log: d.journal}, after)
	if errors.Is(err, stream.ErrAhead) {
		return journal.Damaged(err)
	}
	return err
}

func (d *daemon) runStream(ctx context.Context) error {
	err := d.nats.stream.Run(ctx, d.executor.Deliver)
	d.configureFleet(config.Fleet{})
	return errors.Join(err, d.nats.subscribers.Configure(nil))
}

// checkStreamFiles finds the mistakes in the files that subscribers and fleet name.
func checkStreamFiles(cfg *config.Config) error {
	_, _, problems := readFleet(cfg.Fleet)
	if err := errors.Join(stream.CheckFiles(cfg.Subscribers), problems.err()); err != nil {
		return &config.Error{File: cfg.File, Err: errors.New(err.Error())} // which may hold several of its kind
	}
	return nil
}

// checkStream refuses a reload that the servers could not follow.
func (d *daemon) checkStream(cfg *config.Config) error {
	return errors.Join(d.checkHubPorts(cfg.Fleet), d.nats.subscribers.Check(cfg.Subscribers))
}

// configureStream makes the servers match cfg, once the daemon has recovered and
// after each reload. A part that cannot run raises an alert, and does not keep
// the daemon from starting.
func (d *daemon) configureStream(cfg *config.Config) error {
	err := d.nats.subscribers.Configure(cfg.Subscribers)
	d.alertWhile("subscribers", err)
	if !d.OnDemand { // it would leave in a moment
		problems := d.configureFleet(cfg.Fleet)
		d.alertOfFleet(cfg.Fleet, problems)
		err = errors.Join(err, problems.err())
	}
	if !d.nats.started {
		d.nats.started, err = true, nil
	}
	return err
}

// subscribed returns the seq through which every durable subscriber, and the hub, has the log.
func (d *daemon) subscribed() uint64 {
	return min(d.nats.subscribers.Through(d.executor.Config().Subscribers), d.copiedToHub())
}
