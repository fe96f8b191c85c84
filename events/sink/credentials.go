package sink

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"strings"

	"sermo/config"
)

// credentials are what a sink's files hold.
type credentials struct {
	url   *url.URL
	token string
	tls   *tls.Config
}

func readCredentials(spec config.Sink) (c credentials, err error) {
	endpoint := spec.HEC + spec.OTLP + spec.Webhook
	if spec.WebhookFile != "" {
		text, err := readSecret(spec.WebhookFile)
		if endpoint = config.Endpoint(text); err == nil {
			err = endpoint.Check(spec.Credentials)
		}
		if err != nil {
			return c, fmt.Errorf("cannot use webhook_file: %w", err)
		}
	}
	c.url, _ = url.Parse(string(endpoint)) // it has been checked
	if spec.TokenFile != "" {
		if c.token, err = readSecret(spec.TokenFile); err != nil {
			return c, fmt.Errorf("cannot use token_file: %w", err)
		}
	}
	c.tls = &tls.Config{MinVersion: tls.VersionTLS12}
	if c.tls.RootCAs, err = config.ReadRoots(spec.CAFile); err != nil {
		return c, fmt.Errorf("cannot use ca_file: %w", err)
	}
	if spec.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(string(spec.CertFile), string(spec.KeyFile))
		if err != nil {
			return c, fmt.Errorf("cannot use cert_file and key_file: %w", err)
		}
		c.tls.Certificates = []tls.Certificate{pair}
	}
	return c, nil
}

func readSecret(file config.Path) (string, error) {
	text, err := config.ReadFile(string(file))
	secret := trim(text)
	if err == nil && (secret == "" || len(secret) > 8192 || strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r > '~' })) {
		err = fmt.Errorf("%s must hold one line of ASCII, of up to 8192 bytes", file)
	}
	return secret, err
}

func trim(text []byte) string { return strings.TrimSpace(strings.TrimPrefix(string(text), "\uFEFF")) }
