package main

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/config"
	"sermo/events"
	"sermo/projector"
	"sermo/signer/approval"
)

func planPath(id string) string { return "/v1/plans/" + url.PathEscape(id) }

func propose(c *cli.Call) func([]string) error {
	var body api.Propose
	c.Flags.BoolVar(&body.DryRun, "dry-run", false, "show the plan as it would be, and record nothing")
	return func(args []string) error {
		if err := body.Read(args[0]); err != nil {
			return cli.Usagef("%s", err)
		}
		body.DryRun = body.DryRun || cli.DryRunByEnvironment()
		plan, err := cli.Ask[projector.Plan](c, api.POST, "/v1/plans", body)
		if err != nil {
			return err
		}
		switch c.Printf("%s", api.DescribePlan(plan)); {
		case body.DryRun:
			c.Printf("this was a dry run, and nothing was proposed\n")
		case plan.NeedsApproval():
			c.Printf("next: an approver runs sermo approve %s\n", plan.ID)
		default:
			c.Printf("it needs no approval; next: sermo execute %s\n", plan.ID)
		}
		return nil
	}
}

func plans(c *cli.Call) func([]string) error {
	all := c.Flags.Bool("all", false, "with ID, list everything that each step would touch")
	return func(args []string) error {
		if len(args) == 1 {
			plan, err := cli.Ask[projector.Plan](c, api.GET, fmt.Sprint(planPath(args[0]), "?all=", *all), nil)
			if err == nil {
				c.Printf("%s", api.DescribePlan(plan))
			}
			return err
		}
		reply, err := cli.Ask[api.Plans](c, api.GET, "/v1/plans", nil)
		if err != nil {
			return err
		}
		rows := [][]string{{"PLAN", "STATE", "SINCE", "STEPS", "GOAL"}}
		for _, plan := range reply.Plans {
			state := strings.TrimSpace(string(plan.State) + " " + string(plan.Result))
			rows = append(rows, []string{plan.ID, state, events.Span(time.Since(plan.Since.Time)) + " ago", fmt.Sprint(len(plan.Steps)), fmt.Sprintf("%.60s", plan.Goal)})
		}
		if len(rows) == 1 {
			c.Printf("no plans\n")
		} else {
			c.Printf("%s", api.Table(rows))
		}
		return nil
	}
}

// approverFlags declares what signing takes.
func approverFlags(c *cli.Call, ttl *config.Duration, ttlUsage string) func() api.Approver {
	key := c.Flags.String("key", "", "sign with the SSH key in `FILE` (default: an approver's key in ssh-agent or ~/.ssh)")
	c.Duration(ttl, "ttl", ttlUsage)
	return func() api.Approver {
		return api.Approver{KeyFile: *key, Passphrase: approval.AskTerminal, TTL: ttl.D()}
	}
}

func approve(c *cli.Call) func([]string) error {
	ttl := config.Duration(time.Hour)
	approver := approverFlags(c, &ttl, "how long the approval holds, as a `DURATION` (default 1h)")
	yes := c.Flags.BoolP("yes", "y", false, "do not ask")
	return func(args []string) error {
		client, err := c.Client()
		if err != nil {
			return err
		}
		plan := new(projector.Plan)
		if err := client.Get(c, planPath(args[0]), plan); err != nil {
			return err
		}
		if c.JSON {
			fmt.Fprint(os.Stderr, api.DescribePlan(plan))
		}
		c.Printf("%s", api.DescribePlan(plan))
		if err := client.Get(c, "/v1/approvers", new(api.Approvers)); err != nil { // before anyone is asked in vain
			return err
		}
		if !*yes && plan.Waiting() && !c.Confirm("Approve exactly this?") {
			return fmt.Errorf("plan %s was not approved; a script gives --yes", plan.ID)
		}
		if plan, err = client.Approve(c, approver(), plan); err != nil {
			return err
		}
		c.PrintJSON(plan)
		c.Printf("approved until %s; next: sermo execute %s\n", plan.Approval.Expires.Local().Format(time.DateTime), plan.ID)
		return nil
	}
}

func reject(c *cli.Call) func([]string) error {
	var body api.Reason
	c.Flags.StringVar(&body.Reason, "reason", "", "say why, for the log and for whoever proposed it")
	return func(args []string) error {
		plan, err := cli.Ask[projector.Plan](c, api.POST, planPath(args[0])+"/reject", body)
		if err == nil {
			c.Printf("plan %s: rejected\n", plan.ID)
		}
		return err
	}
}

func execute(c *cli.Call) func([]string) error {
	return func(args []string) error {
		method, path := api.POST, planPath(args[0])+"/execute"
		if cli.DryRunByEnvironment() {
			method, path = api.GET, planPath(args[0])
			defer c.Printf("this was a dry run, and nothing was executed\n")
		}
		plan, err := cli.Ask[projector.Plan](c, method, path, nil)
		if err != nil {
			return err
		}
		if c.Printf("%s", api.DescribePlan(plan)); method == api.GET {
			return nil
		}
		return exitFor(plan.Result)
	}
}
