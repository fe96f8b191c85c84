package main

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/config"
	"sermo/events"
)

func capabilities(c *cli.Call) func([]string) error {
	return func([]string) error {
		reply, err := cli.Ask[api.Capabilities](c, api.GET, "/v1/capabilities", nil)
		if err != nil {
			return err
		}
		for _, capability := range reply.Capabilities {
			var schema struct {
				Properties map[string]json.RawMessage
				Required   []string
			}
			if err := json.Unmarshal(capability.Schema, &schema); err != nil {
				return err
			}
			words := []string{capability.Name}
			for _, name := range schema.Required {
				words = append(words, name+"=…")
			}
			for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
				if !slices.Contains(schema.Required, name) {
					words = append(words, "["+name+"=…]")
				}
			}
			c.Printf("%s  (%s)\n    %s\n", strings.Join(words, " "), capability.Tier, capability.Description)
		}
		return nil
	}
}

func policy(c *cli.Call) func([]string) error {
	return func([]string) error {
		p, err := cli.Ask[struct {
			Mode, File, Digest string
			Rules              []struct {
				Name string
				config.Permission
			}
		}](c, api.GET, "/v1/policy", nil)
		if err != nil {
			return err
		}
		if p.File != "" {
			c.Printf("%s, in %s mode\n", p.File, p.Mode)
		}
		rows := [][]string{{"RULE", "EFFECT", "MATCHES"}}
		for _, rule := range p.Rules {
			rows = append(rows, []string{rule.Name, string(rule.Effect), conditions(rule.Permission)})
		}
		c.Printf("%sThe strictest match wins, and what no rule covers is denied.\ndigest %s\n", api.Table(rows), p.Digest)
		return nil
	}
}

func conditions(p config.Permission) string {
	all := map[string]config.AnyOf{"capability": p.Capability, "tier": p.Tier, "role": p.Role, "caller": p.Caller, "source": p.Source, "host": p.Host}
	for name, values := range p.Args {
		all["args."+name] = values
	}
	if p.Time != nil {
		hours, _ := p.Time.MarshalText()
		all["time"] = config.AnyOf{string(hours)}
	}
	var words []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if all[key] != nil {
			words = append(words, key+"="+strings.Join(all[key], "|"))
		}
	}
	if words == nil {
		return "everything"
	}
	return strings.Join(words, " ")
}

func call(c *cli.Call) func([]string) error {
	var body api.Call
	c.Flags.StringVar(&body.Reason, "reason", "", "say why, for the log")
	c.Flags.BoolVar(&body.DryRun, "dry-run", false, "show the verdict and what it would do, and change and record nothing")
	return func(args []string) error {
		body.Capability, body.Args, body.DryRun = args[0], events.Args{}, body.DryRun || cli.DryRunByEnvironment()
		for _, arg := range args[1:] {
			name, value, ok := strings.Cut(arg, "=")
			if _, twice := body.Args[name]; !ok || twice {
				return cli.Usagef("give each argument once, as NAME=VALUE, not %q", arg)
			}
			body.Args[name] = value
		}
		called, err := cli.Ask[api.Called](c, api.POST, "/v1/calls", body)
		switch {
		case err != nil:
			return err
		case called.DryRun:
			return printDryRun(c, called)
		case called.Service != "":
			printOutcome(c, called.Event)
		case called.Result == events.OK:
			var output bytes.Buffer
			_ = json.Indent(&output, called.Output, "", "  ") // there may be none
			c.Printf("%s: %s\n%s", called.Action, called.Message, cli.Indent("", output.String()))
		default:
			c.Printf("%s: %s, %s\n%s", called.Action, called.Result, called.Message, describeChecks("  ", called.Checks))
		}
		return exitFor(called.Result)
	}
}
