package fleet

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/cmd/internal/fleet/hub"
	"sermo/config"
	"sermo/events"
	"sermo/signer/approval"
)

// sender is the flags of every verb that sends orders.
type sender struct {
	*cli.Call
	keyFile string
	key     ssh.Signer
	wait    config.Duration
	dryRun  bool
	stages  stages // none, unless staged declares them
	atOnce  bool
}

func senderFlags(c *cli.Call) *sender {
	s := &sender{Call: c, atOnce: true}
	c.Flags.StringVar(&s.keyFile, "key", "", "sign with the SSH key in `FILE` (default: the first in ssh-agent or ~/.ssh)")
	waitFlag(c, &s.wait, 20*time.Second)
	return s
}

func (s *sender) staged() *sender {
	s.Flags.IntVar(&s.stages.Canary, "canary", 1, "go to `N` hosts first, and halt if any of them fails")
	s.Flags.IntVar(&s.stages.Parallel, "parallel", 10, "then to batches of `N`")
	s.Flags.IntVar(&s.stages.MaxFailures, "max-failures", 0, "halt once more than `N` hosts have failed")
	s.stages.Settle = config.Duration(5 * time.Second)
	s.Duration(&s.stages.Settle, "settle", "a service that came up has to stay well for this `DURATION` (default 5s)")
	s.Flags.BoolVar(&s.atOnce, "unstaged", false, "go to all hosts at once, and wait for nothing after postflight")
	return s
}

func (s *sender) mayBeDry() *sender {
	s.Flags.BoolVar(&s.dryRun, "dry-run", false, "ask each host what it would do, and do nothing")
	return s
}

// ready finds the key. With SERMO_DRY_RUN it refuses a verb that has no dry run.
func (s *sender) ready() (err error) {
	if s.dryRun = s.dryRun || cli.DryRunByEnvironment(); s.dryRun && s.Flags.Lookup("dry-run") == nil {
		return errNoDryRun()
	}
	if s.key == nil {
		s.key, err = approval.FindKey(s.keyFile, nil, approval.AskTerminal)
	}
	return err
}

// send records a new rollout and runs it.
func (s *sender) send(f *hub.Fleet, sc script) error {
	if err := s.ready(); err != nil {
		return err
	}
	for _, name := range []string{"canary", "parallel", "max-failures", "settle"} {
		if s.atOnce && s.Flags.Changed(name) {
			return cli.Usagef("--%s makes no sense with --unstaged", name)
		}
	}
	if sc.Task.DryRun, sc.stages = s.dryRun, s.stages; s.atOnce || s.dryRun {
		sc.stages = stages{Parallel: len(sc.Hosts)}
	}
	if sc.Canary < 0 || sc.Parallel < 1 || sc.MaxFailures < 0 {
		return cli.Usagef("--parallel must be at least 1, and --canary and --max-failures at least 0")
	}
	return s.run(f, func() (*record, error) { return newRecord(f, sc) })
}

func (s *sender) run(f *hub.Fleet, open func() (*record, error)) error {
	client, err := f.Dial()
	if err != nil {
		return err
	}
	defer client.Conn.Close()
	rec, err := open()
	if err != nil {
		return err
	}
	if s.JSON && !s.dryRun { // the result comes only at the end, and a kill would take the id with it
		fmt.Fprintln(os.Stderr, "rollout", rec.ID)
	}
	return (&rollout{record: rec, c: s.Call, client: client, key: s.key, wait: s.wait.D()}).run()
}

func (s *sender) sendTo(ch *choice, title string, task hub.Task) error {
	f, hosts, err := ch.open()
	if err != nil {
		return err
	}
	return s.send(f, script{Title: title, Hosts: hosts, Task: task})
}

func request(c *cli.Call) func([]string) error {
	choice, s := choiceFlags(c, true), senderFlags(c).staged().mayBeDry()
	var body api.Request
	c.Flags.StringVar(&body.Reason, "reason", "", "say why, for each host's log")
	c.Duration(&body.Timeout, "timeout", "the `DURATION` that the action may take on a host")
	return func(args []string) error {
		body.Action, body.Service = events.Action(strings.ToLower(args[0])), args[1]
		if err := config.OneOf("action", string(body.Action), config.Strings(events.Actions)); err != nil {
			return cli.Usagef("%w", err)
		}
		return s.sendTo(choice, string(body.Action)+" "+body.Service, hub.Task{Request: &body})
	}
}

