package main

import (
	"net/url"
	"strings"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/events"
	"sermo/projector"
)

func statusPath(service string) string { return "/v1/status/" + url.PathEscape(service) }

func status(c *cli.Call) func([]string) error {
	return func(args []string) error {
		switch {
		case len(args) == 0 && c.JSON:
			return c.Relay("/v1/status")
		case len(args) == 0:
			return c.Relay("/v1/status?format=text")
		}
		s, err := cli.Ask[projector.Status](c, api.GET, statusPath(args[0]), nil)
		if err != nil {
			return err
		}
		c.Printf("%s: %s%s\n", s.Service, s.State, inBrackets(s.PID, s.Uptime))
		if s.Last.Request != "" {
			c.Printf("  last: %s (request %s)\n", api.LastOutcome(s.Last), s.Last.Request)
		}
		for _, note := range api.Notes(s) {
			c.Printf("%s", cli.Indent("  ", strings.TrimSuffix(note.Brief+": "+note.More, ": ")))
		}
		if s.State != events.Running {
			return cli.Exit(api.ExitNotRunning)
		}
		return nil
	}
}
