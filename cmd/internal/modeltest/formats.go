package modeltest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// format is one provider's side of the wire.
type format interface {
	read(*Request) error
	reply(t Turn, n int) string
	failure(kind, message string) string
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// calls writes each of a turn's calls, with an id, as elements of an array.
func (t Turn) calls(n int, write func(id string, c Call) string) (elements []string) {
	for i, c := range t.Calls {
		elements = append(elements, write(fmt.Sprintf("call_%d_%d", n, i), c))
	}
	return elements
}

func (t Turn) stop(refused, cutOff, called, ended string) string {
	switch {
	case t.Refused:
		return refused
	case t.CutOff:
		return cutOff
	case len(t.Calls) > 0:
		return called
	}
	return ended
}

func (t Turn) usage(layout string) string {
	if t.NoUsage {
		return ""
	}
	return fmt.Sprintf(layout, InputTokens, OutputTokens)
}

// pairing checks that each call is answered, in order, before anything else is said.
type pairing struct {
	open, answers []string
	err           error
}

func (p *pairing) other(calls ...string) {
	if len(p.open) > 0 {
		p.err = fmt.Errorf("the calls %q have no answer", p.open)
	}
	p.open, p.answers = calls, nil
}

func (p *pairing) answer(id, text string) {
	if len(p.open) == 0 || p.open[0] != id {
		p.err = fmt.Errorf("%q answers no call", id)
		return
	}
	p.open, p.answers = p.open[1:], append(p.answers, text)
}

func (p *pairing) end(r *Request) error {
	r.Answers = p.answers
	if p.other(); r.Model == "" || r.MaxTokens <= 0 {
		return errors.New("it lacks the model or the limit on tokens")
	}
	return p.err
}

type anthropic struct{}

func (anthropic) read(r *Request) error {
	type block struct {
		Type, ID, Text, Signature string
		ToolUseID                 string `json:"tool_use_id"`
		Content                   []block
	}
	var body struct {
		Model     string
		MaxTokens int `json:"max_tokens"`
		Tools     []struct {
			Name   string
			Schema json.RawMessage `json:"input_schema"`
		}
		Messages []struct {
			Role    string
			Content []block
		}
	}
	if err := json.Unmarshal([]byte(r.Body), &body); err != nil || r.Header.Get("Anthropic-Version") == "" {
		return errors.Join(err, errors.New("it is not a request of the Messages API"))
	}
	r.Model, r.MaxTokens = body.Model, body.MaxTokens
	for _, tool := range body.Tools {
		r.Tools[tool.Name] = tool.Schema
	}
	var p pairing
	for _, m := range body.Messages {
		if m.Role == "assistant" && !slices.ContainsFunc(m.Content, func(b block) bool { return b.Signature == "signed" }) {
			return errors.New("a reply came back without its thinking block")
		}
		var calls []string
		answered := false
		for _, b := range m.Content {
			switch b.Type {
			case "tool_use":
				calls = append(calls, b.ID)
			case "tool_result":
				answered = true
				p.answer(b.ToolUseID, b.Content[0].Text)
			}
		}
		if !answered || len(p.open) > 0 { // all answers stand in one message
			p.other(calls...)
		}
	}
	return p.end(r)
}

func (anthropic) reply(t Turn, n int) string {
	blocks := []string{`{"type":"thinking","thinking":"","signature":"signed"}`}
	if t.Text != "" {
		blocks = append(blocks, `{"type":"text","text":`+quote(t.Text)+`}`)
	}
	blocks = append(blocks, t.calls(n, func(id string, c Call) string {
		return fmt.Sprintf(`{"type":"tool_use","id":%q,"name":%s,"input":%s}`, id, quote(c.Name), c.Input)
	})...)
	return fmt.Sprintf(`{"id":"msg_%d","type":"message","role":"assistant","model":"scripted","content":[%s],"stop_reason":%q,"stop_sequence":null%s}`,
		n, strings.Join(blocks, ","), t.stop("refusal", "max_tokens", "tool_use", "end_turn"), t.usage(`,"usage":{"input_tokens":%d,"output_tokens":%d}`))
}

func (anthropic) failure(kind, message string) string {
	return fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":%s}}`, kind, quote(message))
}

// readChat reads a request to OpenAI or to Ollama, which are much alike.
func readChat(r *Request, streamsByDefault bool) error {
	body := struct {
		Model     string
		Stream    bool
		MaxTokens int `json:"max_completion_tokens"`
		Options   struct {
			MaxTokens int `json:"num_predict"`
		}
		Tools []struct {
			Function struct {
				Name       string
				Parameters json.RawMessage
			}
		}
		Messages []struct {
			Role, Content string
			Calls         []struct{ ID string } `json:"tool_calls"`
			CallID        string                `json:"tool_call_id"`
		}
	}{Stream: streamsByDefault}
	if err := json.Unmarshal([]byte(r.Body), &body); err != nil || body.Stream {
		return errors.Join(err, errors.New("it is not a request for one whole reply"))
	}
	r.Model, r.MaxTokens = body.Model, body.MaxTokens+body.Options.MaxTokens
	for _, tool := range body.Tools {
		r.Tools[tool.Function.Name] = tool.Function.Parameters
	}
	var p pairing
	for _, m := range body.Messages {
		if m.Role == "tool" {
			p.answer(m.CallID, m.Content)
			continue
		}
		var calls []string
		for _, call := range m.Calls {
			calls = append(calls, call.ID)
		}
		p.other(calls...)
	}
	return p.end(r)
}

type openAI struct{}

func (openAI) read(r *Request) error { return readChat(r, false) }

func (openAI) reply(t Turn, n int) string {
	content, refusal := quote(t.Text), "null"
	if t.Refused {
		content, refusal = refusal, content
	}
	calls := t.calls(n, func(id string, c Call) string {
		return fmt.Sprintf(`{"id":%q,"type":"function","function":{"name":%s,"arguments":%s}}`, id, quote(c.Name), quote(c.Input))
	})
	return fmt.Sprintf(`{"id":"chatcmpl-%d","object":"chat.completion","created":1,"model":"scripted","choices":[{"index":0,"finish_reason":%q,`+
		`"message":{"role":"assistant","content":%s,"refusal":%s,"tool_calls":[%s]}}]%s}`,
		n, t.stop("stop", "length", "tool_calls", "stop"), content, refusal, strings.Join(calls, ","), t.usage(`,"usage":{"prompt_tokens":%d,"completion_tokens":%d}`))
}

func (openAI) failure(kind, message string) string {
	return fmt.Sprintf(`{"error":{"message":%s,"type":%q,"param":null,"code":%[2]q}}`, quote(message), kind)
}

type ollama struct{}

func (ollama) read(r *Request) error { return readChat(r, true) }

func (ollama) reply(t Turn, n int) string {
	calls := t.calls(n, func(id string, c Call) string {
		return fmt.Sprintf(`{"id":%q,"function":{"name":%s,"arguments":%s}}`, id, quote(c.Name), c.Input)
	})
	return fmt.Sprintf(`{"model":"scripted","created_at":"2027-01-01T00:00:00Z","message":{"role":"assistant","content":%s,"tool_calls":[%s]},"done":true,"done_reason":%q%s}`,
		quote(t.Text), strings.Join(calls, ","), t.stop("stop", "length", "stop", "stop"), t.usage(`,"prompt_eval_count":%d,"eval_count":%d`))
}

func (ollama) failure(_, message string) string { return `{"error":` + quote(message) + `}` }