func call(c *cli.Call) func([]string) error {
	choice, s := choiceFlags(c, true), senderFlags(c).staged().mayBeDry()
	var body api.Call
	c.Flags.StringVar(&body.Reason, "reason", "", "say why, for each host's log")
	return func(args []string) (err error) {
		body.Capability = args[0]
		if body.Args, err = parsePairs("argument", args[1:]); err != nil {
			return err
		}
		return s.sendTo(choice, strings.TrimSpace(body.Capability+" "+body.Args.String()), hub.Task{Call: &body})
	}
}

func propose(c *cli.Call) func([]string) error {
	choice, s := choiceFlags(c, true), senderFlags(c).mayBeDry()
	return func(args []string) error {
		var body api.Propose
		if err := body.Read(args[0]); err != nil {
			return cli.Usagef("%s", err)
		}
		return s.sendTo(choice, fmt.Sprintf("propose %q", body.Goal), hub.Task{Propose: &body})
	}
}

// proposed returns a rollout of fleet propose, and the start of a script for the
// hosts that took its plan.
func proposed(dir, id, verb string) (*hub.Fleet, *record, script, error) {
	f, err := hub.Open(dir)
	if err != nil {
		return nil, nil, script{}, err
	}
	rec, err := openRecord(f, id)
	if err != nil {
		return nil, nil, script{}, err
	}
	if rec.Task.Propose == nil {
		return nil, nil, script{}, cli.Usagef("rollout %s was not made by sermo fleet propose", rec.ID)
	}
	sc := script{Title: fmt.Sprintf("%s %q", verb, rec.Task.Propose.Goal), Proposal: rec.ID, Hosts: rec.Hosts, PerHost: map[string]hub.Task{}}
	for _, host := range rec.Hosts {
		result := rec.results[host]
		if result == nil || result.Plan == nil {
			return nil, nil, sc, fmt.Errorf("cannot %s rollout %s: %s has no plan\nresume it, or propose it again without that host", verb, rec.ID, host)
		}
		sc.PerHost[host] = hub.Task{Plan: result.Plan.ID}
	}
	return f, rec, sc, nil
}

func approve(c *cli.Call) func([]string) error {
	dir, s, ttl := folderFlag(c), senderFlags(c), config.Duration(time.Hour)
	c.Duration(&ttl, "ttl", "how long the approvals hold, as a `DURATION` (default 1h)")
	yes := c.Flags.BoolP("yes", "y", false, "do not ask")
	return func(args []string) error {
		f, rec, sc, err := proposed(*dir, args[0], "approve")
		if err == nil {
			err = s.ready()
		}
		if err != nil {
			return err
		}
		for _, host := range sc.Hosts {
			fmt.Fprint(os.Stderr, events.Printable(host+":\n"+cli.Indent("  ", strings.TrimSpace(api.DescribePlan(rec.results[host].Plan)))))
		}
		if !*yes && !c.Confirm("Approve exactly these?") {
			return errors.New("nothing was approved; a script gives --yes")
		}
		for _, host := range sc.Hosts {
			plan, a := rec.results[host].Plan, events.Approval{Origin: rec.origins[host], Expires: time.Now().Add(ttl.D()).UTC()}
			if a.Signature, err = approval.Sign(s.key, a.OfPlan(plan.ID, plan.Proposal)); err != nil {
				return err
			}
			sc.PerHost[host] = hub.Task{Plan: plan.ID, Approval: &a}
		}
		return s.send(f, sc)
	}
}

func execute(c *cli.Call) func([]string) error {
	dir, s := folderFlag(c), senderFlags(c).staged()
	return func(args []string) error {
		f, _, sc, err := proposed(*dir, args[0], "execute")
		if err != nil {
			return err
		}
		return s.send(f, sc)
	}
}

func resume(c *cli.Call) func([]string) error {
	dir, s := folderFlag(c), senderFlags(c)
	allowed := c.Flags.Uint("max-failures", 0, "halt once more than `N` hosts have failed, canaries included (default: as before)")
	return func(args []string) error {
		f, err := hub.Open(*dir)
		if err == nil {
			err = s.ready()
		}
		if err != nil {
			return err
		}
		return s.run(f, func() (*record, error) {
			rec, err := openRecord(f, args[0])
			if err == nil && c.Flags.Changed("max-failures") {
				rec.MaxFailures, rec.canaryFailures = int(*allowed), int(*allowed)
			}
			return rec, err
		})
	}
}
