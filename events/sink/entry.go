package sink

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"sermo/config"
	"sermo/events"
)

// entry is an event on its way out.
type entry struct {
	*events.Event
	line     []byte // as it was signed
	origin   string
	severity severity

	// A stand-in holds the place of an event that a receiver cannot have whole.
	whole    *entry
	gist     string
	part, of int // from 1, if it carries a piece of the real line
}

// standIn returns one for e, which names the real line by its leaf hash. Of outside
// text it has only the first keep bytes of the summary.
func (e *entry) standIn(why string, keep int) *entry {
	s := &entry{origin: e.origin, severity: e.severity, whole: e, Event: &events.Event{
		Seq: e.Seq, Type: e.Type, Request: e.Request, Service: e.Service, Action: e.Action, Lineage: e.Lineage, Source: e.Source,
		Approved: e.Approved, Result: e.Result, Moment: e.Moment, Host: e.Host, Version: e.Version,
	}}
	s.gist = strings.TrimSpace(cut(e.summary(), keep) + " [shortened: " + why + "]")
	hash := tlog.RecordHash(e.line)
	s.line = object("{").uint("seq", e.Seq).text("type", string(e.Type)).
		text("request", e.Request).text("service", e.Service).text("action", string(e.Action)).text("result", string(e.Result)).
		text("shortened", s.gist).int("size", int64(len(e.line))).text("leaf_hash", hex.EncodeToString(hash[:])).
		text("time", e.Time.Format(time.RFC3339Nano)).text("host", e.Host).text("version", e.Version).end("}")
	return s
}

// parts returns copies of the stand-in e that carry the real line between them, each up to
// size bytes of it in base64.
func (e *entry) parts(size int) (all []*entry) {
	pieces := slices.Collect(slices.Chunk(e.whole.line, size))
	for i, piece := range pieces {
		p := *e
		p.part, p.of, p.line = i+1, len(pieces), object(slices.Clone(e.line[:len(e.line)-1])).
			int("part", int64(i+1)).int("parts", int64(len(pieces))).text("data", base64.StdEncoding.EncodeToString(piece)).end("}")
		all = append(all, &p)
	}
	return all
}

// cut returns the whole characters in the first n bytes of s.
func cut(s string, n int) string { return strings.ToValidUTF8(s[:min(len(s), n)], "") }

// summary tells the event in a phrase that is safe to show.
func (e *entry) summary() string {
	if e.whole != nil {
		return e.gist
	}
	return events.Printable(e.Summary())
}

// decision is allow, ask or deny for a judged shell command, or else empty.
func decision(e *events.Event) string {
	if e.Judgement == nil {
		return ""
	}
	return e.Decision
}

// title is the service and the type: "nginx outcome".
func (e *entry) title() string { return strings.TrimSpace(e.Service + " " + string(e.Type)) }

// severity indexes config.Severity's values, and each format's table of its own.
type severity int

const (
	info    severity = iota
	warning          // something was refused
	fault            // something went wrong
)

func severityOf(e *events.Event) severity {
	switch {
	case e.Result.Refused(), e.Approved != nil && !*e.Approved, decision(e) == "deny",
		e.Type == events.Frozen, e.Type == events.Rejected, e.Type == events.Flagged:
		return warning
	case e.Type == events.Alert, e.Type == events.Torn, e.Result != "" && e.Result != events.OK:
		return fault
	}
	return info
}

// filter decides which events a sink gets.
type filter struct {
	config.SinkFilter
	least severity
}

func newFilter(spec config.Sink) filter {
	f := filter{spec.Filter, severity(max(0, slices.Index(spec.Filter.MinSeverity.Values(), string(spec.Filter.MinSeverity))))}
	if spec.IsWebhook() && f.Types == nil && f.MinSeverity == "" {
		f.Types = []config.EventType{config.EventType(events.Alert), config.EventType(events.Recovered)}
	}
	return f
}

func (f filter) passesAll() bool { return f.Types == nil && f.Services == nil && f.least == info }

func (f filter) passes(e *entry) bool {
	return (f.Types == nil || slices.Contains(f.Types, config.EventType(e.Type))) &&
		(f.Services == nil || slices.Contains(f.Services, e.Service)) && e.severity >= f.least
}
