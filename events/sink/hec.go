package sink

import (
	"cmp"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"sermo/config"
)

// toHEC is the route to Splunk's HTTP Event Collector. The token decides the index.
func toHEC(spec config.Sink, c credentials) route {
	if strings.Trim(c.url.Path, "/") == "" {
		c.url.Path = "/services/collector/event"
	}
	value, sourcetype := valueOf(spec), "sermo:"+string(cmp.Or(spec.Format, config.FormatNative))
	return post(&poster{credentials: c, between: "\n", accepted: hecAccepted}, "Splunk", func(b []byte, e *entry) ([]byte, error) {
		b = strconv.AppendFloat(append(b, `{"time":`...), float64(e.Time.UnixMilli())/1000, 'f', 3, 64)
		o := object(b).text("host", e.Host).text("source", "sermo").text("sourcetype", sourcetype).open("fields", "{").
			text("sermo_origin", e.origin).digits("sermo_seq", int64(e.Seq)).text("sermo_version", e.Version).end("}")
		return append(value(o.key("event"), e), '}'), nil
	})
}

// hecAccepted tells the collector's 200 from that of, say, a proxy's login page.
func hecAccepted(answer []byte) (uint64, string, error) {
	var reply struct{ Code int }
	if len(answer) > 0 && (json.Unmarshal(answer, &reply) != nil || reply.Code != 0 && reply.Code < 24) { // from 24, "taken, but nearly full"
		return 0, "", errors.New("the answer is not an event collector's; check the URL")
	}
	return 0, "", nil
}
