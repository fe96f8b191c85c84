// Sermo asks the daemon to change this host, and checks the signed record of
// what it did. Run sermo --help for the commands.
//
// Every start of it pays for all that it links, so it stays a thin client.
package main

import (
	"os"

	"sermo/cmd/internal/cli"
	"sermo/cmd/internal/hook"
	"sermo/events"
)

const agentProgram = "sermo-agent"

func main() {
	os.Exit(cli.Main([]cli.Group{
		{Title: "Services", Commands: []cli.Command{
			{Name: "request", Args: "ACTION SERVICE", Summary: "start, stop, restart, reload, pause or resume", Setup: request},
			{Name: "status", Args: "[SERVICE]", Summary: "show state, locks and the last outcome", Setup: status},
			{Name: "events", Args: "[SERVICE]", Summary: "show who asked for what, and how it went", Setup: history},
			{Name: "logs", Args: "SERVICE", Summary: "show what a service has printed", Setup: logs},
			{Name: "lock", Args: "SERVICE [-- CMD...]", Summary: "block actions for a time, or while CMD runs", Setup: lock, NoDryRun: true},
			{Name: "release", Args: "SERVICE", Summary: "release a lock", Setup: release, NoDryRun: true},
			{Name: "freeze", Summary: "let only operators' own requests pass", Setup: freeze("freeze"), NoDryRun: true},
			{Name: "unfreeze", Summary: "end a freeze", Setup: freeze("unfreeze"), NoDryRun: true},
		}},
		{Title: "Capabilities and plans", Commands: []cli.Command{
			{Name: "capabilities", Summary: "list the typed operations", Setup: capabilities},
			{Name: "policy", Summary: "show the rules in force", Setup: policy},
			{Name: "call", Args: "CAPABILITY [NAME=VALUE...]", Summary: "run one through the gate", Setup: call},
			{Name: "propose", Args: "FILE", Summary: "propose a plan: a goal, and steps of capability and args", Setup: propose},
			{Name: "plans", Args: "[ID]", Summary: "list the plans, or show one", Setup: plans},
			{Name: "approve", Args: "ID", Summary: "sign a plan with an approver's SSH key", Setup: approve, NoDryRun: true},
			{Name: "reject", Args: "ID", Summary: "close a plan without running it", Setup: reject, NoDryRun: true},
			{Name: "execute", Args: "ID", Summary: "run an approved plan, once", Setup: execute},
		}},
		{Title: "Shell guard", Commands: []cli.Command{
			{Name: "eval", Args: "COMMAND", Summary: "judge a shell command (- reads it), and run nothing", Setup: eval},
			{Name: "hook", Args: "AGENT", Summary: "the same, in a coding agent's hook protocol", Setup: serveHook, Closed: true},
			{Name: "hook install", Args: "AGENT", Summary: "put the guard before each command that the agent runs", Setup: changeHook("installed", hook.Agent.Install), NoDryRun: true},
			{Name: "hook uninstall", Args: "AGENT", Summary: "take it out again", Setup: changeHook("removed", hook.Agent.Uninstall), NoDryRun: true},
			{Name: "unlock-key", Args: "[RULE]", Summary: "print a key that lifts one rule; needs an approver", Setup: unlockKey, NoDryRun: true},
		}},
		{Title: "Agents, the terminal and many hosts", Commands: []cli.Command{
			{Name: "mcp", Summary: "serve MCP on standard input and output", Program: agentProgram},
			{Name: "run", Args: "GOAL", Summary: "have a model investigate, and propose a plan", Program: agentProgram},
			{Name: "tui", Summary: "watch and operate the host in the terminal", Program: agentProgram},
			{Name: "fleet", Args: "VERB...", Summary: "work on many hosts through a hub", Program: agentProgram},
		}},
		{Title: "Configuration", Commands: append(configCommands(), cli.Command{Name: "version", Summary: "print the exact build", Setup: version})},
		{Title: "Audit", Commands: []cli.Command{
			{Name: "verify-audit", Args: "[PATH]", Summary: "verify a journal or a proof, offline", Setup: verifyAudit},
			{Name: "audit-checkpoint", Summary: "print the newest checkpoint, to keep off the host", Setup: auditCheckpoint},
			{Name: "audit-prove", Args: "ID", Summary: "print a proof of one request", Setup: auditProve},
			{Name: "audit-keygen", Summary: "make a signing key", Setup: auditKeygen},
			{Name: "audit-rotate", Summary: "move the log to a new key", Setup: auditRotate, NoDryRun: true},
			{Name: "audit-seal", Summary: "keep a damaged log as evidence and start anew", Setup: auditSeal, NoDryRun: true},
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
