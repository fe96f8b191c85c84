// Sermo asks the daemon to change this host, and checks the signed record of
// what it did. Run sermo --help for the commands.
//
// Every start of it pays for all that it links, so it stays a thin client.
package main

import (
	"os"

	"sermo/cmd/internal/cli"
	"sermo/events"
)

func main() {
	os.Exit(cli.Main([]cli.Group{
		{Title: "Services", Commands: []cli.Command{
			{Name: "request", Args: "ACTION SERVICE", Summary: "start, stop, restart, reload, pause or resume", Setup: request},
			{Name: "status", Args: "[SERVICE]", Summary: "show state, locks and the last outcome", Setup: status},
			{Name: "events", Args: "[SERVICE]", Summary: "show who asked for what, and how it went", Setup: history},
			{Name: "logs", Args: "SERVICE", Summary: "show what a service has printed", Setup: logs},
			{Name: "lock", Args: "SERVICE [-- CMD...]", Summary: "block actions for a time, or while CMD runs", Setup: lock},
			{Name: "release", Args: "SERVICE", Summary: "release a lock", Setup: release},
			{Name: "freeze", Summary: "let only operators' own requests pass", Setup: freeze("freeze")},
			{Name: "unfreeze", Summary: "end a freeze", Setup: freeze("unfreeze")},
		}},
		{Title: "Configuration", Commands: append(configCommands(), cli.Command{Name: "version", Summary: "print the exact build", Setup: version})},
		{Title: "Audit", Commands: []cli.Command{
			{Name: "verify-audit", Args: "[PATH]", Summary: "verify a journal or a proof, offline", Setup: verifyAudit},
			{Name: "audit-checkpoint", Summary: "print the newest checkpoint, to keep off the host", Setup: auditCheckpoint},
			{Name: "audit-prove", Args: "ID", Summary: "print a proof of one request", Setup: auditProve},
			{Name: "audit-keygen", Summary: "make a signing key", Setup: auditKeygen},
			{Name: "audit-rotate", Summary: "move the log to a new key", Setup: auditRotate},
			{Name: "audit-seal", Summary: "keep a damaged log as evidence and start anew", Setup: auditSeal},
		}},
	}, os.Args[1:]))
}

func version(c *cli.Call) func([]string) error {
	return func([]string) error {
		c.Printf("sermo %s\n", events.Version())
		c.PrintJSON(map[string]string{"version": events.Version()})
		return nil
	}
}
