package sink

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"strings"

	"sermo/config"
	"sermo/events"
)

// toOTLP is the route to a collector's /v1/logs or /v1/traces, in OTLP's JSON. The
// resource is the sender; each record names the version that wrote its event.
func toOTLP(c credentials, signal, origin string, encode encoder) route {
	if path := "/v1/" + signal; !strings.HasSuffix(c.url.Path, path) {
		c.url = c.url.JoinPath(path)
	}
	kind, records := "Logs", "logRecords"
	if signal == "traces" {
		kind, records = "Spans", "spans"
	}
	host, _ := os.Hostname()
	before := object("{").open("resource"+kind, `[{"resource":{"attributes":[`).
		attribute("service.name", "sermo").attribute("service.version", events.Version()).
		attribute("service.instance.id", origin).attribute("host.name", events.Clip(host)).end("]}").
		open("scope"+kind, `[{"scope":{"name":"sermo"}`).open(records, "[")
	return post(&poster{credentials: c, before: string(before), between: ",", after: "]}]}]}", accepted: otlpAccepted}, "Bearer", encode)
}

// otlpAccepted reads a partial success, which the protocol forbids to retry.
func otlpAccepted(answer []byte) (uint64, string, error) {
	var reply struct {
		PartialSuccess struct {
			RejectedLogRecords, RejectedSpans json.Number
			ErrorMessage                      string
		}
	}
	if json.Unmarshal(answer, &reply) != nil && strings.HasPrefix(trim(answer), "<") {
		return 0, "", errors.New("the answer is a web page, not a collector's; check the URL")
	}
	partial := reply.PartialSuccess
	logs, _ := partial.RejectedLogRecords.Int64()
	spans, _ := partial.RejectedSpans.Int64()
	return uint64(max(0, logs, spans)), partial.ErrorMessage, nil
}

func toLogs(spec config.Sink, c credentials, origin string) route {
	body := quoted(formatOf(spec))
	return toOTLP(c, "logs", origin, func(b []byte, e *entry) ([]byte, error) {
		o := object(append(b, '{')).digits("timeUnixNano", e.Time.UnixNano()).text("eventName", "sermo."+string(e.Type)).
			int("severityNumber", [...]int64{9, 13, 17}[e.severity]).text("severityText", [...]string{"INFO", "WARN", "ERROR"}[e.severity])
		if e.Request != "" {
			o = o.text("traceId", traceID(traceOf(e.Event))).text("spanId", spanID(e.origin, e.Request))
		}
		o = o.attributes(e).attribute("sermo.type", string(e.Type)).attribute("sermo.result", string(e.Result)).end("]")
		return append(body(o.open("body", `{"stringValue":`), e), "}}"...), nil
	})
}

// attributes opens a record's list of them, with those that all records have.
func (o object) attributes(e *entry) object {
	return o.open("attributes", "[").
		attribute("sermo.origin", e.origin).count("sermo.seq", int64(e.Seq)).attribute("sermo.version", e.Version).
		attribute("sermo.request", e.Request).attribute("sermo.service", e.Service).attribute("sermo.action", string(e.Action)).
		attribute("sermo.plan", e.Plan).attribute("sermo.run", e.Run)
}

func (o object) attribute(key, value string) object {
	if value == "" {
		return o
	}
	return o.item().text("key", key).open("value", "{").text("stringValue", value).end("}}")
}

func (o object) count(key string, n int64) object {
	return o.item().text("key", key).open("value", "{").digits("intValue", n).end("}}")
}

// Ids are hashes of what they name, so a span that is sent twice is the same span,
// and a log record can point at its request's.

func traceID(of string) string { return hashID(of, 16) }

func spanID(origin, of string) string { return hashID(origin+" "+of, 8) }

func hashID(name string, size int) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:size])
}
