package agent

import (
	"bufio"
	"cmp"
	"context"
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
	"sermo/cmd/internal/model"
	"sermo/cmd/internal/toolbox"
	"sermo/events"
	"sermo/projector"
	"sermo/signer/approval"
)

// Command returns the verb.
func Command(open model.Opener) cli.Command {
	setup := func(c *cli.Call) func([]string) error { return setup(c, Settings{Opener: open}) }
	return cli.Command{Name: "run", Args: "GOAL", Summary: "have a model investigate, propose a plan and check the result", Setup: setup, Quoted: true}
}

func setup(c *cli.Call, s Settings) func([]string) error {
	s.Flags(c.Flags)
	c.Flags.BoolVar(&s.DryRun, "dry-run", false, "stop at the plan")
	key := c.Flags.String("key", "", "the approver's SSH key `FILE` (default: from ssh-agent or ~/.ssh)")
	return func(args []string) error {
		client, err := c.Client()
		if err != nil {
			return err
		}
		if err := cli.CheckApproverKey(*key); err != nil {
			return err
		}
		s.DryRun = s.DryRun || cli.DryRunByEnvironment()
		ctx, stop := signal.NotifyContext(c, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		context.AfterFunc(ctx, stop) // the first signal is recorded, and a second one kills

		// A reader that goes away then fails a write, and the run ends on the record.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)

		p := person{out: os.Stdout, client: toolbox.New(client, "").Client(), key: *key, fail: fail}
		p.client.Site.OnDemand = false // only the start of the run starts one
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
	fail   context.CancelCauseFunc
}

// show sets the model's and the host's words off, so that they cannot pass for a plan.
func (p person) show(u Update) {
	text := "\n" + u.Text
	if u.Plan == nil {
		first := map[string]string{KindSaid: "| ", KindCall: "> ", KindProblem: "! ", KindFlagged: "WARNING: "}[u.Kind]
		rest := map[string]string{KindSaid: "| ", KindConcluded: "| ", KindProblem: "! "}[u.Kind]
		text = first + strings.ReplaceAll(u.Text, "\n", "\n"+cmp.Or(rest, "    "))
	}
	if _, err := fmt.Fprintln(p.out, text); err != nil {
		p.fail(fmt.Errorf("cannot show the run: %w", err))
	}
}

// decide asks on the terminal. If this person cannot approve, another still may.
func (p person) decide(ctx context.Context, plan *projector.Plan) error {
	var approvers api.Approvers
	err := p.client.Within(api.Quick).Get(ctx, "/v1/approvers", &approvers)
	if err == nil {
		err = approval.CheckKey(p.key, approvers.Keys)
	}
	if err == nil {
		err = p.ask(ctx, plan)
	}
	if err != nil && ctx.Err() == nil {
		fmt.Fprintf(p.out, "%s\n%s\n", events.Printable(err.Error()), howToApprove(plan))
	}
	return nil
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
	if err == nil && cli.IsYes(line) {
		_, err := p.client.Approve(ctx, api.Approver{KeyFile: p.key, Passphrase: approval.AskTerminalUntil(ctx), TTL: 5 * time.Minute}, plan)
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return p.client.Within(api.Quick).Post(ctx, "/v1/plans/"+plan.ID+"/reject", api.Reason{Reason: "declined in sermo run"}, new(projector.Plan))
}
