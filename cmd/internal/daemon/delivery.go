package daemon

import (
	"sermo/cmd/internal/api"
	"sermo/config"
)

// delivery is what carries events off the host.
type delivery struct{}

// checkDelivery refuses a reload that delivery could not follow.
func (d *daemon) checkDelivery(*config.Config) error { return nil }

// deliver makes delivery match cfg, at start-up and after each reload.
func (d *daemon) deliver(*config.Config) error { return nil }

// sinks reports each sink's lag.
func (d *daemon) sinks() []api.Sink { return nil }

// delivered returns the seq through which every sink has the log.
func (d *daemon) delivered() uint64 {
	_, last := d.journal.Bounds()
	return last
}
