package sdk

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"sermo/cmd/internal/model"

	"github.com/openai/openai-go/v4"
	"github.com/openai/openai-go/v4/option"
)

// openAIChat speaks Chat Completions, which compatible servers have too.
type openAIChat struct {
	service openai.ChatCompletionService
	request openai.ChatCompletionNewParams
}

func openOpenAI(c *model.Choice, client *http.Client, system string, tools []model.Tool) (model.Dialect, error) {
	// For a key to loopback without TLS the SDK would use a client of its own, with none of
	// the checks of ours. So ours is the last middleware.
	options := []option.RequestOption{
		option.WithBaseURL(c.Base.String()), option.WithMaxRetries(0), option.WithUnsafeAllowHTTP(),
		option.WithMiddleware(func(r *http.Request, _ option.MiddlewareNext) (*http.Response, error) { return client.Do(r) }),
	}
	if c.Key != "" {
		options = append(options, option.WithAPIKey(c.Key))
	}
	chat := &openAIChat{openai.NewChatCompletionService(options...), openai.ChatCompletionNewParams{
		Model: c.Model, Messages: []openai.ChatCompletionMessageParamUnion{openai.SystemMessage(system)},
	}}
	for _, tool := range tools {
		function := openai.FunctionDefinitionParam{Name: tool.Name, Description: openai.String(tool.Description)}
		if err := json.Unmarshal(tool.Schema, &function.Parameters); err != nil {
			return nil, err
		}
		chat.request.Tools = append(chat.request.Tools, openai.ChatCompletionFunctionTool(function))
	}
	return chat, nil
}

func (c *openAIChat) Tell(text string) {
	c.request.Messages = append(c.request.Messages, openai.UserMessage(text))
}

func (c *openAIChat) Answer(answers []model.Answer) {
	for _, a := range answers {
		c.request.Messages = append(c.request.Messages, openai.ToolMessage(a.Text, a.ID))
	}
}

func (c *openAIChat) Next(ctx context.Context, maxTokens int) (model.Reply, error) {
	c.request.MaxCompletionTokens = openai.Int(int64(maxTokens))
	completion, err := c.service.New(ctx, c.request)
	if err != nil {
		return model.Reply{}, err
	}
	if completion == nil || len(completion.Choices) == 0 {
		return model.Reply{}, errors.New("it has no choices")
	}
	message, stop := completion.Choices[0].Message, completion.Choices[0].FinishReason
	reply := model.Reply{
		Text: message.Content + message.Refusal, Stop: stop,
		CutOff: stop == "length", Refused: message.Refusal != "" || stop == "content_filter",
		InputTokens: int(completion.Usage.PromptTokens), OutputTokens: int(completion.Usage.CompletionTokens),
	}
	for _, call := range message.ToolCalls {
		reply.Calls = append(reply.Calls, model.Call{ID: call.ID, Name: call.Function.Name, Input: json.RawMessage(call.Function.Arguments)})
	}
	if reply.Keep() {
		c.request.Messages = append(c.request.Messages, message.ToParam())
	}
	return reply, nil
}
