package projector

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"sermo/events"
)

// Counts are the running totals that metrics show. They are whole numbers, so a
// snapshot and a replay agree exactly.
type Counts struct {
	Events          Series[uint64]    `json:"events,omitempty"`           // by type
	Requests        Series[uint64]    `json:"requests,omitempty"`         // by action, source and result
	ServiceRequests Series[uint64]    `json:"service_requests,omitempty"` // by service, action and result
	RequestTimes    Series[Histogram] `json:"request_times,omitempty"`    // by action
	FailedChecks    Series[uint64]    `json:"failed_checks,omitempty"`    // by kind
	Alerts          Series[uint64]    `json:"alerts,omitempty"`           // by rule

	Decisions  Series[uint64]    `json:"decisions,omitempty"`   // of shell commands, by decision
	Objections Series[uint64]    `json:"objections,omitempty"`  // to shell commands, by family of rule
	Plans      Series[uint64]    `json:"plans,omitempty"`       // that were executed, by result
	Runs       Series[uint64]    `json:"runs,omitempty"`        // by result
	Tokens     Series[uint64]    `json:"tokens,omitempty"`      // by provider, model and direction
	ModelTimes Series[Histogram] `json:"model_times,omitempty"` // by provider and model
}

// apply counts e. request is the open request that e belongs to, if any.
func (c *Counts) apply(e *events.Event, request *Request) {
	if e.Type == events.Checkpoint {
		return
	}
	add(&c.Events, 1, string(e.Type))
	switch {
	case e.Type == events.Outcome && request != nil:
		action, result := string(request.Action), string(e.Result)
		add(&c.Requests, 1, action, string(request.Source), result)
		if request.Service != "" {
			c.ServiceRequests.update(maxServiceSeries, func(n uint64) uint64 { return n + 1 }, request.Service, action, result)
		}
		if e.Result != events.Interrupted { // that would time the daemon's absence
			observe(&c.RequestTimes, e.Since(request.At), action)
		}
	case e.Type == events.Alert:
		add(&c.Alerts, 1, e.Rule)
	case e.Type == events.Decision && e.Judgement != nil:
		add(&c.Decisions, 1, e.Decision)
		for _, objection := range e.Reasons {
			add(&c.Objections, 1, objection.Family)
		}
	case e.Type == events.Executed:
		add(&c.Plans, 1, string(e.Result))
	case e.Type == events.RunEnded:
		add(&c.Runs, 1, string(e.Result))
	case e.Type == events.ModelCall && e.Model != nil:
		m := e.Model
		add(&c.Tokens, uint64(max(0, m.InputTokens)), m.Provider, m.Name, "input")
		add(&c.Tokens, uint64(max(0, m.OutputTokens)), m.Provider, m.Name, "output")
		observe(&c.ModelTimes, m.Took, m.Provider, m.Name)
	}
	if e.Type == events.Verdict || e.Type == events.Outcome && !e.Result.Refused() { // a refusal repeats its verdict's checks
		for _, check := range e.Checks {
			if !check.Passed {
				add(&c.FailedChecks, 1, string(check.Kind))
			}
		}
	}
}

// Series holds a value for each combination of labels, up to a limit. Later
// combinations share one value, whose every label is otherLabel.
type Series[V any] map[string]V

// otherLabel is the label of what did not fit. No service or rule can have this name.
const otherLabel = "_other"

const (
	maxSeries        = 256
	maxServiceSeries = 4096
	maxLabel         = 100 // characters
	labelSeparator   = "|"
)

func (s *Series[V]) update(limit int, change func(V) V, labels ...string) {
	for i, label := range labels {
		if len(label) > maxLabel || strings.Contains(label, labelSeparator) {
			labels[i] = fmt.Sprintf("%.*s", maxLabel, strings.ReplaceAll(label, labelSeparator, "_"))
		}
	}
	key := strings.Join(labels, labelSeparator)
	if *s == nil {
		*s = Series[V]{}
	}
	if _, known := (*s)[key]; !known && len(*s) >= limit {
		key = otherLabel + strings.Repeat(labelSeparator+otherLabel, len(labels)-1)
	}
	(*s)[key] = change((*s)[key])
}

// All yields each combination of labels with its value, in order.
func (s Series[V]) All() iter.Seq2[[]string, V] {
	return func(yield func([]string, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(s)) {
			if !yield(strings.Split(key, labelSeparator), s[key]) {
				return
			}
		}
	}
}

func add(s *Series[uint64], n uint64, labels ...string) {
	s.update(maxSeries, func(total uint64) uint64 { return total + n }, labels...)
}

// Buckets are the upper bounds of a Histogram. Snapshots depend on them.
var Buckets = [...]time.Duration{
	5 * time.Millisecond, 25 * time.Millisecond, 100 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 10 * time.Second, 30 * time.Second, 90 * time.Second, 5 * time.Minute,
}

// Histogram counts durations.
type Histogram struct {
	Counts [len(Buckets) + 1]uint64 `json:"counts"` // in each bucket alone, then above all
	Micros uint64                   `json:"sum_us"`
}

func observe(s *Series[Histogram], d time.Duration, labels ...string) {
	bucket, _ := slices.BinarySearch(Buckets[:], d)
	s.update(maxSeries, func(h Histogram) Histogram {
		h.Counts[bucket]++
		h.Micros += uint64(max(0, d.Microseconds()))
		return h
	}, labels...)
}
