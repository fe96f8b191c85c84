// Package model holds a conversation with a provider's model, in that provider's own
// tool calling.
package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ollama/ollama/envconfig"

	"sermo/config"
)

// Tool is what a model is told of a tool.
type Tool struct {
	Name, Description string
	Schema            json.RawMessage
}

// Call is a model's wish to use a tool. Its Input may not be valid JSON.
type Call struct {
	ID, Name string
	Input    json.RawMessage
}

// Answer is the result of a Call.
type Answer struct {
	Call
	Text   string
	Failed bool
}

// Reply is one turn of the model.
type Reply struct {
	Text            string
	Calls           []Call
	Stop            string // why it ended, in the provider's word
	CutOff, Refused bool   // such a reply is not kept in the conversation

	InputTokens, OutputTokens int
}

// Dialect is a conversation in one provider's own types, so that what the model
// sent, its reasoning included, goes back to it unchanged.
type Dialect interface {
	// Tell adds a message of the user.
	Tell(text string)
	// Answer adds the answers to all calls of the last reply.
	Answer([]Answer)
	// Next asks for the model's next reply, once.
	Next(ctx context.Context, maxTokens int) (Reply, error)
}

// An Opener starts a conversation that makes all its requests with client.
type Opener func(c *Choice, client *http.Client, system string, tools []Tool) (Dialect, error)

type provider struct {
	keyVariable, urlVariable string
	baseURL, model           string // the defaults
}

func providers() map[string]provider {
	return map[string]provider{
		"anthropic": {"ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "https://api.anthropic.com", "claude-sonnet-5-5"},
		"openai":    {"OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1", "gpt-5.5"},
		"ollama":    {},
	}
}

// Choice is a model, and the way to it.
type Choice struct {
	Provider, Model string
	Base            *url.URL
	Key             string
}

// Choose fills in what is empty from the environment and the provider's defaults.
// It contacts nobody.
func Choose(name, model, baseURL string) (*Choice, error) {
	name = strings.ToLower(cmp.Or(name, os.Getenv("SERMO_PROVIDER")))
	if name == "" && baseURL != "" { // a key is never sent to a server on a guess
		return nil, errors.New("cannot tell which API the base URL speaks\ngive --provider anthropic, openai or ollama; most compatible servers speak openai")
	}
	if name = cmp.Or(name, onlyWithKey()); name == "" {
		return nil, errors.New("cannot tell which model to use\ngive --provider anthropic, openai or ollama, or set one of ANTHROPIC_API_KEY and OPENAI_API_KEY")
	}
	if err := config.OneOf("provider", name, slices.Sorted(maps.Keys(providers()))); err != nil {
		return nil, err
	}
	p := providers()[name]
	c := &Choice{Provider: name, Model: cmp.Or(model, os.Getenv("SERMO_MODEL"), p.model), Key: p.key()}
	if baseURL = cmp.Or(baseURL, os.Getenv(p.urlVariable), p.baseURL); baseURL == "" {
		baseURL = envconfig.ConnectableHost().String() // from OLLAMA_HOST
	}
	var err error
	switch c.Base, err = url.Parse(baseURL); {
	case err != nil || c.Base.Host == "" || c.Base.Scheme != "http" && c.Base.Scheme != "https" || c.Base.User != nil || c.Base.RawQuery != "":
		return nil, errors.New("cannot use the base URL\ngive one such as http://127.0.0.1:8000/v1, with no password or query")
	case c.Model == "":
		return nil, fmt.Errorf("%s has no default model\ngive --model NAME, for one that supports tools", name)
	case c.Key == "" && baseURL == p.baseURL:
		return nil, fmt.Errorf("cannot use %s without a key\nset %s", name, p.keyVariable)
	case c.Key != "" && c.Base.Scheme == "http" && !config.IsLoopback(c.Base.Hostname()):
		return nil, fmt.Errorf("cannot send %s to %s unencrypted\nuse https, or unset the key", p.keyVariable, c.Base.Host)
	}
	return c, nil
}

// onlyWithKey returns the provider whose key is set, if there is just one.
func onlyWithKey() (only string) {
	for name, p := range providers() {
		if p.key() == "" {
			continue
		}
		if only != "" {
			return ""
		}
		only = name
	}
	return only
}

func (p provider) key() string { return strings.TrimSpace(os.Getenv(p.keyVariable)) }

// placeholders are the ordinary words that people give as the key of a server that needs none.
var placeholders = []string{"anything", "ignored", "ollama", "placeholder", "unused", "whatever"}

// Mask takes every provider's API key out of text. One of under six characters
// is a placeholder too, and would turn up inside other words.
func Mask(text string) string {
	for _, p := range providers() {
		if key := p.key(); len(key) >= 6 && !slices.Contains(placeholders, strings.ToLower(key)) {
			text = strings.ReplaceAll(text, key, "[redacted]")
		}
	}
	return text
}

// Chat is a conversation with one model. It is for one goroutine.
type Chat struct {
	Dialect
	wire   *wire
	choice *Choice
}

// Open starts a conversation. It contacts nobody.
func (c *Choice) Open(open Opener, system string, tools []Tool) (Chat, error) {
	w := &wire{transport: http.DefaultTransport}
	if config.IsLoopback(c.Base.Hostname()) { // the key may be in clear, so no proxy is to see it
		w.transport = &http.Transport{ForceAttemptHTTP2: true}
	}
	d, err := open(c, w.client(), system, tools)
	return Chat{d, w, c}, err
}

// Next makes one attempt at the model's next reply. Its error is a *Fault.
func (c Chat) Next(ctx context.Context, maxTokens int, timeout time.Duration) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c.wire.last = exchange{}
	reply, err := c.Dialect.Next(ctx, maxTokens)
	if err != nil || c.wire.last.status != http.StatusOK {
		fault := c.wire.last.fault(err, timeout)
		fault.Detail = strings.TrimSpace(fault.Detail + "\n" + c.choice.advice(c.wire.last.status))
		return Reply{}, fault
	}
	reply.InputTokens, reply.OutputTokens = max(0, reply.InputTokens), max(0, reply.OutputTokens)
	return reply, nil
}

// advice says which setting an HTTP status points to, if any.
func (c *Choice) advice(status int) string {
	switch variable := providers()[c.Provider].keyVariable; {
	case status/100 == 3:
		return c.Base.Host + " redirects, and redirects are refused; give the final address as --base-url"
	case status == http.StatusUnauthorized && variable == "":
		return c.Base.Host + " wants a key, and --provider " + c.Provider + " sends none"
	case status == http.StatusUnauthorized:
		return c.Base.Host + " wants a valid key in " + variable
	case status == http.StatusNotFound:
		return c.Base.Host + " has no such model or path; check --model and --base-url, which usually ends in /v1 for openai and for no other"
	}
	return ""
}

// Keep reports whether a reply belongs in the conversation. Providers refuse an
// empty turn, and a call that has no answer.
func (r Reply) Keep() bool {
	return !r.CutOff && !r.Refused && (strings.TrimSpace(r.Text) != "" || len(r.Calls) > 0)
}
