package sdk

import (
	"context"
	"errors"
	"net/http"
	"time"

	"sermo/cmd/internal/model"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"
)

// anthropicChat speaks the Messages API.
type anthropicChat struct {
	service anthropic.MessageService
	request anthropic.MessageNewParams
}

func openAnthropic(c *model.Choice, client *http.Client, system string, tools []model.Tool) (model.Dialect, error) {
	// A bare service, unlike the SDK's client, looks for no other credentials.
	// Without a timeout of its own it would refuse to ask for a long reply.
	options := []option.RequestOption{
		option.WithBaseURL(c.Base.String()), option.WithHTTPClient(client), option.WithMaxRetries(0), option.WithRequestTimeout(24 * time.Hour),
	}
	if c.Key != "" {
		options = append(options, option.WithAPIKey(c.Key))
	}
	chat := &anthropicChat{anthropic.NewMessageService(options...), anthropic.MessageNewParams{
		Model: c.Model, System: []anthropic.TextBlockParam{{Text: system}},
	}}
	for _, tool := range tools {
		chat.request.Tools = append(chat.request.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
			Name: tool.Name, Description: anthropic.String(tool.Description), InputSchema: param.Override[anthropic.ToolInputSchemaParam](tool.Schema),
		}})
	}
	return chat, nil
}

func (c *anthropicChat) Tell(text string) {
	c.request.Messages = append(c.request.Messages, anthropic.NewUserMessage(anthropic.NewTextBlock(text)))
}

func (c *anthropicChat) Answer(answers []model.Answer) {
	var blocks []anthropic.ContentBlockParamUnion
	for _, a := range answers {
		blocks = append(blocks, anthropic.NewToolResultBlock(a.ID, a.Text, a.Failed))
	}
	c.request.Messages = append(c.request.Messages, anthropic.NewUserMessage(blocks...))
}

func (c *anthropicChat) Next(ctx context.Context, maxTokens int) (model.Reply, error) {
	c.request.MaxTokens = int64(maxTokens)
	message, err := c.service.New(ctx, c.request)
	if err != nil {
		return model.Reply{}, err
	}
	if message == nil || message.StopReason == "" {
		return model.Reply{}, errors.New("it has no stop_reason")
	}
	usage, stop := message.Usage, message.StopReason
	reply := model.Reply{
		Stop: string(stop), Refused: stop == anthropic.StopReasonRefusal,
		CutOff:      stop == anthropic.StopReasonMaxTokens || stop == anthropic.StopReasonModelContextWindowExceeded,
		InputTokens: int(usage.InputTokens + usage.CacheReadInputTokens + usage.CacheCreationInputTokens), OutputTokens: int(usage.OutputTokens),
	}
	for _, block := range message.Content {
		if reply.Text += block.Text; block.Type == "tool_use" {
			reply.Calls = append(reply.Calls, model.Call{ID: block.ID, Name: block.Name, Input: block.Input})
		}
	}
	if reply.Keep() {
		c.request.Messages = append(c.request.Messages, message.ToParam())
	}
	return reply, nil
}
