package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"time"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/events"
	"sermo/projector"
)

func request(c *cli.Call) func([]string) error {
	var r api.Request
	c.Flags.StringVar(&r.Reason, "reason", "", "say why, for the log")
	c.Duration(&r.Timeout, "timeout", "give up after this `DURATION` (default: the service's timeout)")
	c.Flags.BoolVar(&r.DryRun, "dry-run", false, "run the checks, and change and record nothing")
	c.Flags.StringVar(&r.ID, "id", "", "the request's `ULID`; a repeat returns the first outcome")
	return func(args []string) error {
		r.Action, r.Service = events.Action(args[0]), args[1]
		if r.DryRun = r.DryRun || cli.DryRunByEnvironment(); r.DryRun {
			verdict, err := cli.Ask[api.Called](c, api.POST, "/v1/requests", r)
			if err != nil {
				return err
			}
			return printDryRun(c, verdict)
		}
		r.ID, r.Progress = cmp.Or(r.ID, events.NewID()), cli.IsTerminal(os.Stderr)
		outcome, err := await(c, r)
		if err != nil {
			return err
		}
		printOutcome(c, outcome)
		return exitFor(outcome.Result)
	}
}

func exitFor(result events.Result) error {
	switch result {
	case events.OK:
		return nil
	case events.Blocked:
		return cli.Exit(api.ExitBlocked)
	}
	return cli.Exit(api.ExitFailed)
}

// requestReply is any line of the answer to a request.
type requestReply struct {
	events.Event
	api.Progress
	api.Error
}

// await makes the request, shows what it waits for, and returns its outcome.
func await(c *cli.Call, r api.Request) (*events.Event, error) {
	whereToLook := "sermo events --request " + r.ID + " will show how it ended"
	withAdvice := func(err error) error {
		if errors.Is(err, api.ErrLost) {
			return fmt.Errorf("%w\n%s", err, whereToLook)
		}
		return err
	}
	cli.Expect[requestReply]()
	answer, err := c.Open(api.POST, "/v1/requests", r)
	if err != nil {
		return nil, withAdvice(err)
	}
	defer answer.Close()
	var line cli.StatusLine
	defer line.Clear()
	for decoder, start, slow := json.NewDecoder(answer), time.Now(), false; ; slow = true {
		var text json.RawMessage
		var reply requestReply
		if err := decoder.Decode(&text); err != nil {
			return nil, withAdvice(err)
		}
		switch err := json.Unmarshal(text, &reply); {
		case err != nil:
			return nil, err
		case reply.Error.Message != "":
			return nil, &reply.Error
		case reply.Waiting == "":
			c.PrintJSON(text)
			return &reply.Event, nil
		}
		if !slow {
			onInterrupt("\nsermo: the request carries on; " + whereToLook)
		}
		line.Show(fmt.Sprintf("%s: %s is waiting for %s … %s", r.Service, r.Action, reply.Waiting, time.Since(start).Truncate(time.Second)))
	}
}

func onInterrupt(message string) {
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt)
	go func() {
		<-interrupted
		fmt.Fprintln(os.Stderr, message)
		os.Exit(130)
	}()
}

var pastTense = map[events.Action]string{
	events.Start: "started", events.Stop: "stopped", events.Restart: "restarted",
	events.Reload: "reloaded", events.Pause: "paused", events.Resume: "resumed",
}

func printOutcome(c *cli.Call, e *events.Event) {
	first, more, _ := strings.Cut(e.Message, "\n")
	switch {
	case e.Result == events.OK && strings.HasPrefix(first, "it was already"):
		c.Printf("%s: %s%s\n", e.Service, strings.TrimPrefix(first, "it was "), inBrackets(e.PID, 0))
	case e.Result == events.OK:
		c.Printf("%s: %s%s\n%s", e.Service, pastTense[e.Action], inBrackets(e.PID, 0), cli.Indent("  ", first))
	case e.Result.Refused():
		c.Printf("%s: %s refused, %s\n", e.Service, e.Action, first)
	case e.Result == events.Interrupted:
		c.Printf("%s: %s was interrupted, %s\n", e.Service, e.Action, first)
	default:
		c.Printf("%s: %s failed, %s\n", e.Service, e.Action, first)
	}
	c.Printf("%s", cli.Indent("  ", more))
	for _, check := range e.Checks {
		switch {
		case check.Passed, check.Detail == e.Message:
		case check.Optional:
			c.Printf("  warning: %s failed\n%s", check.Title(), cli.Indent("    ", check.Detail))
		case strings.Contains(first, check.Title()) || check.Kind == events.CheckConfig:
			c.Printf("%s", cli.Indent("  ", check.Detail))
		default:
			c.Printf("  also %s\n%s", check.Title(), cli.Indent("    ", check.Detail))
		}
	}
	if e.Result != events.OK && e.State != "" && !c.JSON {
		printAftermath(c, e)
	}
}

func printAftermath(c *cli.Call, e *events.Event) {
	var uptime time.Duration
	if now, err := cli.Ask[projector.Status](c, api.GET, statusPath(e.Service), nil); err == nil && now.PID == e.PID {
		uptime = now.Uptime
	}
	if e.Result.Refused() && e.State != events.Unknown {
		c.Printf("%s was not touched and is still %s%s\n", e.Service, e.State, inBrackets(e.PID, uptime))
	} else if !e.Result.Refused() {
		c.Printf("%s is %s%s\n", e.Service, e.State, inBrackets(e.PID, uptime))
	}
}

func inBrackets(pid int, uptime time.Duration) string {
	switch {
	case pid == 0:
		return ""
	case uptime == 0:
		return fmt.Sprintf(" (pid %d)", pid)
	}
	return fmt.Sprintf(" (pid %d, up %s)", pid, events.Span(uptime))
}

func printDryRun(c *cli.Call, verdict *api.Called) error {
	what := strings.TrimPrefix(verdict.Service+": "+string(verdict.Action), ": ")
	if !verdict.IsApproved() {
		c.Printf("%s would be refused, %s\n%s", what, verdict.Message, describeChecks("  ", verdict.Checks))
		return exitFor(verdict.Result)
	}
	c.Printf("%s would be approved\n%s", what, describeChecks("  ", verdict.Checks))
	if p := verdict.Preview; p != nil && p.Summary != "" {
		tier := events.TierHigh
		if p.Manifest == "" && verdict.Service == "" {
			tier = events.TierRead
		}
		c.Printf("%s", api.DescribePreview("", tier, *p))
	}
	return nil
}

// describeChecks gives each check a line, and the output of any that failed.
func describeChecks(indent string, checks []events.Check) string {
	var b strings.Builder
	for _, check := range checks {
		verdict, detail := "FAIL", check.Detail
		if check.Passed {
			verdict, detail = "pass", ""
		} else if check.Optional {
			verdict = "warn"
		}
		fmt.Fprintf(&b, "%s%s  %s\n%s", indent, verdict, check.Title(), cli.Indent(indent+"      ", detail))
	}
	return b.String()
}
