package sink

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"sermo/events"
	"sermo/events/redact"
)

// poster sends each batch as the body of one POST.
type poster struct {
	credentials
	header                 http.Header
	before, between, after string // the messages
	secret                 string // beside the token, what no error may repeat
	// accepted, if set, judges the body of an answer whose status is 2xx.
	accepted func(answer []byte) (dropped uint64, why string, err error)

	transport *http.Transport
}

// post returns the route to p. scheme goes before a token that names none itself.
func post(p *poster, scheme string, encode encoder) route {
	if p.header == nil {
		p.header = http.Header{}
	}
	p.header.Set("Content-Type", "application/json")
	p.header.Set("User-Agent", "sermo/"+events.Version())
	if strings.Contains(p.token, " ") {
		p.header.Set("Authorization", p.token)
	} else if p.token != "" {
		p.header.Set("Authorization", scheme+" "+p.token)
	}
	p.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: p.tls, IdleConnTimeout: time.Minute}
	return route{output: p, encode: encode, maxSize: 512 << 10, maxBatch: 1000, acknowledged: true}
}

// refusal is an answer other than "all taken".
type refusal struct {
	text       string
	ofContent  bool   // it may be one event that the receiver objects to
	dropped    uint64 // it took the batch, but threw this many away
	retryAfter time.Duration
}

func (r *refusal) Error() string { return r.text }

// send uses the transport directly, so no redirect is followed: it would take the
// token, or the events, somewhere that nobody configured.
func (p *poster) send(ctx context.Context, messages [][]byte) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url.String(), bytes.NewReader(p.body(messages)))
	if err != nil {
		return p.broke(err)
	}
	request.Header = p.header
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return p.broke(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if err != nil {
		return p.broke(err)
	}
	return p.judge(response, answer)
}

func (p *poster) body(messages [][]byte) []byte {
	size := len(p.before) + len(p.after)
	for _, m := range messages {
		size += len(m) + len(p.between)
	}
	b := append(make([]byte, 0, size), p.before...)
	for i, m := range messages {
		if i > 0 {
			b = append(b, p.between...)
		}
		b = append(b, m...)
	}
	return append(b, p.after...)
}

func (p *poster) judge(response *http.Response, answer []byte) error {
	status := response.StatusCode
	r := &refusal{
		text:       strings.TrimSpace(fmt.Sprintf("%s answered %d %s", p.url.Host, status, http.StatusText(status))),
		retryAfter: retryAfter(response.Header.Get("Retry-After")),
	}
	switch {
	case status/100 == 2 && p.accepted == nil:
		return nil
	case status/100 == 2:
		dropped, why, err := p.accepted(answer)
		if err != nil {
			return p.broke(err)
		}
		if dropped == 0 {
			return nil
		}
		r.text, r.dropped = fmt.Sprintf("%s dropped %d: %s", p.url.Host, dropped, p.clean(why)), dropped
	case status/100 == 3:
		r.text += "; redirects are not followed, so configure the final URL"
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		r.text += "; check the token"
	case status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge || status == http.StatusUnprocessableEntity:
		r.text, r.ofContent = strings.TrimSuffix(r.text+": "+p.clean(string(answer)), ": "), true
	}
	return r
}

// retryAfter reads the header in either of its forms. An hour is the most.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 64); err == nil {
		return time.Duration(min(seconds, 3600)) * time.Second
	}
	date, _ := http.ParseTime(header)
	return min(max(0, time.Until(date)), time.Hour)
}

func (p *poster) broke(cause error) error {
	return fmt.Errorf("cannot send to %s: %s", p.url.Host, p.clean(cause.Error()))
}

// clean makes a receiver's words fit to show. It removes each run of letters and
// digits in a secret apart, since an echo may escape what lies between them.
func (p *poster) clean(text string) string {
	const longest = 300
	between := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for _, word := range append([]string{p.token}, strings.FieldsFunc(p.token+" "+p.url.RawQuery+" "+p.secret, between)...) {
		if len(word) >= 4 || word != "" && word == p.token {
			text = strings.ReplaceAll(text, word, "*")
		}
	}
	text = strings.Join(strings.Fields(redact.Shapes(text)), " ")
	return events.Printable(cut(text, longest))
}

func (p *poster) settle(context.Context) error { return nil }

func (p *poster) close() { p.transport.CloseIdleConnections() }
