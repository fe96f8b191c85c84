package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/events"
)

func lockFlags(c *cli.Call) *api.Lock {
	l := new(api.Lock)
	c.Flags.StringVar(&l.Name, "name", "", "the lock's `NAME`, if the service may have several")
	c.Flags.StringVar(&l.Reason, "reason", "", "say why, for the log and for whoever is refused")
	return l
}

func lock(c *cli.Call) func([]string) error {
	l := lockFlags(c)
	c.Duration(&l.TTL, "ttl", "how long the lock lasts, as a `DURATION`; renewed while CMD runs (required)")
	return func(args []string) error {
		command := args[1:]
		switch {
		case l.TTL == 0:
			return cli.Usagef("a lock needs --ttl, such as --ttl 1h")
		case len(command) > 0 && c.Flags.ArgsLenAtDash() != 1:
			return cli.Usagef("put -- between the service and the command")
		}
		l.Service = args[0]
		if len(command) > 0 {
			return runLocked(c, l, command)
		}
		e, err := cli.Ask[events.Event](c, api.POST, "/v1/lock", l)
		if err == nil {
			c.Printf("%s: lock %q taken for %s\n", e.Service, e.Lock.Name, events.Span(e.Lock.TTL))
		}
		return err
	}
}

// runLocked takes a lock that this process owns, and then becomes the command.
// With no wrapper left to die, the lock lasts exactly as long as the command.
func runLocked(c *cli.Call, l *api.Lock, command []string) error {
	program, err := exec.LookPath(command[0])
	if err != nil {
		return cli.Usagef("cannot run the command: %w", err)
	}
	l.Owned, c.JSON = true, false // standard output is the command's
	if _, err := cli.Ask[events.Event](c, api.POST, "/v1/lock", l); err != nil {
		return err
	}
	return fmt.Errorf("cannot run %s: %w", program, syscall.Exec(program, command, os.Environ()))
}

func release(c *cli.Call) func([]string) error {
	l := lockFlags(c)
	return func(args []string) error {
		l.Service = args[0]
		e, err := cli.Ask[events.Event](c, api.POST, "/v1/release", l)
		if err == nil {
			c.Printf("%s: lock %q released\n", e.Service, e.Lock.Name)
		}
		return err
	}
}

func freeze(verb string) func(*cli.Call) func([]string) error {
	return func(c *cli.Call) func([]string) error {
		var f api.Reason
		c.Flags.StringVar(&f.Reason, "reason", "", "say why, for the log")
		return func([]string) error {
			e, err := cli.Ask[events.Event](c, api.POST, "/v1/"+verb, f)
			if err == nil && e.Type == events.Frozen {
				c.Printf("frozen: only operators' own requests pass until sermo unfreeze\n")
			} else if err == nil {
				c.Printf("unfrozen\n")
			}
			return err
		}
	}
}
