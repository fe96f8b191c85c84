package config

import (
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"

	"sermo/events"
)

// Delivery says where events are sent.
type Delivery struct {
	Sinks   Sinks    `yaml:"sinks,omitempty"`
	Traces  *Traces  `yaml:"traces,omitempty"`
	Metrics *Metrics `yaml:"metrics,omitempty"`
}

// Metrics opens a port for Prometheus to scrape.
type Metrics struct {
	Listen Address `yaml:"listen"`
}

func (m *Metrics) validate() error { return required(choice{"listen", m.Listen != ""}) }

// Traces sends spans to an OpenTelemetry collector.
type Traces struct {
	OTLP        Endpoint `yaml:"otlp"`
	Credentials `yaml:",inline"`
}

// TracesSink is the name under which traces appear among the sinks.
const TracesSink = "traces"

func (t *Traces) validate() error {
	if err := required(choice{"otlp", t.OTLP != ""}); err != nil {
		return err
	}
	return t.suit(string(t.OTLP))
}

// Sinks are the receivers of events, by name.
type Sinks map[string]Sink

func (all *Sinks) validate() error {
	writers := map[Path]string{}
	for _, name := range slices.Sorted(maps.Keys(*all)) {
		file := (*all)[name].File
		if name == TracesSink {
			return At(errors.New("this name is kept for the top-level traces; choose another"), name)
		}
		if other, taken := writers[file]; taken && file != "" {
			return At(fmt.Errorf("sink %q already writes this file", other), name, "file")
		}
		writers[file] = name
	}
	return nil
}

// Sink is one receiver of events.
type Sink struct {
	File        Path      `yaml:"file,omitempty"`
	Syslog      SyslogURL `yaml:"syslog,omitempty"`
	HEC         Endpoint  `yaml:"hec,omitempty"`
	OTLP        Endpoint  `yaml:"otlp,omitempty"`
	Webhook     Endpoint  `yaml:"webhook,omitempty"`
	WebhookFile Path      `yaml:"webhook_file,omitempty"` // holds the URL, which is often a secret

	Format      SinkFormat `yaml:"format,omitempty"`
	Filter      SinkFilter `yaml:"filter,omitempty"`
	Framing     Framing    `yaml:"framing,omitempty"`
	MaxSize     Size       `yaml:"max_size,omitempty"` // of one message
	Credentials `yaml:",inline"`
}

// IsWebhook reports whether the sink is read by people rather than stored.
func (s Sink) IsWebhook() bool { return s.Webhook != "" || s.WebhookFile != "" }

func (s *Sink) validate() error {
	if err := exactlyOne(chosen(
		choice{"file", s.File != ""}, choice{"syslog", s.Syslog != ""}, choice{"hec", s.HEC != ""},
		choice{"otlp", s.OTLP != ""}, choice{"webhook", s.Webhook != ""}, choice{"webhook_file", s.WebhookFile != ""},
	), "a sink has one of file, syslog, hec, otlp, webhook and webhook_file"); err != nil {
		return err
	}
	scheme, _ := s.Syslog.Split()
	switch {
	case s.Framing != "" && scheme != "tcp" && scheme != "tls":
		return At(errors.New("only syslog over tcp or tls has a framing"), "framing")
	case s.MaxSize != 0 && s.MaxSize < 2048:
		return At(errors.New("must be at least 2KiB"), "max_size")
	case s.HEC != "" && s.TokenFile == "":
		return errors.New("hec needs a token_file")
	case s.WebhookFile != "":
		return s.suit("https://") // checked again once the file is read
	}
	return s.suit(string(s.Syslog) + string(s.HEC+s.OTLP+s.Webhook))
}

// Credentials are the files with which a sink and its receiver know each other.
type Credentials struct {
	TokenFile Path `yaml:"token_file,omitempty"`
	CAFile    Path `yaml:"ca_file,omitempty"` // trusted instead of the system's roots
	CertFile  Path `yaml:"cert_file,omitempty"`
	KeyFile   Path `yaml:"key_file,omitempty"`
}

