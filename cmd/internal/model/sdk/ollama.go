package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"sermo/cmd/internal/model"

	ollama "github.com/ollama/ollama/api"
)

// ollamaContext is the window that is asked for. Ollama's own default can be as
// low as 4,096 tokens, most of which the tools alone would take.
const ollamaContext = 32 << 10

// ollamaChat speaks /api/chat.
type ollamaChat struct {
	client  *ollama.Client
	request ollama.ChatRequest
}

func openOllama(c *model.Choice, client *http.Client, system string, tools []model.Tool) (model.Dialect, error) {
	// A conversation that outgrows the window is to fail, not to lose its goal.
	chat := &ollamaChat{ollama.NewClient(c.Base, client), ollama.ChatRequest{
		Model: c.Model, Stream: new(false), Truncate: new(false), Shift: new(false),
		Messages: []ollama.Message{{Role: "system", Content: system}},
	}}
	for _, tool := range tools {
		function := ollama.ToolFunction{Name: tool.Name, Description: tool.Description}
		var schema struct{ Properties map[string]bounds }
		if err := errors.Join(json.Unmarshal(tool.Schema, &function.Parameters), json.Unmarshal(tool.Schema, &schema)); err != nil {
			return nil, err
		}
		for name, b := range schema.Properties {
			property, _ := function.Parameters.Properties.Get(name)
			property.Description += b.String()
			function.Parameters.Properties.Set(name, property)
		}
		chat.request.Tools = append(chat.request.Tools, ollama.Tool{Type: "function", Function: function})
	}
	return chat, nil
}

// bounds is what Ollama's schemas have no place for, so a description has to say it.
type bounds struct{ Minimum, Maximum, Default json.RawMessage }

func (b bounds) String() (text string) {
	for i, value := range []json.RawMessage{b.Minimum, b.Maximum, b.Default} {
		if value != nil {
			text += " " + []string{"Minimum", "Maximum", "Default"}[i] + ": " + string(value) + "."
		}
	}
	return text
}

func (c *ollamaChat) Tell(text string) {
	c.request.Messages = append(c.request.Messages, ollama.Message{Role: "user", Content: text})
}

func (c *ollamaChat) Answer(answers []model.Answer) {
	for _, a := range answers {
		c.request.Messages = append(c.request.Messages, ollama.Message{Role: "tool", Content: a.Text, ToolName: a.Name, ToolCallID: a.ID})
	}
}

func (c *ollamaChat) Next(ctx context.Context, maxTokens int) (model.Reply, error) {
	c.request.Options = map[string]any{"num_predict": maxTokens, "num_ctx": ollamaContext}
	var response ollama.ChatResponse
	err := c.client.Chat(ctx, &c.request, func(whole ollama.ChatResponse) error {
		response = whole
		return nil
	})
	if err != nil {
		return model.Reply{}, err
	}
	if !response.Done {
		return model.Reply{}, errors.New("it is not marked as done")
	}
	reply := model.Reply{
		Text: response.Message.Content, Stop: response.DoneReason, CutOff: response.DoneReason == "length",
		InputTokens: response.PromptEvalCount, OutputTokens: response.EvalCount,
	}
	for _, call := range response.Message.ToolCalls {
		reply.Calls = append(reply.Calls, model.Call{ID: call.ID, Name: call.Function.Name, Input: json.RawMessage(call.Function.Arguments.String())})
	}
	if reply.Keep() {
		c.request.Messages = append(c.request.Messages, response.Message)
	}
	return reply, nil
}
