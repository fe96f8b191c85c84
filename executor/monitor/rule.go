package monitor

import (
	"math/rand/v2"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/executor/probe"
	"sermo/projector"
)

// rule evaluates one rule at its interval.
type rule struct {
	config.Rule
	watch *watch
	name  string

	since   events.Moment // when the condition began to hold, if it does
	recent  []bool        // whether it held, the last out_of times
	subject events.Moment // the change of the service that those two are about
}

// start spreads the rules of many services over their interval.
func (r *rule) start() { time.AfterFunc(rand.N(r.Every.D()), r.tick) }

func (r *rule) tick() {
	if r.watch.ctx.Err() != nil {
		return
	}
	began := time.Now()
	r.evaluate()
	time.AfterFunc(max(r.Every.D()-time.Since(began), 10*time.Millisecond), r.tick)
}

// quiet reports whether the rule would only be measuring an action: one under
// way, one just over, or a stop or pause that was meant.
func (r *rule) quiet(history projector.Service) bool {
	switch {
	case r.Probe().Metric.OfHost():
		return false
	case history.Acting, history.State == events.Paused:
		return true
	case history.State.Up():
	case r.Probe().Metric != "":
		return true
	case r.Then == config.Then(events.Start): // which may undo another rule's stop
		return history.Hold.By != "" && !history.Hold.By.Automatic()
	default:
		return history.Hold.By != "" || history.Booted != events.BootID() // or nobody has started it
	}
	return events.Now().Since(history.Changed) < r.watch.spec.StartGrace.D()
}

func (r *rule) evaluate() {
	w, x := r.watch, r.watch.x
	history := x.History(w.spec.Name)
	if history.Changed != r.subject && !r.Probe().Metric.OfHost() {
		r.since, r.recent, r.subject = events.Moment{}, nil, history.Changed
	}
	if r.quiet(history) {
		return
	}
	began := events.Now()
	answer := x.Probe(w.ctx, w.spec, r.Probe())
	if after := x.History(w.spec.Name); w.ctx.Err() != nil || r.quiet(after) || after.Changed != history.Changed {
		return
	}

	// A health check that hangs has failed, but one that cannot run says nothing
	// about the service, and must not get it restarted.
	known := answer.Known() || answer.Verdict == probe.TimedOut && r.Unless != nil
	holds := known && r.Holds(answer.Verdict == probe.Passed)
	tripped := r.count(holds, began)
	w.mu.Lock()
	if delete(w.tripped, r.name); tripped && r.Then != config.ThenAlert {
		w.tripped[r.name] = trip{reason: answer.Detail, at: began}
	}
	w.mu.Unlock()

	switch {
	case !known:
		_ = x.SetAlert(w.spec.Name, r.name, true, "cannot be evaluated: "+answer.Detail)
	case tripped || !holds:
		_ = x.SetAlert(w.spec.Name, r.name, tripped, answer.Detail)
	}
	if tripped && r.Then != config.ThenAlert {
		w.wake()
	}
}

// count adds a sample and reports whether the rule has seen enough.
func (r *rule) count(holds bool, now events.Moment) bool {
	if r.Failures > 0 {
		r.recent = append(r.recent[max(0, len(r.recent)+1-int(r.OutOf)):], holds)
		failures := 0
		for _, held := range r.recent {
			if held {
				failures++
			}
		}
		return failures >= int(r.Failures)
	}
	if !holds {
		r.since = events.Moment{}
	} else if r.since.Boot == "" {
		r.since = now
	}
	return holds && now.Since(r.since) >= r.For.D()
}
