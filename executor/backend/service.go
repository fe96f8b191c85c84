package backend

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"sermo/config"
	"sermo/events"
	"sermo/executor/output"
	"sermo/executor/parallel"
	"sermo/executor/proc"
)

// Service acts on one service for the length of one request or one look.
type Service struct {
	// Waiting is told what a slow action is waiting for.
	Waiting func(what string)

	spec   *config.Service
	known  Known
	host   *Host
	driver driver
	main   *tracker
	family proc.Family
	log    *output.Log
	relay  *proc.Handle // the newest that this request started
	notes  []string     // for the outcome

	affected []string // see dependents
	traced   bool
	killMode string // of its unit, once that is traced
}

// Observe returns the service's state now, which is Unknown with an error.
func (s *Service) Observe(ctx context.Context) (Status, error) {
	status, err := s.driver.observe(ctx)
	if err != nil {
		return Status{State: events.Unknown}, err
	}
	return status, nil
}

// Members lists the service's processes.
func (s *Service) Members(ctx context.Context) ([]proc.Info, error) { return s.driver.members(ctx) }

// Obstacle says why the back end cannot take the action now, or returns "".
func (s *Service) Obstacle(ctx context.Context, action events.Action, status Status) string {
	switch {
	case status.Pending != "":
		return status.Pending + "; try again when that has finished"
	case action == events.Reload && s.spec.Reload == nil && !s.driver.canReload(ctx):
		return "nothing says how to reload it; set reload.signal or reload.command, or restart it"
	case action == events.Reload && status.Main.PID != 0 && s.spec.ChecksAnother(proc.CommandLine(status.Main.PID)):
		return fmt.Sprintf("pid %d was started with another configuration than the preflight checks; restart it, or set preflight.config", status.Main.PID)
	}
	if unit, ok := s.driver.(systemd); ok && (action == events.Restart || action == events.Start && !status.State.Up()) {
		if obstacle := unit.setElsewhere(ctx); obstacle != "" {
			return obstacle
		}
	}
	if system, ok := s.driver.(initSystem); ok && status.State.Up() {
		return system.obstacle(ctx, action, status)
	}
	return ""
}

// Do carries out an approved action on a service that was last seen as before.
// It returns what the outcome should mention even if it succeeds.
func (s *Service) Do(ctx context.Context, action events.Action, before Status) (note string, err error) {
	up, paused := before.State.Up(), before.State == events.Paused
	switch {
	case action == events.Start && up:
		err = s.alreadyUp(ctx, before)
	case action == events.Start, action == events.Restart && !up:
		err = s.start(ctx)
	case action == events.Stop:
		err = s.stop(ctx, before)
	case action == events.Restart:
		err = s.restart(ctx, before)
	case action == events.Reload:
		err = s.reload(ctx)
	case paused == (action == events.Pause):
		s.note("it was already %s", before.State)
	default:
		err = s.driver.freeze(ctx, action == events.Pause)
	}
	if err == nil && (action == events.Restart || action == events.Start && !up) {
		err = s.awaitListening(ctx)
	}
	return strings.Join(s.notes, "; "), err
}

func (s *Service) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func (s *Service) alreadyUp(ctx context.Context, before Status) error {
	if s.isOrphan(before.Main) {
		return s.orphans(ctx, "it was told to stop and has not", nil)
	}
	s.note("it was already %s", before.State)
	return nil
}

func (s *Service) start(ctx context.Context) error {
	if err := s.sweep(ctx, nil); err != nil {
		return err
	}
	return s.launch(ctx)
}

func (s *Service) launch(ctx context.Context) error {
	s.Waiting("it to start")
	return s.driver.start(ctx)
}

func (s *Service) restart(ctx context.Context, before Status) error {
	if system, ok := s.driver.(initSystem); ok {
		return system.restart(ctx, before)
	}
	if err := s.stop(ctx, before); err != nil {
		return err
	}
	return s.launch(ctx)
}

func (s *Service) reload(ctx context.Context) error {
	s.Waiting("it to reload")
	switch how, main := s.spec.Reload, s.main.running(); {
	case how == nil:
		return s.driver.reload(ctx)
	case how.Command != nil:
		return s.control(ctx, how.Command)
	case main == nil:
		return errors.New("it has no main process to signal")
	default:
		defer main.Settle(settleLimit) // a signal that it does not catch ends it
		return main.Signal(signalOf(how.Signal))
	}
}

// WhileRunning returns a context that ends if the service stops.
func (s *Service) WhileRunning(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	wait := parallel.Aside(func() {
		for main := s.main.running(); main != nil && main.Wait(ctx); main = s.main.running() {
			if status, err := s.Observe(ctx); err == nil && !status.State.Up() && status.Pending == "" {
				cancel()
			}
		}
	})
	return ctx, func() { cancel(); wait() }
}

// command prepares argv to run as part of the service.
func (s *Service) command(argv config.Argv) proc.Command {
	return proc.Command{Argv: argv, Runs: s.spec.Runs, Family: s.family}
}

// control runs one of the service's own control commands. It may become, or
// leave behind, a process of the service, so unlike a probe it never gets SIGKILL.
func (s *Service) control(ctx context.Context, argv config.Argv) error {
	return s.supervise(ctx, s.command(argv))
}

func (s *Service) supervise(ctx context.Context, c proc.Command) error {
	out, err := s.openOutput(ctx, c)
	if err != nil {
		return err
	}
	printed := s.Printed()
	h, err := c.Spawn(out, nil)
	_ = out.Close()
	if err != nil {
		return err
	}
	if !h.Wait(ctx) {
		_ = h.Signal(syscall.SIGTERM)
		return Explained(fmt.Sprintf("timed out waiting for %s, which was sent SIGTERM (pid %d)", c.Argv[0], h.PID), printed())
	}
	if status, _ := h.Status(); status != 0 {
		return Explained(c.Argv[0]+" "+h.Ending(), printed())
	}
	return nil
}

// Explained is an error followed by the output that explains it.
func Explained(what, printed string) error {
	return errors.New(strings.TrimSpace(what + "\n" + printed))
}
