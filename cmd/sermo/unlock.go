package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/url"
	"strings"
	"time"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/config"
	"sermo/events"
)

func unlockKey(c *cli.Call) func([]string) error {
	var ttl config.Duration
	var body api.IssueUnlock
	approver := approverFlags(c, &ttl, "how long the key works, as a `DURATION` such as 10m or 365d (required)")
	command := c.Flags.String("command", "", "for exactly this `COMMAND` and no other")
	c.Flags.IntVar(&body.Unlock.Uses, "uses", 0, "for only `N` uses")
	c.Flags.StringVar(&body.Reason, "reason", "", "say why, for the log")
	revoke := c.Flags.String("revoke", "", "end the key with this `ID`, or this very key")
	list := c.Flags.Bool("list", false, "list the keys that were issued")
	return func(args []string) error {
		switch {
		case *list:
			return listUnlocks(c)
		case *revoke != "":
			return revokeUnlock(c, *revoke)
		case len(args) == 0 || ttl == 0:
			return cli.Usagef("usage: sermo unlock-key RULE --ttl DURATION\nsermo eval shows the id of the rule that stops a command")
		}
		client, err := c.Client()
		if err != nil {
			return err
		}
		key := events.UnlockPrefix + rand.Text()
		if body.Unlock.ID, body.Unlock.Rule = events.Digest(key), args[0]; *command != "" {
			body.Unlock.Command = events.Digest(*command)
		}
		body.Approval, err = client.Sign(c, approver(), func(a events.Approval) []byte { return a.OfUnlock(body.Unlock) })
		if err == nil {
			err = client.Post(c, "/v1/unlocks", body, new(events.Event))
		}
		if err == nil {
			c.Printf("%s\n", key)
			c.PrintJSON(map[string]string{"key": key, "id": body.Unlock.ID, "rule": args[0], "expires": body.Approval.Expires.Format(time.RFC3339)})
		}
		return err
	}
}

func listUnlocks(c *cli.Call) error {
	reply, err := cli.Ask[api.Unlocks](c, api.GET, "/v1/unlocks", nil)
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "RULE", "STATE", "USED", "EXPIRES", "APPROVER"}}
	for _, u := range reply.Unlocks {
		rows = append(rows, []string{
			u.ID[:12], u.Rule, cmp.Or(u.Ended(events.Now()), "active"), fmt.Sprint(u.Used),
			u.Approval.Expires.Local().Format(time.DateTime), cmp.Or(u.Approval.Approver, u.Approval.Key),
		})
	}
	c.Printf("%s", api.Table(rows))
	return nil
}

func revokeUnlock(c *cli.Call, id string) error {
	if strings.HasPrefix(id, events.UnlockPrefix) {
		id = events.Digest(id)
	}
	e, err := cli.Ask[events.Event](c, api.POST, "/v1/unlocks/"+url.PathEscape(id)+"/revoke", nil)
	if err == nil {
		c.Printf("revoked key %.12s, for %s\n", e.Unlock.ID, e.Unlock.Rule)
	}
	return err
}
