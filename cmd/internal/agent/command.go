// Package agent is sermo run.
package agent

import "sermo/cmd/internal/cli"

// Command returns the verb.
func Command() cli.Command { return cli.Command{Name: "run"} }
