package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/cmd/internal/toolbox"
	"sermo/events"
	"sermo/projector"
	"sermo/signer/approval"
)

// Command returns the verb.
func Command() cli.Command {
	return cli.Command{Name: "run", Args: "GOAL", Summary: "have a model investigate, propose a plan and check the result", Setup: setup}
}

func setup(c *cli.Call) func([]string) error {
	var s Settings
	s.Flags(c.Flags)
	c.Flags.BoolVar(&s.DryRun, "dry-run", false, "stop at the plan")
	key := c.Flags.String("key", "", "the approver's SSH key `FILE` (default: from ssh-agent or ~/.ssh)")
	return func(args []string) error {
		client, err := c.Client()
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(c, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		context.AfterFunc(ctx, stop) // the first signal is recorded, and a second one kills

		p := person{out: os.Stdout, client: toolbox.New(client, "").Client(), key: *key}
		if c.JSON {
			p.out = os.Stderr
		}
		hooks := Hooks{Show: p.show}
		if term.IsTerminal(syscall.Stdin) && term.IsTerminal(int(p.out.Fd())) { // so the plan was seen
			hooks.Decide = p.decide
		}
		result, err := Run(ctx, client, s, args[0], hooks)
		if result.Run != "" {
			c.PrintJSON(result)
			c.Printf("%s, %s, %d tokens in and %d out\n",
				events.Count(result.Rounds, "round"), events.Count(result.Calls, "tool call"), result.InputTokens, result.OutputTokens)
		}
		if err == nil && result.Result != events.OK {
			return cli.Exit(api.ExitFailed)
		}
		return err
	}
}

// person is whoever typed sermo run.
type person struct {
	out    *os.File
	client *api.Client
	key    string
}

// show sets the model's and the host's words off, so that they cannot pass for a plan.
func (p person) show(u Update) {
	if u.Plan != nil {
		fmt.Fprint(p.out, "\n", u.Text, "\n")
		return
	}
	prefix := map[string]string{KindSaid: "| ", KindCall: "> ", KindProblem: "! ", KindFlagged: "WARNING: "}[u.Kind]
	fmt.Fprintln(p.out, prefix+strings.ReplaceAll(u.Text, "\n", "\n| "))
}

// decide asks on the terminal. If this person cannot approve, another still may.
func (p person) decide(ctx context.Context, plan *projector.Plan) error {
	err := p.findKey(ctx)
	if err == nil {
		err = p.ask(ctx, plan)
	}
	if err != nil && ctx.Err() == nil {
		fmt.Fprintf(p.out, "%s\n%s\n", events.Printable(err.Error()), howToApprove(plan))
	}
	return nil
}

// findKey fails unless there is a key to sign with. It asks for no passphrase yet.
func (p person) findKey(ctx context.Context) error {
	var approvers api.Approvers
	if err := p.client.Get(ctx, "/v1/approvers", &approvers); err != nil {
		return err
	}
	var locked bool
	_, err := approval.FindKey(p.key, approvers.Keys, func(string) ([]byte, error) {
		locked = true
		return nil, errors.ErrUnsupported
	})
	if locked {
		return nil
	}
	return err
}

func (p person) ask(ctx context.Context, plan *projector.Plan) error {
	_ = unix.IoctlSetInt(syscall.Stdin, unix.TCFLSH, unix.TCIFLUSH) // what was typed earlier is no answer
	tty, err := os.Open("/dev/tty")                                 // unlike standard input, closing it ends a read
	if err != nil {
		return err
	}
	defer tty.Close()
	defer context.AfterFunc(ctx, func() { _ = tty.Close() })()
	fmt.Fprint(p.out, "Approve and execute this plan? [y/N] ")
	line, err := bufio.NewReader(tty).ReadString('\n')
	if err != nil {
		fmt.Fprintln(p.out)
	}
	if answer := strings.ToLower(strings.TrimSpace(line)); err == nil && (answer == "y" || answer == "yes") {
		_, err := p.client.Approve(ctx, api.Approver{KeyFile: p.key, Passphrase: approval.AskTerminal, TTL: 5 * time.Minute}, plan)
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return p.client.Post(ctx, "/v1/plans/"+plan.ID+"/reject", api.Reason{Reason: "declined in sermo run"}, new(projector.Plan))
}
