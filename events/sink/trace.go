package sink

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"sermo/events"
)

// tracer turns each request into a span from its requested event to its outcome,
// with one below it for each check. An agent's run is a span too, above those of
// its model calls and requests, in OpenTelemetry's conventions for generative AI.
type tracer struct {
	log  Log
	open map[string]*events.Event // beginnings; the log has those that are not here
}

const maxOpen = 4096

func toTraces(c credentials, log Log, origin string) route {
	t := &tracer{log: log, open: map[string]*events.Event{}}
	r := toOTLP(c, "traces", origin, t.encode)
	r.derived = true
	if origin != log.Origin() { // a sealed log has no index in which to look a beginning up
		r.recall = func(e *entry) { _, _ = t.spans(e) }
	}
	return r
}

// runOf names the span of the run that e is part of, if any.
func runOf(e *events.Event) string {
	if e.Run == "" {
		return ""
	}
	return "run " + e.Run
}

func traceOf(e *events.Event) string { return cmp.Or(runOf(e), e.Request) }

func (t *tracer) encode(b []byte, e *entry) ([]byte, error) {
	spans, err := t.spans(e)
	if spans == nil && e.whole != nil { // a stand-in has no checks and no model
		spans = []span{{id: fmt.Sprint(e.Seq), parent: cmp.Or(e.Request, runOf(e.Event)), name: string(e.Type), failure: e.gist}}
	}
	for i, s := range spans {
		if i > 0 {
			b = append(b, ',')
		}
		b = s.append(b, e)
	}
	return b, err
}

// spans returns those that end at e.
func (t *tracer) spans(e *entry) (spans []span, err error) {
	id := cmp.Or(e.Request, runOf(e.Event))
	switch {
	case e.Type == events.Requested, e.Type == events.RunStarted:
		if len(t.open) >= maxOpen { // runs need never end
			clear(t.open)
		}
		t.open[id] = e.Event
	case e.Type == events.Verdict:
		return checkSpans(e), nil
	case e.Type == events.ModelCall && e.Model != nil:
		return []span{modelSpan(e)}, nil
	case e.Type == events.Outcome, e.Type == events.RunEnded:
		began := t.open[id]
		if delete(t.open, id); began == nil {
			if began, err = t.log.Began(e.Event); err != nil {
				return nil, fmt.Errorf("cannot read how %s began: %w", id, err)
			}
		}
		if spans = []span{wholeSpan(id, began, e)}; !e.Result.Refused() { // a refusal repeats its verdict's checks
			spans = append(spans, checkSpans(e)...)
		}
	}
	return spans, nil
}

// span is something that ended at an event.
type span struct {
	id, parent string // any text that names them
	name       string
	took       time.Duration
	client     bool // it was spent in a call to another host
	failure    string
	attributes object
}

func (s span) append(b []byte, e *entry) []byte {
	const internal, client, statusError = 1, 3, 2
	kind := int64(internal)
	if s.client {
		kind = client
	}
	o := object(append(b, '{')).text("traceId", traceID(traceOf(e.Event))).text("spanId", spanID(e.origin, s.id))
	if s.parent != "" {
		o = o.text("parentSpanId", spanID(e.origin, s.parent))
	}
	o = o.text("name", s.name).int("kind", kind).
		digits("startTimeUnixNano", e.Time.Add(-max(0, s.took)).UnixNano()).digits("endTimeUnixNano", e.Time.UnixNano())
	if s.failure != "" {
		o = o.open("status", "{").int("code", statusError).text("message", events.Printable(s.failure)).end("}")
	}
	if o = o.attributes(e); len(s.attributes) > 0 {
		o = append(o.next(), s.attributes...)
	}
	return o.end("]}")
}

// wholeSpan is that of a request or a run. began is nil if it was pruned.
func wholeSpan(id string, began *events.Event, end *entry) span {
	s := span{id: id, name: strings.TrimSpace(string(end.Action) + " " + end.Service)}
	a := s.attributes.attribute("sermo.source", string(end.Source)).attribute("sermo.result", string(end.Result))
	if began != nil {
		s.took, end.Lineage, a = end.Since(began.Moment), began.Lineage, a.attribute("sermo.rule", began.Rule)
		if by := began.Actor; by != nil {
			a = a.attribute("user.id", fmt.Sprint(by.UID)).attribute("user.name", by.User)
		}
	}
	switch {
	case end.Type == events.RunEnded:
		s.name, a = "invoke_agent sermo", a.genAI("invoke_agent", end).attribute("gen_ai.agent.name", "sermo")
		if began != nil && began.Model != nil {
			a = a.model(began.Model)
		}
	case end.Run != "":
		tool, _ := end.Capability()
		s.name, s.parent, a = "execute_tool "+tool, runOf(end.Event), a.genAI("execute_tool", end).attribute("gen_ai.tool.name", tool)
	}
	if end.Result != events.OK {
		s.failure, a = end.summary(), a.attribute("error.type", string(end.Result))
	}
	s.attributes = a
	return s
}

func modelSpan(e *entry) span {
	m := e.Model
	a := object{}.genAI("chat", e).model(m).
		count("gen_ai.usage.input_tokens", int64(m.InputTokens)).count("gen_ai.usage.output_tokens", int64(m.OutputTokens))
	if m.Stop != "" {
		a = a.item().text("key", "gen_ai.response.finish_reasons").open("value", `{"arrayValue":{"values":[{`).text("stringValue", m.Stop).end("}]}}}")
	}
	s := span{id: fmt.Sprint(e.Seq), parent: runOf(e.Event), name: events.Printable("chat " + m.Name), took: m.Took, client: true, attributes: a}
	if e.Result == events.Failed {
		s.failure, s.attributes = e.summary(), a.attribute("error.type", string(e.Result))
	}
	return s
}

func (o object) genAI(operation string, e *entry) object {
	return o.attribute("gen_ai.operation.name", operation).attribute("gen_ai.conversation.id", e.Run)
}

func (o object) model(m *events.Model) object {
	return o.attribute("gen_ai.provider.name", m.Provider).attribute("gen_ai.request.model", m.Name)
}

func checkSpans(e *entry) (spans []span) {
	for i, c := range e.Checks {
		s := span{id: fmt.Sprint(e.Seq, " ", i), parent: e.Request, name: strings.TrimSpace(string(c.Kind) + " " + c.Name), took: c.Took}
		s.attributes = s.attributes.attribute("sermo.check.kind", string(c.Kind)).attribute("sermo.check.name", c.Name)
		if !c.Passed {
			s.failure = strings.TrimSuffix(c.Title()+" failed: "+c.Detail, ": ")
		}
		spans = append(spans, s)
	}
	return spans
}
