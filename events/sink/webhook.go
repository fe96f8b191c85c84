package sink

import (
	"fmt"
	"net/http"
	"strings"

	"sermo/config"
	"sermo/events"
)

// slackText keeps outside text from becoming a link, or a mention of everyone.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// toWebhook is the route that posts one event at a time, for a person. Slack shows
// the body's text. The headers have ntfy show its title and message.
func toWebhook(spec config.Sink, c credentials) route {
	header := http.Header{"X-Template": {"yes"}, "X-Title": {"{{.title}}"}, "X-Message": {"{{.message}}"}}
	value := valueOf(spec)
	r := post(&poster{credentials: c, header: header, secret: c.url.Path + " " + c.url.EscapedPath()}, "Bearer", func(b []byte, e *entry) ([]byte, error) {
		title, message := events.Printable(e.Host+": "+e.title()), events.Clip(e.summary())
		if e.part > 0 {
			title += fmt.Sprintf(" (%d/%d)", e.part, e.of)
		}
		o := object(append(b, '{')).text("text", slackText.Replace(title+"\n"+message)).open("mrkdwn", "false").open("unfurl_links", "false").
			text("title", title)
		o = object(quote(o.key("message"), message)).text("origin", e.origin).uint("seq", e.Seq).text("version", e.Version)
		return append(value(o.key("event"), e), '}'), nil
	})
	r.maxBatch, r.maxSize = 1, 32000 // ntfy reads up to 32 KiB of JSON
	return r
}
