package events

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
)

// Body returns what json.Marshal would make of e without the seq, moment, host and
// version that its commit adds. The three events of a request are written without
// reflection, which costs concurrent writers a quarter of their rate.
func (e *Event) Body() ([]byte, error) {
	o := object{buf: make([]byte, 0, 192+len(e.Message)+len(e.ConfigDigest)+48*len(e.Checks))}
	o.put("{").key("type").quote(string(e.Type))
	o.text("request", e.Request)
	o.text("service", e.Service)
	o.text("action", string(e.Action))
	o.value("args", &e.Args, len(e.Args) > 0)
	o.inline(&e.Lineage, e.Lineage != Lineage{})
	o.text("source", string(e.Source))
	if e.Actor != nil {
		o.key("actor").actor(e.Actor)
	}
	o.text("rule", e.Rule)
	o.text("reason", e.Reason)
	o.number("timeout_ns", int64(e.Timeout))
	if e.Approved != nil {
		o.key("approved").put(strconv.FormatBool(*e.Approved))
	}
	o.text("result", string(e.Result))
	o.text("message", e.Message)
	if len(e.Checks) > 0 {
		o.key("checks").checks(e.Checks)
	}
	o.text("config_digest", e.ConfigDigest)
	o.text("policy_digest", e.PolicyDigest)
	o.text("state", string(e.State))
	o.number("pid", int64(e.PID))
	if e.StartTicks != 0 {
		o.key("start_ticks").unsigned(e.StartTicks)
	}
	o.value("orphans", &e.Orphans, len(e.Orphans) > 0)
	o.inline(e.Judgement, e.Judgement != nil)
	o.value("lock", e.Lock, e.Lock != nil)
	o.value("sandbox", e.Sandbox, e.Sandbox != nil)
	o.value("proposal", e.Proposal, e.Proposal != nil)
	o.value("approval", e.Approval, e.Approval != nil)
	o.value("unlock", e.Unlock, e.Unlock != nil)
	o.value("model", e.Model, e.Model != nil)
	o.value("fleet", e.Fleet, e.Fleet != nil)
	o.value("log", e.Log, e.Log != nil)
	o.text("note", e.Note)
	if o.put("}"); o.err != nil {
		return nil, fmt.Errorf("cannot encode a %s event: %w", e.Type, o.err)
	}
	return o.buf, nil
}

func (o *object) actor(a *Actor) {
	o.put("{").key("uid").unsigned(uint64(a.UID))
	o.text("user", a.User)
	o.number("pid", int64(a.PID))
	o.flag("agent", a.Agent)
	o.put("}")
}

func (o *object) checks(checks []Check) {
	before := "[{"
	for _, c := range checks {
		o.put(before).key("kind").quote(string(c.Kind))
		o.text("name", c.Name)
		o.key("passed").put(strconv.FormatBool(c.Passed))
		o.flag("optional", c.Optional)
		o.text("detail", c.Detail)
		o.number("took_ns", int64(c.Took))
		o.number("lifts_in_ns", int64(c.LiftsIn))
		before = "},{"
	}
	o.put("}]")
}

// object is JSON in the making. Its methods that take a field's name leave out an empty value.
type object struct {
	buf []byte
	err error
}

func (o *object) text(name, text string) {
	if text != "" {
		o.key(name).quote(text)
	}
}

func (o *object) number(name string, n int64) {
	if n != 0 {
		o.buf = strconv.AppendInt(o.key(name).buf, n, 10)
	}
}

func (o *object) flag(name string, set bool) {
	if set {
		o.key(name).put("true")
	}
}

func (o *object) value(name string, v any, set bool) {
	if set {
		o.key(name).put(o.marshal(v))
	}
}

// inline adds the fields of an embedded struct, which has at least one to show.
func (o *object) inline(v any, set bool) {
	if set {
		fields := o.marshal(v)
		o.put(",").put(fields[1 : len(fields)-1])
	}
}

func (o *object) key(name string) *object {
	if o.buf[len(o.buf)-1] != '{' {
		o.put(",")
	}
	return o.put(`"`).put(name).put(`":`)
}

func (o *object) quote(text string) {
	if Plain(text) {
		o.put(`"`).put(text).put(`"`)
	} else {
		o.put(o.marshal(text))
	}
}

func (o *object) unsigned(n uint64) { o.buf = strconv.AppendUint(o.buf, n, 10) }

func (o *object) put(text string) *object {
	o.buf = append(o.buf, text...)
	return o
}

func (o *object) marshal(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		o.err = errors.Join(o.err, err)
		return "{}"
	}
	return string(text)
}

// Plain reports whether JSON spells the texts without escapes, as Peek demands of a head.
func Plain(texts ...string) bool {
	for _, text := range texts {
		for _, c := range []byte(text) {
			if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
				return false
			}
		}
	}
	return true
}
