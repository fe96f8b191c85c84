package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"

	"sermo/cmd/internal/api"
	"sermo/config"
	"sermo/events"
	"sermo/events/sink"
	"sermo/signer/journal"
)

// delivery is what carries events off the host.
type delivery struct {
	sinks   atomic.Pointer[sink.Set] // nil until the daemon has started
	scrapes scrapes
}

// checkDelivery refuses a reload that delivery could not follow.
func (d *daemon) checkDelivery(cfg *config.Config) error {
	if err := d.delivery.scrapes.check(cfg.Metrics); err != nil {
		return &config.Error{File: cfg.File, Err: err}
	}
	return nil
}

// checkSinks finds the mistakes in sinks that the file alone does not show.
func checkSinks(cfg *config.Config) error {
	if err := errors.Join(checkSinkFiles(cfg), checkSinkFilters(cfg), sink.Check(cfg.Delivery)); err != nil {
		return &config.Error{File: cfg.File, Err: err}
	}
	return nil
}

// checkSinkFiles keeps a file sink from writing into the log that it copies.
func checkSinkFiles(cfg *config.Config) error {
	resolve := func(dir string) string {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			return resolved
		}
		return dir
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Sinks)) {
		if file := cfg.Sinks[name].File; file != "" && resolve(filepath.Dir(string(file))) == resolve(cfg.Paths.Journal()) {
			return fmt.Errorf("sink %s: its file would damage the journal in the same folder; choose another", name)
		}
	}
	return nil
}

// checkSinkFilters finds a misspelt service, for which a sink would wait in silence.
func checkSinkFilters(cfg *config.Config) error {
	for _, name := range slices.Sorted(maps.Keys(cfg.Sinks)) {
		for _, service := range cfg.Sinks[name].Filter.Services {
			if _, err := cfg.Service(service); errors.Is(err, config.ErrNoService) {
				return fmt.Errorf("sink %s: filter: %s", name, err.Error()) // the file is at fault, not the call
			}
		}
	}
	return nil
}

// deliver makes delivery match cfg, at start-up and after each reload. A receiver,
// token or port that is not there keeps nobody from managing services.
func (d *daemon) deliver(cfg *config.Config) error {
	if err := checkSinkFiles(cfg); err != nil {
		return &config.Error{File: cfg.File, Err: err}
	}
	sinks := d.delivery.sinks.Load()
	if sinks == nil {
		sinks = sink.NewSet(indexedLog{d.journal}, cfg.Paths.State.Join("sinks"))
		d.part(func(ctx context.Context) error {
			<-ctx.Done()
			sinks.Close()
			return nil
		})
	}
	sinks.Configure(cfg.Delivery)
	d.delivery.sinks.Store(sinks)
	d.alertWhile("sink_filter", checkSinkFilters(cfg))
	d.alertWhile("metrics", d.serveMetrics(cfg.Metrics))
	return nil
}

// alertWhile has an alert of the host stand for as long as there is a problem.
func (d *daemon) alertWhile(rule string, problem error) {
	message := "the configuration is followed again"
	if problem != nil {
		message = problem.Error()
	}
	_ = d.executor.SetAlert("", rule, problem != nil, message) // fails only on a full disk, which has its own
}

// sinks reports each sink's lag.
func (d *daemon) sinks() (all []api.Sink) {
	for _, s := range d.delivery.sinks.Load().Status() {
		all = append(all, api.Sink{Name: s.Name, Lag: s.Lag, Problem: s.Problem})
	}
	return all
}

// delivered returns the seq through which every sink has the log.
func (d *daemon) delivered() uint64 {
	sinks := d.delivery.sinks.Load()
	if sinks == nil {
		return 0
	}
	_, through := d.journal.Bounds()
	for _, s := range sinks.Status() {
		through = min(through, s.Delivered)
	}
	return through
}

// indexedLog implements sink.Log.
type indexedLog struct{ *journal.Journal }

func (l indexedLog) Began(end *events.Event) (*events.Event, error) {
	if end.Type == events.RunEnded { // runs are not indexed by id, but the one that ends is recent
		return l.newest(journal.Query{Types: []events.Type{events.RunStarted}, Last: 1000}, end.Run)
	}
	return l.newest(journal.Query{Request: end.Request, Types: []events.Type{events.Requested}}, "")
}

func (l indexedLog) Configured() (uint64, error) {
	e, err := l.newest(journal.Query{Types: []events.Type{events.Configured}, Last: 1}, "")
	if e == nil {
		return 0, err
	}
	return e.Seq, err
}

// newest returns the last event that q selects, of the given run if there is one.
func (l indexedLog) newest(q journal.Query, run string) (found *events.Event, err error) {
	_, err = l.Find(q, func(line []byte) error {
		e, err := events.Decode(line)
		if err == nil && (run == "" || e.Run == run) {
			found = e
		}
		return err
	})
	return found, err
}
