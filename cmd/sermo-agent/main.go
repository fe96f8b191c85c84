// Sermo-agent holds the verbs that are too heavy for sermo, which hands them over
// to it. It is an ordinary client, with no power of its own.
package main

import (
	"os"

	"sermo/cmd/internal/agent"
	"sermo/cmd/internal/cli"
	"sermo/cmd/internal/fleet"
	"sermo/cmd/internal/mcp"
	"sermo/cmd/internal/model/sdk"
	"sermo/cmd/internal/tui"
)

func main() {
	os.Exit(cli.Main([]cli.Group{
		{Title: "Agents and the terminal", Commands: []cli.Command{mcp.Command(), agent.Command(sdk.Open), tui.Command(sdk.Open)}},
		{Title: "Many hosts", Commands: fleet.Commands()},
	}, os.Args[1:]))
}
