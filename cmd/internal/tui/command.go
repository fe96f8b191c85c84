// Package tui is sermo tui.
package tui

import "sermo/cmd/internal/cli"

// Command returns the verb.
func Command() cli.Command { return cli.Command{Name: "tui"} }
