package main

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/events"
	"sermo/projector"
)

func statusPath(service string) string { return "/v1/status/" + url.PathEscape(service) }

func status(c *cli.Call) func([]string) error {
	return func(args []string) error {
		if len(args) == 0 {
			host, err := cli.Ask[api.Status](c, http.MethodGet, "/v1/status", nil)
			if err == nil {
				printHost(c, host)
			}
			return err
		}
		s, err := cli.Ask[projector.Status](c, http.MethodGet, statusPath(args[0]), nil)
		if err != nil {
			return err
		}
		if printService(c, s); s.State != events.Running {
			return cli.Exit(api.ExitNotRunning)
		}
		return nil
	}
}

func printHost(c *cli.Call, host *api.Status) {
	rows := [][]string{{"SERVICE", "STATE", "PID", "UP", "LAST", "NOTES"}}
	for _, s := range host.Services {
		pid, up := "-", "-"
		if s.PID != 0 {
			pid, up = strconv.Itoa(s.PID), events.Span(s.Uptime)
		}
		var brief []string
		for _, note := range notes(&s) {
			brief = append(brief, note.brief)
		}
		rows = append(rows, []string{s.Service, string(s.State), pid, up, lastOutcome(s.Last), strings.Join(brief, ", ")})
	}
	if len(rows) > 1 {
		c.Table(rows)
	} else {
		c.Printf("no services yet; sermo init writes a configuration for what runs here\n")
	}
	if host.Frozen != nil {
		c.Printf("frozen%s; sermo unfreeze ends it\n", events.ByWhom(host.Frozen.By, host.Frozen.Reason))
	}
	for _, rule := range slices.Sorted(maps.Keys(host.Alerts)) {
		c.Printf("alert %s: %s\n", rule, host.Alerts[rule])
	}
	for _, sink := range host.Sinks {
		c.Printf("%s\n", strings.TrimSuffix(fmt.Sprintf("sink %s: lag %d: %s", sink.Name, sink.Lag, sink.Problem), ": "))
	}
	if host.Daemon.OnDemand && len(rows) > 1 {
		c.Printf("the daemon was started on demand and monitors nothing; run sermod for that\n")
	}
}

func printService(c *cli.Call, s *projector.Status) {
	c.Printf("%s: %s%s\n", s.Service, s.State, inBrackets(s.PID, s.Uptime))
	if s.Last.Request != "" {
		c.Printf("  last: %s (request %s)\n", lastOutcome(s.Last), s.Last.Request)
	}
	for _, note := range notes(s) {
		c.Printf("%s", cli.Indent("  ", note.brief+note.more))
	}
}

func lastOutcome(last projector.Last) string {
	if last.Request == "" {
		return "-"
	}
	return string(last.Action) + " " + string(last.Result) + ", " + events.Span(max(0, time.Since(last.Time))) + " ago"
}

// A note is something about a service that its operator should know.
type note struct{ brief, more string }

func notes(s *projector.Status) (all []note) {
	add := func(when bool, brief, more string) {
		if when {
			all = append(all, note{brief, more})
		}
	}
	add(s.Problem != "", "problem", ": "+s.Problem)
	add(s.Held, "stopped on purpose", ": nothing starts it until someone does")
	add(s.OldBinary, "old binary", ": its program was replaced after it started")
	if s.Busy > 0 {
		add(true, events.Count(s.Busy, "open request"), "")
	}
	if s.Cooldown > 0 {
		add(true, "cooldown "+events.Span(s.Cooldown), "")
	}
	for _, l := range s.Locks {
		add(true, fmt.Sprintf("lock %q", l.Name), ": "+l.Describe())
	}
	for _, rule := range slices.Sorted(maps.Keys(s.Alerts)) {
		add(true, "alert "+rule, ": "+s.Alerts[rule])
	}
	return all
}