// suit refuses credentials that the receiver at address would not use, or that
// would cross a network in clear.
func (c Credentials) suit(address string) error {
	u, err := url.Parse(address)
	if err != nil {
		return errors.New("not a URL")
	}
	forTLS := chosen(choice{"ca_file", c.CAFile != ""}, choice{"cert_file", c.CertFile != ""}, choice{"key_file", c.KeyFile != ""})
	switch {
	case len(forTLS) > 0 && u.Scheme != "https" && u.Scheme != "tls":
		return At(errors.New("it would go unused without an https:// or tls:// address"), forTLS[0])
	case (c.CertFile == "") != (c.KeyFile == ""):
		return errors.New("cert_file and key_file go together")
	case c.TokenFile == "" || u.Scheme == "https" || u.Scheme == "http" && IsLoopback(u.Hostname()):
		return nil
	case u.Scheme == "http":
		return At(errors.New("the token would cross the network in clear; use https://"), "token_file")
	}
	return At(errors.New("only hec, otlp and webhook take a token"), "token_file")
}

// IsLoopback reports whether a host's name or address can only mean this machine.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// ReadRoots reads a file of certificates to trust. No file gives nil, the system's.
func ReadRoots(file Path) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil
	}
	roots := x509.NewCertPool()
	pem, err := ReadFile(string(file))
	if err == nil && !roots.AppendCertsFromPEM([]byte(strings.TrimLeft(string(pem), "\uFEFF \t"))) {
		err = fmt.Errorf("%s holds no PEM certificate", file)
	}
	return roots, err
}

// Endpoint is an http or https URL that takes events. No error repeats it.
type Endpoint string

func (e *Endpoint) validate() error {
	u, err := url.Parse(string(*e))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("not a URL such as https://logs.example:4318")
	}
	if u.User != nil {
		return errors.New("a URL cannot hold a user or password; put the secret in a token_file")
	}
	return nil
}

// Check holds a URL that came from a file to the rules for one in the configuration.
func (e Endpoint) Check(c Credentials) error {
	if err := e.validate(); err != nil {
		return err
	}
	return c.suit(string(e))
}

// SyslogURL is tcp://HOST:PORT, tls://HOST:PORT or unix:///PATH.
type SyslogURL string

// Split returns the scheme, in lower case, and the address or path.
func (s SyslogURL) Split() (scheme, address string) {
	scheme, address, _ = strings.Cut(string(s), "://")
	return strings.ToLower(scheme), address
}

func (s *SyslogURL) validate() error {
	switch scheme, address := s.Split(); {
	case scheme == "udp":
		return errors.New("udp loses events without saying so; use tcp://, tls:// or unix://")
	case scheme == "unix" && strings.HasPrefix(address, "/"):
		return nil
	case (scheme == "tcp" || scheme == "tls") && !strings.Contains(address, "@") && new(Address(address)).validate() == nil:
		return nil
	}
	return errors.New("not an address such as tls://siem.example:6514, tcp://siem.example:514 or unix:///dev/log")
}

// SinkFormat is how a sink spells an event. It is native by default.
type SinkFormat string

// The formats.
const (
	FormatNative SinkFormat = "native"
	FormatOCSF   SinkFormat = "ocsf"
	FormatCEF    SinkFormat = "cef"
)

// Values implements Enum.
func (SinkFormat) Values() []string {
	return Strings([]SinkFormat{FormatNative, FormatOCSF, FormatCEF})
}

// Framing is how syslog messages are told apart in a stream (RFC 6587).
type Framing string

// The framings.
const (
	FramingOctets Framing = "octets" // each starts with its length
	FramingLines  Framing = "lines"  // each ends with a line feed
)

// Values implements Enum.
func (Framing) Values() []string { return Strings([]Framing{FramingOctets, FramingLines}) }

// SinkFilter passes the events that meet all of its conditions.
type SinkFilter struct {
	Types       []EventType `yaml:"types,omitempty"`
	Services    []string    `yaml:"services,omitempty"`
	MinSeverity Severity    `yaml:"min_severity,omitempty"`
}

func (f *SinkFilter) validate() error {
	if f.Types != nil && len(f.Types) == 0 || f.Services != nil && len(f.Services) == 0 {
		return errors.New("an empty list would pass nothing; leave it out to pass everything")
	}
	return nil
}

// EventType is a type of event.
type EventType events.Type

// Values implements Enum.
func (EventType) Values() []string { return Strings(events.Types) }

// Severity is how much attention an event deserves.
type Severity string

// Values implements Enum. They go from least to most.
func (Severity) Values() []string { return []string{"info", "warning", "error"} }
