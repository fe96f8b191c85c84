package sink

import (
	"cmp"
	"strconv"
	"strings"

	"sermo/config"
	"sermo/events"
)

// format appends an event as one line of text, without a line feed.
type format func(b []byte, e *entry) []byte

func formatOf(spec config.Sink) format {
	switch spec.Format {
	case config.FormatOCSF:
		return ocsf
	case config.FormatCEF:
		return cef
	}
	return native
}

// bareFormatOf is formatOf where no envelope names the origin. Native lines leave
// that to the checkpoints among them, so where a filter may hold those back, each
// line gets it as a last member.
func bareFormatOf(spec config.Sink) format {
	if spec.Format == config.FormatOCSF || spec.Format == config.FormatCEF || newFilter(spec).passesAll() {
		return formatOf(spec)
	}
	return func(b []byte, e *entry) []byte {
		return object(append(b, e.line[:len(e.line)-1]...)).text("origin", e.origin).end("}")
	}
}

// valueOf is formatOf for an event that goes inside a JSON document.
func valueOf(spec config.Sink) format {
	if spec.Format == config.FormatCEF {
		return quoted(cef)
	}
	return formatOf(spec)
}

// quoted makes a JSON string of what f writes. The result is for one goroutine.
func quoted(f format) format {
	var text []byte
	return func(b []byte, e *entry) []byte {
		text = f(text[:0], e)
		return quote(b, text)
	}
}

func native(b []byte, e *entry) []byte { return append(b, e.line...) }

var ocsfActivities = map[events.Action]struct {
	id   int64
	name string
}{events.Start: {3, "Start"}, events.Stop: {4, "Stop"}, events.Restart: {5, "Restart"}}

// ocsf writes an Application Lifecycle event of OCSF 1.8.
func ocsf(b []byte, e *entry) []byte {
	const class, other = 6002, 99
	activity, known := ocsfActivities[e.Action]
	if !known {
		activity.id, activity.name = other, cmp.Or(string(e.Action), string(e.Type))
	}
	uid := e.origin + "/" + strconv.FormatUint(e.Seq, 10)
	if e.part > 0 {
		uid += "." + strconv.Itoa(e.part) + "." + strconv.Itoa(e.of)
	}
	o := object(append(b, '{')).open("metadata", "{").text("version", "1.8.0").
		text("uid", uid).text("log_name", e.origin).uint("sequence", e.Seq).
		text("correlation_uid", cmp.Or(e.Request, e.Plan, e.Run)).text("event_code", string(e.Type)).
		open("product", `{"name":"sermo","vendor_name":"Sermo"`).text("version", e.Version).end("}").
		open("profiles", `["host","security_control"]`)
	if e.whole != nil {
		o = o.open("is_truncated", "true")
	}
	o = o.end("}").int("category_uid", 6).int("class_uid", class).int("type_uid", class*100+activity.id).
		int("activity_id", activity.id).text("activity_name", activity.name).
		int("severity_id", [...]int64{1, 3, 4}[e.severity]).int("time", e.Time.UnixMilli()).text("message", e.summary()).
		open("device", `{"type_id":1`).text("hostname", e.Host).end("}")
	if e.Service != "" {
		o = o.open("app", "{").text("name", e.Service).end("}")
	} else {
		o = o.open("app", `{"name":"sermo"}`)
	}
	if a := e.Actor; a != nil {
		o = o.open("actor", `{"user":{`).digits("uid", int64(a.UID)).text("name", a.User).end("}").
			open("process", "{").int("pid", int64(a.PID)).end("}}")
	}
	if e.Approved != nil {
		o = o.int("action_id", oneOrTwo(*e.Approved))
	}
	if d := decision(e.Event); d == "allow" || d == "deny" {
		o = o.int("action_id", oneOrTwo(d == "allow"))
	}
	if e.Result != "" {
		o = o.int("status_id", oneOrTwo(e.Result == events.OK)).text("status_code", string(e.Result))
	}
	if e.Type == events.Alert {
		o = o.open("is_alert", "true")
	}
	return append(quote(o.key("raw_data"), e.line), '}')
}

// oneOrTwo is how OCSF numbers allowed or denied, and success or failure.
func oneOrTwo(good bool) int64 {
	if good {
		return 1
	}
	return 2
}

var (
	cefHeader    = strings.NewReplacer(`\`, `\\`, `|`, `\|`, "\n", " ")
	cefExtension = strings.NewReplacer(`\`, `\\`, `=`, `\=`, "\n", `\n`)
)

// cef writes ArcSight's Common Event Format.
func cef(b []byte, e *entry) []byte {
	b = append(b, "CEF:0|Sermo|sermo|"...)
	for _, field := range []string{e.Version, string(e.Type), e.title(), [...]string{"1", "5", "8"}[e.severity]} {
		b = append(append(b, cefHeader.Replace(field)...), '|')
	}
	b = strconv.AppendUint(append(b, "externalId="...), e.Seq, 10)
	b = strconv.AppendInt(append(b, " rt="...), e.Time.UnixMilli(), 10)
	add := func(key, value string) {
		if value != "" {
			b = append(append(append(append(b, ' '), key...), '='), cefExtension.Replace(value)...)
		}
	}
	add("cs1Label=origin cs1", e.origin)
	add("cs2Label=request cs2", e.Request)
	add("cs3Label=source cs3", string(e.Source))
	add("dvchost", e.Host)
	add("destinationServiceName", e.Service)
	add("act", string(e.Action))
	add("outcome", string(e.Result)+decision(e.Event))
	if a := e.Actor; a != nil {
		add("suser", events.Printable(a.User))
		add("suid", strconv.FormatUint(uint64(a.UID), 10))
		add("spid", strconv.Itoa(a.PID))
	}
	add("msg", e.summary())
	add("rawEvent", string(e.line))
	return b
}
