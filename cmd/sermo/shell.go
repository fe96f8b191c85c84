package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/cmd/internal/hook"
	"sermo/config"
	"sermo/events"
)

// question completes what the guard is asked from this process's surroundings.
func question(q api.Eval) (api.Eval, error) {
	q.Home, q.DryRun = os.Getenv("HOME"), cli.DryRunByEnvironment()
	q.Unlock = append(q.Unlock, strings.Fields(strings.ReplaceAll(os.Getenv("SERMO_UNLOCK"), ",", " "))...)
	var err error
	q.Cwd, err = filepath.Abs(q.Cwd)
	return q, err
}

func packFlag(c *cli.Call, packs *[]string) {
	c.Flags.StringSliceVar(packs, "pack", nil, "apply the opt-in pack with this `NAME` too, such as strict")
}

// explain says why a command was not allowed, and what to do instead.
func explain(j *events.Judgement) string {
	var lines []string
	for _, reason := range j.Reasons {
		lines = append(lines, fmt.Sprintf("%s [%s]", reason.Message, reason.RuleID))
	}
	for _, lifted := range j.Lifted {
		lines = append(lines, fmt.Sprintf("An unlock key lifted %s.", lifted.RuleID))
	}
	return strings.Join(append(lines, j.Suggestions...), "\n")
}

func eval(c *cli.Call) func([]string) error {
	var q api.Eval
	c.Flags.StringVar(&q.Cwd, "cwd", "", "the `FOLDER` in which it would run (default: this one)")
	packFlag(c, &q.Packs)
	c.Flags.StringArrayVar(&q.Unlock, "unlock", nil, "an unlock `KEY` (or set SERMO_UNLOCK)")
	keyOnStdin := c.Flags.Bool("unlock-stdin", false, "read an unlock key from standard input")
	return func(args []string) error {
		if *keyOnStdin && args[0] == "-" {
			return cli.Usagef("cannot read both the command and a key from standard input\ngive the key in SERMO_UNLOCK")
		}
		var stdin []byte
		var err error
		if *keyOnStdin || args[0] == "-" {
			stdin, err = io.ReadAll(io.LimitReader(os.Stdin, hook.MaxInput))
		}
		text := strings.TrimPrefix(string(stdin), "\uFEFF")
		if q.Command = args[0]; *keyOnStdin {
			q.Unlock = append(q.Unlock, strings.Fields(text)...)
		} else if args[0] == "-" {
			q.Command = text
		}
		e := new(events.Event)
		if err == nil {
			e, err = decide(c, q)
		}
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.ExitCode() == api.ExitUsage {
			return err
		} else if err != nil {
			e = undecided(err)
		}
		c.PrintJSON(e)
		if c.Printf("%s\n%s", e.Decision, cli.Indent("  ", explain(e.Judgement))); e.Decision != "allow" {
			return cli.Exit(api.ExitNotAllowed)
		}
		return nil
	}
}

// decide gives up before any agent does, since most then run the command.
func decide(c *cli.Call, q api.Eval) (*events.Event, error) {
	ctx, cancel := context.WithTimeout(c, 15*time.Second)
	defer cancel()
	cli.Expect[events.Event]()
	client, err := c.Client()
	if err == nil {
		q, err = question(q)
	}
	e := new(events.Event)
	if err == nil {
		err = client.Post(ctx, "/v1/eval", q, e)
	}
	return e, err
}

// undecided is the denial that stands in for a decision that was not made or not recorded.
func undecided(cause error) *events.Event {
	return &events.Event{Type: events.Decision, Version: events.Version(), Judgement: &events.Judgement{
		SchemaVersion: events.DecisionSchema, Decision: "deny", DecisionID: events.NewID(), DryRun: cli.DryRunByEnvironment(), Suggestions: []string{},
		Reasons: []events.Objection{{RuleID: "guard-error", Family: "guard", Message: "No decision could be made and recorded: " + cause.Error()}},
	}}
}

func serveHook(c *cli.Call) func([]string) error {
	var packs []string
	packFlag(c, &packs)
	return func(args []string) error {
		agent, err := hook.Lookup(args[0])
		if err == nil {
			err = agent.Serve(os.Stdin, os.Stdout, func(r hook.Request) (hook.Answer, error) {
				e, err := decide(c, api.Eval{Command: r.Command, Cwd: r.Cwd, Hook: args[0], Packs: packs})
				if err != nil {
					e = undecided(err)
				}
				return hook.Answer{Decision: e.Decision, Reason: "sermo: " + explain(e.Judgement)}, nil
			})
		}
		return err
	}
}

func changeHook(done string, change func(hook.Agent, string, []string) (hook.Change, error)) func(*cli.Call) func([]string) error {
	return func(c *cli.Call) func([]string) error {
		var packs []string
		packFlag(c, &packs)
		project := c.Flags.String("project", "", "use the settings in this project `FOLDER`, not those in the home")
		return func(args []string) error {
			agent, err := hook.Lookup(args[0])
			if err != nil {
				return cli.Usagef("%s", err)
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			site, err := config.Locate(c.Config)
			if err != nil {
				return err
			}
			argv := []string{self, "hook", args[0]}
			if site.Named {
				argv = append(argv, "--config", site.File)
			}
			for _, pack := range packs {
				argv = append(argv, "--pack", pack)
			}
			root, err := agent.Root(*project)
			if err != nil {
				return err
			}
			result, err := change(agent, root, argv)
			if err != nil {
				return err
			}
			c.PrintJSON(struct {
				Path    string `json:"path"`
				Changed bool   `json:"changed"`
				Note    string `json:"note,omitempty"`
			}(result))
			if !result.Changed {
				done = "nothing to change"
			}
			c.Printf("%s: %s\n%s", result.Path, done, cli.Indent("", result.Note))
			return nil
		}
	}
}
