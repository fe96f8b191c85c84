package config

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"strings"
)

// Nats is the settings of the embedded NATS servers.
type Nats struct {
	Subscribers *Subscribers `yaml:"subscribers,omitempty"`
	Fleet       Fleet        `yaml:"fleet,omitempty"`
}

// Subscribers opens the stream to NATS clients.
type Subscribers struct {
	Listen Address               `yaml:"listen"`
	Users  map[string]Subscriber `yaml:"users"`
	TLS    *ServerTLS            `yaml:"tls,omitempty"`
}

// Subscriber is one user of the stream, with one durable position.
type Subscriber struct {
	PasswordFile Path `yaml:"password_file"`
}

// ServerTLS is a certificate chain and its key, both in PEM.
type ServerTLS struct {
	Cert Path `yaml:"cert"`
	Key  Path `yaml:"key"`
}

const (
	maxSubscribers = 64
	maxPassword    = 1024
)

func (s *Subscribers) validate() error {
	host, port, _ := net.SplitHostPort(string(s.Listen))
	switch {
	case strings.Trim(port, "0") == "":
		return At(errors.New("needs an address and a port, such as 127.0.0.1:4222"), "listen")
	case s.TLS == nil && !IsLoopback(host):
		return At(fmt.Errorf("%s is not loopback, so passwords and events would cross the network in clear; add tls: {cert: FILE, key: FILE}", s.Listen), "listen")
	case len(s.Users) == 0 || len(s.Users) > maxSubscribers:
		return At(fmt.Errorf("needs 1 to %d users, as in {siem: {password_file: /etc/sermo/siem.pass}}", maxSubscribers), "users")
	}
	for name := range s.Users {
		if strings.Contains(name, ".") {
			return At(errors.New("the name is also that of a NATS consumer, which cannot hold a dot"), "users", name)
		}
	}
	return nil
}

func (s *Subscriber) validate() error {
	if s.PasswordFile == "" {
		return errors.New("needs a password_file")
	}
	return nil
}

// Password reads the user's password, without the space around it.
func (s Subscriber) Password() (string, error) {
	text, err := ReadFile(string(s.PasswordFile))
	if err != nil {
		return "", errors.New("cannot read " + err.Error()) // not wrapped: the configuration is at fault, not that file
	}
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if len(text) == 0 || len(text) > maxPassword || bytes.ContainsAny(text, "\r\n") {
		return "", fmt.Errorf("%s has to hold one line, a password of up to %d bytes", s.PasswordFile, maxPassword)
	}
	return string(text), nil
}

func (t *ServerTLS) validate() error {
	if t.Cert == "" || t.Key == "" {
		return errors.New("needs both cert and key")
	}
	return nil
}
