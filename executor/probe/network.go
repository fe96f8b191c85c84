package probe

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"syscall"
	"time"

	"sermo/config"
	"sermo/events"
)

// maxReply is how far into a reply the expected text is looked for.
const maxReply = 1 << 20

// refusal sorts a failure to talk. A peer that is absent or hangs up is a "no".
// Anything else, such as a name that does not resolve, says nothing of the peer.
func refusal(err error) (bool, string, error) {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // its own text repeats the URL, secrets and all
	}
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	absent := []error{syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.EPIPE, syscall.ENOENT, io.EOF, io.ErrUnexpectedEOF}
	if badCertificate || slices.ContainsFunc(absent, func(target error) bool { return errors.Is(err, target) }) {
		return false, err.Error(), nil
	}
	return false, "", err
}

func converse(ctx context.Context, network, address string, p *config.Probe) (bool, string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return refusal(err)
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	if err = conn.SetDeadline(deadline); err == nil && p.Send != "" {
		_, err = io.WriteString(conn, p.Send)
	}
	if err != nil {
		return refusal(err)
	}
	return expect(conn, p.Expect, address+" answers")
}

// expect reads until it has seen want.
func expect(r io.Reader, want, detail string) (bool, string, error) {
	var reply []byte
	for searched := 0; !bytes.Contains(reply[searched:], []byte(want)); {
		searched = max(0, len(reply)-len(want))
		reply = slices.Grow(reply, 4096)
		n, err := r.Read(reply[len(reply):cap(reply)])
		if reply = reply[:len(reply)+n]; n > 0 && len(reply) < maxReply || n == 0 && err == nil {
			continue
		}
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			err = nil
		}
		return false, fmt.Sprintf("%s, but not with %q", detail, want), err
	}
	return true, detail, nil
}

func tlsConfig(p *config.Probe) (*tls.Config, error) {
	roots, err := config.ReadRoots(p.CA)
	return &tls.Config{ServerName: p.ServerName, RootCAs: roots}, err
}

// get uses no proxy and follows no redirect: the question is about this server.
func get(ctx context.Context, p *config.Probe) (bool, string, error) {
	trust, err := tlsConfig(p)
	if err != nil {
		return false, "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, string(p.HTTP), nil)
	if err != nil {
		return refusal(err)
	}
	request.Header.Set("User-Agent", "sermo/"+events.Version())
	client := http.Client{
		Transport:     &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return refusal(err)
	}
	defer response.Body.Close()
	detail := request.URL.Host + " answers " + response.Status
	if code := response.StatusCode; p.Status != 0 && code != int(p.Status) || p.Status == 0 && code >= 400 {
		return false, detail, nil
	}
	return expect(response.Body, p.Expect, detail)
}

func certificate(ctx context.Context, p *config.Probe) (bool, string, error) {
	trust, err := tlsConfig(p)
	if err != nil {
		return false, "", err
	}
	conn, err := (&tls.Dialer{Config: trust}).DialContext(ctx, "tcp", string(p.TLS))
	if err != nil {
		return refusal(err)
	}
	defer conn.Close()
	chain := conn.(*tls.Conn).ConnectionState().VerifiedChains[0]
	first := slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	days := int(time.Until(first.NotAfter).Hours() / 24)
	detail := fmt.Sprintf("the certificate of %s expires in %s, on %s",
		cmp.Or(first.Subject.CommonName, string(p.TLS)), events.Count(days, "day"), first.NotAfter.Format(time.DateOnly))
	return days >= int(p.MinDays), detail, nil
}
