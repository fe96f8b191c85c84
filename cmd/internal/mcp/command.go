// Package mcp is sermo mcp, which serves the toolbox on standard input and output.
package mcp

import (
	"context"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"sermo/cmd/internal/cli"
	"sermo/cmd/internal/toolbox"
	"sermo/events"
)

const instructions = "Sermo is the gate to one Linux host. Start with list_capabilities, look with investigate, and ask for changes with propose_plan. " +
	"You cannot approve or execute a plan: the user does. " + toolbox.Rules

// Command returns the verb.
func Command() cli.Command {
	return cli.Command{Name: "mcp", Summary: "let an AI agent look and propose, over MCP on stdio", Setup: func(c *cli.Call) func([]string) error {
		return func([]string) error {
			client, err := c.Client()
			if err != nil {
				return err
			}
			return newServer(toolbox.New(client, "")).Run(c, &sdk.StdioTransport{})
		}
	}}
}

// newServer asks the daemon nothing, so a session outlives any number of daemons.
func newServer(box *toolbox.Box) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "sermo", Version: events.Version()}, &sdk.ServerOptions{
		Instructions: instructions, Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})
	for _, tool := range []toolbox.Tool{
		box.ListCapabilities(), box.CheckPolicy(), box.Investigate(), box.ProposePlan(), box.PlanStatus(), box.RecentEvents(),
	} {
		server.AddTool(&sdk.Tool{
			Name: tool.Name, Description: tool.Description, InputSchema: tool.Schema,
			Annotations: &sdk.ToolAnnotations{ReadOnlyHint: !tool.Records, DestructiveHint: new(false), OpenWorldHint: new(false)},
		}, func(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			// Only text: structured content would reach the model without its fence.
			answer := tool.Call(ctx, request.Params.Arguments)
			return &sdk.CallToolResult{IsError: answer.Problem != "", Content: []sdk.Content{&sdk.TextContent{Text: answer.Text}}}, nil
		})
	}
	return server
}
