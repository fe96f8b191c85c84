// Package tui is sermo tui: the host's services, plans and log, live in a terminal.
//
// It is an ordinary client. A link turns the daemon's events into messages, the
// screen folds those and the user's keys into its tabs, and each tab draws rows,
// in which no text can act on the terminal.
package tui

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/cmd/internal/model"
	"sermo/config"
)

// Command returns the verb.
func Command(open model.Opener) cli.Command {
	setup := func(c *cli.Call) func([]string) error { return setup(c, open) }
	return cli.Command{Name: "tui", Summary: "watch and operate the host in the terminal", Setup: setup}
}

func setup(c *cli.Call, open model.Opener) func([]string) error {
	s, ttl := newScreen(), config.Duration(time.Hour)
	pubkey := c.Flags.String("pubkey", "", "verify the log with this `KEY`, a file or a literal (default: the host's own signing.pub)")
	c.Flags.StringVar(&s.gate.approver.KeyFile, "key", "", "approve with the SSH key in `FILE` (default: an approver's key in ssh-agent or ~/.ssh)")
	c.Duration(&ttl, "ttl", "how long an approval holds, as a `DURATION` (default 1h)")
	s.run.settings.Opener = open
	s.run.settings.Flags(c.Flags)
	return func([]string) (err error) {
		if c.JSON || !cli.IsTerminal(os.Stdin) || !cli.IsTerminal(os.Stdout) {
			return cli.Usagef("tui needs a terminal, and prints no JSON\na script can use sermo status, plans and events --follow")
		}
		if *pubkey != "" {
			key, err := cli.ReadKey(*pubkey)
			if s.audit.key = &key; err != nil {
				return err
			}
		}
		if err := cli.CheckApproverKey(s.gate.approver.KeyFile); err != nil {
			return err
		}
		if s.client, err = c.Client(); err != nil {
			return err
		}
		s.gate.approver.TTL = ttl.D()
		s.dryRun = cli.DryRunByEnvironment()
		s.run.settings.DryRun = s.dryRun
		return s.show(c)
	}
}

func newScreen() *screen {
	s := new(screen)
	s.host, _ = os.Hostname()
	s.services.screen, s.gate.screen, s.audit.screen, s.run.screen = s, s, s, s
	s.run.goal, s.run.text = field{label: "Goal:", entered: s.run.start}, runWelcome
	return s
}

// show has the terminal until the user quits.
func (s *screen) show(ctx context.Context) error {
	status := new(api.Status)
	if err := s.client.Within(api.Quick).Get(ctx, "/v1/status", status); err != nil {
		return err
	}
	s.services.update(status)
	s.client.Site.OnDemand = false // from here on, a daemon that someone stops stays stopped

	ctx, cancel := signal.NotifyContext(ctx, syscall.SIGHUP) // so that the end of a run is recorded
	options := []tea.ProgramOption{tea.WithContext(ctx), tea.WithFPS(120)}
	if os.Getenv("NO_COLOR") != "" { // the library heeds only values that read as true
		options = append(options, tea.WithColorProfile(colorprofile.ASCII))
	}
	program := tea.NewProgram(s, options...)
	s.ctx, s.send = ctx, program.Send
	go follow(ctx, s.client, s.send)
	_, err := program.Run()
	cancel()
	slow := time.AfterFunc(time.Second, func() { fmt.Fprintln(os.Stderr, "sermo: waiting for sermod to record the end of the run") })
	s.run.working.Wait()
	slow.Stop()
	if errors.Is(err, tea.ErrInterrupted) {
		return cli.Exit(130)
	}
	return err
}
