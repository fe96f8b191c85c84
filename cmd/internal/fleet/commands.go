// Package fleet is sermo fleet.
package fleet

import "sermo/cmd/internal/cli"

// Commands returns the verbs.
func Commands() []cli.Command { return nil }
