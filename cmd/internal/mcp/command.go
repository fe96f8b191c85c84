// Package mcp is sermo mcp.
package mcp

import "sermo/cmd/internal/cli"

// Command returns the verb.
func Command() cli.Command { return cli.Command{Name: "mcp"} }
