// Package modeltest is a scripted model behind the wire formats of Anthropic,
// OpenAI and Ollama. It uses none of their SDKs, and like the real servers it
// refuses a conversation in which a tool call has no answer.
package modeltest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Providers lists the formats that a Server speaks, all at once.
var Providers = []string{"anthropic", "openai", "ollama"}

// Each reply reports that it took this many tokens.
const (
	InputTokens  = 1000
	OutputTokens = 50
)

// Call is a tool call, with its input as JSON.
type Call struct{ Name, Input string }

// Turn is what the server does with one request.
type Turn struct {
	Text    string
	Calls   []Call
	CutOff  bool
	Refused bool // Ollama has no way to say so
	NoUsage bool

	Status    int // an error, with Text as its message and ErrorType as its type
	ErrorType string
	Header    http.Header
	Raw       string // the whole body, in place of any other
	Hang      bool   // until the client gives up
	Drop      bool   // the connection, half-way through the body

	// React, if set, makes the turn from the request.
	React func(Request) Turn
}

// Use is a turn that calls one tool.
func Use(tool, input string) Turn { return Turn{Calls: []Call{{tool, input}}} }

// Propose is a turn that proposes a plan of one step.
func Propose(goal, capability, args string) Turn {
	return Use("propose_plan", fmt.Sprintf(`{"goal":%q,"steps":[{"capability":%q,"args":%s}]}`, goal, capability, args))
}

// Finish is the turn that ends a run.
func Finish(met bool, summary string) Turn {
	return Use("finish", fmt.Sprintf(`{"met":%t,"summary":%q}`, met, summary))
}

// Request is what a client sent, in whichever format.
type Request struct {
	Header    http.Header
	Body      string
	Model     string
	MaxTokens int
	Tools     map[string]json.RawMessage // their schemas
	Answers   []string                   // to the calls of the last reply
}

// Server plays its turns in order.
type Server struct {
	url string

	mu       sync.Mutex
	turns    []Turn
	requests []Request
}

// New starts a server on loopback, which ends with the test. A request that is
// malformed, or that the script has no turn for, fails the test.
func New(t testing.TB, turns ...Turn) *Server {
	s := &Server{turns: turns}
	mux := http.NewServeMux()
	for path, f := range map[string]format{"/v1/messages": anthropic{}, "/v1/chat/completions": openAI{}, "/api/chat": ollama{}} {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			turn, n, err := s.take(f, r)
			if err != nil {
				t.Errorf("request %d to the model: %v", n, err)
				turn = Turn{Status: http.StatusBadRequest, Text: err.Error()}
			}
			turn.play(f, n, w, r)
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.url = server.URL
	return s
}

// BaseURL is where a provider's client finds the server.
func (s *Server) BaseURL(provider string) string {
	if provider == "openai" {
		return s.url + "/v1"
	}
	return s.url
}

// Flags points sermo run, or sermo tui, at the server.
func (s *Server) Flags(provider string) []string {
	return []string{"--provider", provider, "--model", "scripted", "--base-url", s.BaseURL(provider)}
}

// Requests returns those that have come so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *Server) take(f format, r *http.Request) (turn Turn, n int, err error) {
	body, _ := io.ReadAll(r.Body) // half a body does not parse
	request := Request{Header: r.Header, Body: string(body), Tools: map[string]json.RawMessage{}}
	err = f.read(&request)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
	if n = len(s.requests); err != nil || n > len(s.turns) {
		return turn, n, cmp.Or(err, fmt.Errorf("the script has ended, and the answers are %q", request.Answers))
	}
	if turn = s.turns[n-1]; turn.React != nil {
		turn = turn.React(request)
	}
	return turn, n, nil
}

func (t Turn) play(f format, n int, w http.ResponseWriter, r *http.Request) {
	if t.Hang {
		<-r.Context().Done()
		return
	}
	reply := f.reply(t, n)
	if t.Status != 0 {
		reply = f.failure(cmp.Or(t.ErrorType, "api_error"), t.Text)
	}
	body := cmp.Or(t.Raw, reply)
	maps.Copy(w.Header(), t.Header)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	w.WriteHeader(cmp.Or(t.Status, http.StatusOK))
	if t.Drop {
		body = body[:len(body)/2]
	}
	_, _ = io.WriteString(w, body)
}
