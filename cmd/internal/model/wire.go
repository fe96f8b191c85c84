package model

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"sermo/events"
	"sermo/events/redact"
)

const maxBody = 4 << 20

var errTooLong = errors.New("the reply is longer than 4 MiB")

// wire carries every SDK's requests, so that a fault means the same whichever
// met it, and no server can hand the key back to be shown or recorded.
type wire struct {
	transport http.RoundTripper
	last      exchange
}

// exchange is how one request went.
type exchange struct {
	status int
	header http.Header
	body   string
	err    error
}

// client follows no redirect, since the key would go along.
func (w *wire) client() *http.Client {
	return &http.Client{Transport: w, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func (w *wire) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.transport.RoundTrip(request)
	if w.last.err = err; err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody+1))
	if _ = response.Body.Close(); len(body) > maxBody {
		err = errTooLong
	}
	if w.last = (exchange{response.StatusCode, response.Header, Mask(string(body)), err}); err != nil {
		return nil, err
	}
	response.Body, response.ContentLength = io.NopCloser(strings.NewReader(w.last.body)), int64(len(w.last.body))
	return response, nil
}

// Fault is a failed attempt.
type Fault struct {
	Brief      string // fit for the log
	Detail     string // the server's own words, which may quote the prompt
	Passing    bool   // another attempt may succeed
	RetryAfter time.Duration
}

func (f *Fault) Error() string { return f.Brief }

// fault explains an exchange of which the SDK made err.
func (x exchange) fault(err error, timeout time.Duration) *Fault {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](x.err)
	switch {
	case errors.Is(x.err, context.DeadlineExceeded):
		return &Fault{Brief: "no answer in " + events.Span(timeout), Detail: "--attempt-timeout sets that", Passing: true}
	case x.err != nil:
		return &Fault{Brief: x.err.Error(), Passing: !untrusted && !errors.Is(x.err, errTooLong)}
	case x.status == 0:
		return &Fault{Brief: "the request could not be made", Detail: redact.Clean(fmt.Sprint(err))}
	case x.status == http.StatusOK:
		return &Fault{Brief: "the answer is not in the provider's format", Detail: redact.Clean(fmt.Sprint(err)) + "\ncheck --provider and --base-url"}
	}
	// Anthropic and OpenAI send an object under "error", and Ollama a string.
	var object struct {
		Error struct{ Message, Type string }
	}
	var plain struct{ Error string }
	_, _ = json.Unmarshal([]byte(x.body), &object), json.Unmarshal([]byte(x.body), &plain)

	f := &Fault{
		Brief:      strings.TrimSpace(fmt.Sprint("HTTP ", x.status, " ", http.StatusText(x.status))),
		Detail:     redact.Clean(strings.TrimSpace(cmp.Or(object.Error.Message, plain.Error, x.body))),
		RetryAfter: retryAfter(x.header),
	}
	switch x.status {
	case http.StatusRequestTimeout, http.StatusConflict:
		f.Passing = true
	case http.StatusTooManyRequests:
		f.Passing = object.Error.Type != "insufficient_quota" // that takes money, not time
	default:
		f.Passing = x.status >= http.StatusInternalServerError && x.status != http.StatusNotImplemented
	}
	if told, err := strconv.ParseBool(x.header.Get("X-Should-Retry")); err == nil {
		f.Passing = told
	}
	return f
}

// retryAfter reads seconds or a date (RFC 9110, 10.2.3), or the vendors' milliseconds.
func retryAfter(header http.Header) time.Duration {
	if d, err := time.ParseDuration(header.Get("Retry-After-Ms") + "ms"); err == nil {
		return d
	}
	if d, err := time.ParseDuration(header.Get("Retry-After") + "s"); err == nil {
		return d
	}
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(date)
	}
	return 0
}
