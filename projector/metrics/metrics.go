// Package metrics shows the projected state in Prometheus's text format.
//
// Nothing is measured on the side: every total is a fold of the log, so it is the
// same after a restart. That leaves a client library nothing to do but print.
package metrics

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sermo/events"
	"sermo/projector"
)

// ContentType names the format of a Page.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// Page is the answer to one scrape.
type Page struct {
	Text []byte

	name   string // of the family being written
	labels []string
}

// Counter starts a family of totals, whose samples have the named labels.
func (p *Page) Counter(name, help string, labels ...string) { p.family("counter", name, help, labels) }

// Gauge starts a family of present values.
func (p *Page) Gauge(name, help string, labels ...string) { p.family("gauge", name, help, labels) }

func (p *Page) family(kind, name, help string, labels []string) {
	p.name, p.labels = "sermo_"+name, labels
	p.Text = fmt.Appendf(p.Text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", p.name, help, kind)
}

// Add adds a sample to the family that was started last.
func (p *Page) Add(n uint64, values ...string) {
	p.sample("", strconv.FormatUint(n, 10), p.labels, values)
}

// Flag adds a sample of 1 or 0.
func (p *Page) Flag(set bool, values ...string) {
	var n uint64
	if set {
		n = 1
	}
	p.Add(n, values...)
}

var labelValue = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func (p *Page) sample(suffix, number string, labels, values []string) {
	p.Text = append(append(p.Text, p.name...), suffix...)
	separator := "{"
	for i, value := range values[:min(len(values), len(labels))] {
		p.Text = fmt.Appendf(p.Text, `%s%s="%s"`, separator, labels[i], labelValue.Replace(value))
		separator = ","
	}
	if separator == "," {
		p.Text = append(p.Text, '}')
	}
	p.Text = append(append(append(p.Text, ' '), number...), '\n')
}

func (p *Page) totals(series projector.Series[uint64], name, help string, labels ...string) {
	p.Counter(name, help, labels...)
	for values, n := range series.All() {
		p.Add(n, values...)
	}
}

func (p *Page) histograms(series projector.Series[projector.Histogram], name, help string, labels ...string) {
	p.family("histogram", name, help, labels)
	for values, h := range series.All() {
		var total uint64
		for i, n := range h.Counts {
			bound := "+Inf"
			if total += n; i < len(projector.Buckets) {
				bound = fmt.Sprint(projector.Buckets[i].Seconds())
			}
			p.sample("_bucket", fmt.Sprint(total), append(slices.Clip(labels), "le"), append(slices.Clip(values), bound))
		}
		p.sample("_sum", fmt.Sprint(float64(h.Micros)/1e6), labels, values)
		p.sample("_count", fmt.Sprint(total), labels, values)
	}
}

// State adds what the log says of the host, and of the named services.
func (p *Page) State(s *projector.State, origin string, services []string, now events.Moment) {
	p.Gauge("build_info", "The exact build, and the origin of its log.", "version", "origin")
	p.Add(1, events.Version(), origin)
	p.Gauge("log_seq", "The seq of the newest event.")
	p.Add(s.Seq)
	p.Gauge("frozen", "Whether the kill switch is on.")
	p.Flag(s.Frozen != nil)
	p.Gauge("open_requests", "Requests that have no outcome yet.")
	p.Add(uint64(len(s.Open)))
	p.services(s, services, now)

	c := &s.Counts
	p.totals(c.Events, "events_total", "Events other than checkpoints.", "type")
	p.totals(c.Requests, "requests_total", "Requests that have ended.", "action", "source", "result")
	p.totals(c.ServiceRequests, "service_requests_total", "Requests that have ended, for each service.", "service", "action", "result")
	p.histograms(c.RequestTimes, "request_duration_seconds", "Time from a request to its outcome.", "action")
	p.totals(c.FailedChecks, "failed_checks_total", "Checks that did not pass.", "kind")
	p.totals(c.Alerts, "alerts_total", "Alerts that were raised.", "rule")
	p.totals(c.Decisions, "shell_decisions_total", "Shell commands that were judged.", "decision")
	p.totals(c.Objections, "shell_objections_total", "Shell rules that commands broke.", "family")
	p.totals(c.Plans, "plans_executed_total", "Plans whose execution has ended.", "result")
	p.totals(c.Runs, "agent_runs_total", "Runs of an agent that have ended.", "result")
	p.totals(c.Tokens, "model_tokens_total", "Tokens, as agents reported them.", "provider", "model", "direction")
	p.histograms(c.ModelTimes, "model_call_duration_seconds", "Time that a model took, as agents reported it.", "provider", "model")
}

func (p *Page) services(s *projector.State, names []string, now events.Moment) {
	p.Gauge("service_up", "Whether the service runs or is paused.", "service")
	for _, name := range names {
		p.Flag(s.Service(name).In(now.Boot).State.Up(), name)
	}
	p.Gauge("service_locks", "Named locks that have not expired.", "service")
	for _, name := range names {
		var held uint64
		for _, lock := range s.Service(name).Locks {
			if lock.Left(now) > 0 {
				held++
			}
		}
		p.Add(held, name)
	}
	p.Gauge("alert", "An alert that stands. Those of the host have no service.", "service", "rule")
	standing := func(service string, alerts map[string]string) {
		for _, rule := range slices.Sorted(maps.Keys(alerts)) {
			p.Add(1, service, rule)
		}
	}
	standing("", s.Alerts)
	for _, name := range names {
		standing(name, s.Service(name).Alerts)
	}
}
