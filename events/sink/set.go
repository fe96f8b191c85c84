// Package sink delivers the log to files, syslog, Splunk, OpenTelemetry
// collectors and webhooks: every event at least once, and in order.
//
// Each sink reads the journal by itself, so one that is slow holds up nobody and
// queues nothing in memory. Its cursor moves past an event only once the
// receiver is known to have it, and after any failure it reads on from there.
package sink

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"sermo/config"
	"sermo/events"
)

// Log is the signed log, and what its index can look up.
type Log interface {
	events.Log
	// Began returns the first event of the request or run that end closes, or nil
	// if it cannot be found.
	Began(end *events.Event) (*events.Event, error)
	// Configured returns the seq at which the configuration in force was recorded.
	Configured() (uint64, error)
	// Sealed returns the logs before this one, oldest first. Their readers leave
	// gaps where they are damaged, and end with io.EOF.
	Sealed() []events.Log
}

// Set is the sinks of one daemon.
type Set struct {
	log Log
	dir string

	running sync.WaitGroup
	mu      sync.Mutex
	sinks   map[string]*sink // a removed one stays, so that its successor can wait for it
	closed  bool
}

// NewSet returns an empty set that keeps its cursors in dir.
func NewSet(log Log, dir string) *Set { return &Set{log: log, dir: dir, sinks: map[string]*sink{}} }

// specs lists the configured sinks, with traces among them.
func specs(cfg config.Delivery) map[string]config.Sink {
	all := map[string]config.Sink{}
	maps.Copy(all, cfg.Sinks)
	if t := cfg.Traces; t != nil {
		all[config.TracesSink] = config.Sink{OTLP: t.OTLP, Credentials: t.Credentials}
	}
	return all
}

// Check reads the files that the sinks name. It contacts no receiver.
func Check(cfg config.Delivery) (err error) {
	all := specs(cfg)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if _, cause := readCredentials(all[name]); cause != nil {
			err = errors.Join(err, fmt.Errorf("sink %s: %w", name, cause))
		}
	}
	return err
}

// errReplaced stops a sink whose receiver is no longer meant to get events.
var errReplaced = errors.New("the sink was reconfigured")

// Configure starts, replaces and stops sinks to match cfg. It waits for none.
func (set *Set) Configure(cfg config.Delivery) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.closed {
		return
	}
	wanted := specs(cfg)
	for name, s := range set.sinks {
		if !s.replaced() && reflect.DeepEqual(s.spec, wanted[name]) {
			delete(wanted, name)
		} else {
			s.stop(errReplaced)
		}
	}
	for name, spec := range wanted {
		s, before := newSink(name, spec, set.log, set.dir), set.sinks[name]
		set.sinks[name] = s
		set.running.Go(func() {
			defer close(s.done)
			if before != nil {
				<-before.done // a cursor has one writer
				s.resume()
			}
			s.run()
		})
	}
}

// Close gives the sinks a moment to deliver what is left, and stops them.
func (set *Set) Close() {
	set.mu.Lock()
	set.closed = true
	for _, s := range set.sinks {
		s.stop(nil)
	}
	set.mu.Unlock()
	done := make(chan struct{})
	go func() {
		set.running.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(2 * drainTime): // nothing interrupts a write to a file system that hangs
	}
}

// Status is how one sink is doing.
type Status struct {
	Name      string
	Delivered uint64 // the seq through which its receiver has the log
	Lag       uint64 // in events
	Lost      uint64 // events that the receiver dropped, or that were pruned or destroyed first
	Failing   bool
	Problem   string
}

// Status reports on each sink, in order of name.
func (set *Set) Status() (all []Status) {
	set.mu.Lock()
	defer set.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(set.sinks)) {
		if s := set.sinks[name]; !s.replaced() {
			all = append(all, s.status())
		}
	}
	return all
}
