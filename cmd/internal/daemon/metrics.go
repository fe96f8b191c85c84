package daemon

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/projector"
	"sermo/projector/metrics"
)

// scrapes is the port on which Prometheus asks. daemon.reloading guards it.
type scrapes struct {
	address config.Address
	stop    func() // nil unless it listens
}

// maxScrapers bounds the connections to a port that anyone may be able to reach.
const maxScrapers = 32

func listenForScrapes(address config.Address) (net.Listener, error) {
	listener, err := net.Listen("tcp", string(address))
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w; free the port or change metrics.listen, then reload", err)
	}
	return listener, nil
}

// check tries the port that m names, unless the daemon has it already.
func (s *scrapes) check(m *config.Metrics) error {
	port := func(a config.Address) string {
		_, port, _ := net.SplitHostPort(string(a))
		return port
	}
	if m == nil || s.stop != nil && port(m.Listen) == port(s.address) {
		return nil
	}
	listener, err := listenForScrapes(m.Listen)
	if err != nil {
		return err
	}
	return listener.Close()
}

// serveMetrics opens, moves or closes the port.
func (d *daemon) serveMetrics(m *config.Metrics) (err error) {
	s := &d.delivery.scrapes
	if s.stop != nil && (m == nil || m.Listen != s.address) {
		s.stop()
		s.stop = nil
	}
	if m != nil && s.stop == nil {
		s.address = m.Listen
		s.stop, err = d.listenMetrics(m.Listen)
	}
	return err
}

func (d *daemon) listenMetrics(address config.Address) (stop func(), err error) {
	listener, err := listenForScrapes(address)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", d.metrics)
	var open atomic.Int32
	server := &http.Server{
		Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, MaxHeaderBytes: 16 << 10,
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				open.Add(-1)
			} else if state == http.StateNew && open.Add(1) > maxScrapers {
				_ = c.Close()
			}
		},
	}
	go func() { _ = server.Serve(listener) }()
	stop = func() {
		_ = listener.Close() // even if Serve has yet to begin
		_ = server.Close()
	}
	context.AfterFunc(d.serving, stop)
	return stop, nil
}

func (d *daemon) metrics(w http.ResponseWriter, _ *http.Request) {
	var page metrics.Page
	origin, services := d.journal.Origin(), d.executor.Config().Names()
	d.executor.View(func(s *projector.State) { page.State(s, origin, services, events.Now()) })

	sinks := d.delivery.sinks.Load().Status()
	page.Gauge("sink_lag_events", "Events that the receiver is not yet known to have.", "sink")
	for _, s := range sinks {
		page.Add(s.Lag, s.Name)
	}
	page.Gauge("sink_failing", "Whether the sink's last attempt failed or hangs.", "sink")
	for _, s := range sinks {
		page.Flag(s.Failing, s.Name)
	}
	page.Counter("sink_lost_events_total", "Events that the receiver rejected, or that were pruned first.", "sink")
	for _, s := range sinks {
		page.Add(s.Lost, s.Name)
	}
	w.Header().Set("Content-Type", metrics.ContentType)
	_, _ = w.Write(page.Text)
}
