package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/executor/backend"
	"sermo/executor/gate"
	"sermo/executor/initscript"
	"sermo/executor/lock"
	"sermo/executor/proc"
	"sermo/projector"
	"sermo/signer/journal"
)

// turn is one request while it has its service's worker.
type turn struct {
	*Executor
	request  *events.Event
	waitFor  func(what string)
	digest   string
	spec     *config.Service // nil if broken
	broken   error
	service  *backend.Service
	before   backend.Status
	call     *call    // set in place of the four above for a capability
	held     []string // the services whose operation locks it takes
	approved bool
}

func (x *Executor) newTurn(request *events.Event, waitFor func(string)) (*turn, context.Context, context.CancelFunc) {
	cfg := x.Config()
	t := &turn{Executor: x, request: request, waitFor: waitFor, digest: cfg.Digest}
	timeout := cfg.Defaults.Timeout
	if request.Service != "" {
		if t.spec, t.broken = cfg.Service(request.Service); t.spec != nil {
			t.spec, timeout = t.spec.Current(initscript.Read), t.spec.Timeout
		}
		t.held = []string{request.Service}
	}
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(request.Timeout, timeout.D()))
	return t, ctx, cancel
}

// run takes a request, as the stream delivered it, to its one outcome.
func (x *Executor) run(job *Job, request *events.Event) {
	t, ctx, cancel := x.newTurn(request, job.waitFor)
	defer cancel()
	x.mustRecord(t.decideAndAct(ctx, job)...)
	if x.History(request.Service).Orphans != nil {
		x.Look(request.Service) // to watch them
	}
}

// decideAndAct returns the request's last events, of which the outcome is one.
// However it ends, the operation lock is gone by then.
func (t *turn) decideAndAct(ctx context.Context, job *Job) []*events.Event {
	return t.unlessPanic(func() []*events.Event {
		for _, service := range t.held {
			if err := t.takeOperationLock(ctx, service); err != nil {
				return t.broke(fmt.Errorf("cannot take the operation lock: %w", err))
			}
			defer func() { _ = t.ops.Remove(service, lock.DefaultName) }()
			look := t.look
			if t.spec != nil && proc.Alive(t.History(service).Main) { // any lesser change shows when the facts are gathered
				look = t.tend
			}
			if err := look(service); err != nil {
				return t.broke(err)
			}
		}
		verdict := t.judge(ctx, false)
		if !verdict.IsApproved() {
			return t.refuse(verdict)
		}
		if err := t.journal.Append(verdict); err != nil {
			return t.broke(err)
		}
		t.approved = true
		if !(<-job.verdict).IsApproved() {
			return t.broke(errors.New("the stream delivered another verdict than was recorded"))
		}
		if t.call != nil {
			return t.actCall(ctx, job)
		}
		return t.act(ctx)
	})
}

// unlessPanic returns what f does, or the events that close a request after a panic.
func (t *turn) unlessPanic(f func() []*events.Event) (closing []*events.Event) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("a request panicked", "request", t.request.Request, "cause", cause, "stack", string(debug.Stack()))
			closing = t.broke(fmt.Errorf("internal error: %v", cause))
		}
	}()
	return f()
}

func (t *turn) takeOperationLock(ctx context.Context, service string) error {
	deadline, _ := ctx.Deadline()
	owner := proc.Self()
	return t.ops.Create(service, projector.Lock{
		Name: lock.DefaultName, TTL: time.Until(deadline), OwnerPID: owner.PID, OwnerStartTicks: owner.StartTicks,
		Since: events.Now(), Reason: t.request.Request,
	})
}

// refuse returns a refusing verdict and its outcome, which share a commit.
func (t *turn) refuse(verdict *events.Event) []*events.Event {
	outcome := t.request.Reply(events.Outcome)
	outcome.Result, outcome.Message = gate.Refusal(verdict)
	outcome.Checks = slices.DeleteFunc(slices.Clone(verdict.Checks), func(c events.Check) bool { return c.Passed })
	outcome.State, outcome.Process = t.before.State, t.before.Main
	return []*events.Event{verdict, outcome}
}

// broke closes a request that sermo itself could not carry further.
func (t *turn) broke(cause error) []*events.Event {
	message := t.Clean(t.request.Service, cause.Error())
	if !t.approved {
		verdict := t.request.Reply(events.Verdict)
		verdict.Approved, verdict.Checks = new(false), []events.Check{{Kind: events.CheckState, Detail: message}}
		return t.refuse(verdict)
	}
	outcome := t.request.Reply(events.Outcome)
	outcome.Result, outcome.Message = events.Failed, message
	return []*events.Event{outcome}
}

// act carries out the approved request.
func (t *turn) act(ctx context.Context) []*events.Event {
	action, outcome := t.request.Action, t.request.Reply(events.Outcome)
	printed := t.service.Printed()
	note, err := t.service.Do(ctx, action, t.before)
	if err == nil && action.Serves() {
		outcome.Checks = t.postflight(ctx)
	}
	after, unseen := t.observe(t.service)
	outcome.State, outcome.Process = after.State, after.Main

	orphans, orphaned := errors.AsType[*backend.OrphansError](err)
	failed := slices.IndexFunc(outcome.Checks, events.Check.Fails)
	switch {
	case orphaned:
		outcome.Result, outcome.Orphans = events.OrphanProcesses, orphans.Orphans
	case err != nil || unseen != nil:
		outcome.Result, err = events.Failed, cmp.Or(err, unseen)
	case action != events.Stop && !after.State.Up() && !after.Finished:
		outcome.Result, err = events.Failed, backend.Explained(cmp.Or(after.Ending, "it is not running"), printed())
		if failed >= 0 {
			outcome.Result = events.PostflightFailed
		}
	case failed >= 0:
		outcome.Result, err = events.PostflightFailed, errors.New(outcome.Checks[failed].Title()+" failed")
	case action == events.Stop && after.State.Up(), action == events.Restart && after.Main.PID != 0 && after.Main == t.before.Main:
		outcome.Result, err = events.Failed, errors.New("the old process is still running")
	default:
		outcome.Result = events.OK
	}
	if err != nil {
		note = strings.TrimSpace(err.Error() + "\n" + note)
	}
	t.clean(outcome, note)
	if _, raised := t.History(outcome.Service).Alerts[projector.OrphansAlert]; orphaned && !raised {
		return []*events.Event{{Type: events.Alert, Service: outcome.Service, Rule: projector.OrphansAlert, Message: outcome.Message}, outcome}
	}
	return []*events.Event{outcome}
}

// clean gives e its message, and makes all outside text in it fit to be signed.
func (t *turn) clean(e *events.Event, message string) {
	if message == "" && !slices.ContainsFunc(e.Checks, func(c events.Check) bool { return c.Detail != "" }) {
		return
	}
	spec := t.spec
	if e.Type != events.Verdict || spec == nil { // a start may have written the unit's environment anew
		spec = t.current(e.Service)
	}
	e.Message = clean(spec, message)
	for i := range e.Checks {
		e.Checks[i].Detail = clean(spec, e.Checks[i].Detail)
	}
}

// mustRecord keeps trying while the disk is full, since a request cannot end
// without its outcome. Any other failure of the journal ends the daemon, and the
// next one closes the request as interrupted.
func (x *Executor) mustRecord(es ...*events.Event) {
	for errors.Is(x.Record(es...), journal.ErrFull) {
		<-time.After(time.Second)
	}
}
