package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/toolbox"
	"sermo/config"
	"sermo/events"
	"sermo/projector"
)

// propose sees a plan through to its end. One that the daemon refuses goes back
// to the model; one that a person refuses ends the run.
func (r *run) propose(ctx context.Context, draft toolbox.Draft) toolbox.Answer {
	plan, err := r.box.Propose(ctx, draft, r.DryRun)
	if err != nil {
		return toolbox.Failure(err)
	}
	r.result.Plans = append(r.result.Plans, plan)
	r.flag(ctx, proposeTool, toolbox.FencePlan(plan).Suspect) // before anyone decides
	plan.Flagged = cmp.Or(plan.Flagged, r.flagged)
	r.show(KindPlan, api.DescribePlan(plan), new(*plan))
	if r.DryRun {
		var steps []string
		for _, step := range plan.Steps {
			steps = append(steps, fmt.Sprint(step.Capability, " ", step.Args))
		}
		r.result.Result = events.OK
		r.end(errors.New("dry run: stopped at the plan " + strings.Join(steps, "; ")))
		return toolbox.Answer{}
	}
	if err := r.carryOut(ctx, plan); err != nil {
		r.end(err)
		return toolbox.Answer{}
	}
	r.show(KindExecuted, api.DescribePlan(plan), new(*plan))
	r.unchecked = true
	answer := toolbox.FencePlan(plan)
	answer.Text += "\nThe plan has ended. Now read the host to see whether the goal is met."
	return answer
}

// carryOut has the plan decided on and executed, and keeps *plan up to date.
func (r *run) carryOut(ctx context.Context, plan *projector.Plan) error {
	if plan.State == events.Proposed && plan.NeedsApproval() {
		if err := r.awaitDecision(ctx, plan); err != nil {
			return err
		}
	}
	var refusal error
	if plan.Waiting() {
		refusal = r.box.Client().Post(ctx, "/v1/plans/"+plan.ID+"/execute", struct{}{}, new(projector.Plan))
	}
	// Somebody else may have executed it first, or the daemon may have restarted.
	if err := r.await(ctx, plan, events.Executing); err != nil {
		return err
	}
	if plan.Waiting() && refusal != nil {
		return fmt.Errorf("cannot execute the plan: %w", refusal)
	}
	if plan.State != events.Executed {
		return errors.New(strings.TrimSuffix(fmt.Sprintf("plan %s was not run, since it is %s: %s", plan.ID, plan.State, plan.Message), ": "))
	}
	return nil
}

// awaitDecision takes the first decision, whether from Decide or from elsewhere.
func (r *run) awaitDecision(ctx context.Context, plan *projector.Plan) error {
	ctx, cancel := context.WithTimeoutCause(ctx, r.ApprovalTimeout.D(),
		fmt.Errorf("nobody decided on the plan in %s; --approval-timeout sets that", events.Span(r.ApprovalTimeout.D())))
	defer cancel()
	if r.Decide == nil {
		r.show(KindWaiting, howToApprove(plan), nil)
		return r.await(ctx, plan, events.Proposed)
	}
	ctx, fail := context.WithCancelCause(ctx)
	shown, done := *plan, make(chan struct{})
	go func() {
		defer close(done)
		if err := r.Decide(ctx, &shown); err != nil {
			fail(err)
		}
	}()
	defer func() {
		fail(nil)
		<-done
	}()
	return r.await(ctx, plan, events.Proposed)
}

func howToApprove(plan *projector.Plan) string {
	return fmt.Sprintf("waiting for an approver to run: sermo approve %s (or sermo reject %[1]s)", plan.ID)
}

// daemonPatience is how long a waiting run lets the daemon stay away.
const daemonPatience = time.Minute

// await updates *plan until it is not in the given state, across restarts of the daemon.
func (r *run) await(ctx context.Context, plan *projector.Plan, while events.Type) error {
	for seen := time.Now(); ; api.Pause(ctx, 200*time.Millisecond) {
		reached, err := r.follow(ctx, plan, while)
		if reached {
			seen = time.Now()
		}
		refusal, refused := errors.AsType[*api.Error](err)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case refused && refusal.Status != http.StatusServiceUnavailable:
			return err
		case time.Since(seen) > daemonPatience:
			return fmt.Errorf("%w: it has been away for %s", api.ErrNoDaemon, events.Span(daemonPatience))
		}
	}
}

// follow is await on one connection. The log says when the plan has moved on, and
// the daemon's state, which is derived from the log, follows a moment later.
func (r *run) follow(ctx context.Context, plan *projector.Plan, while events.Type) (reached bool, err error) {
	query := url.Values{"follow": {"true"}, "since": {plan.Since.Time.Format(time.RFC3339Nano)}, "type": {string(events.Executed)}}
	if while == events.Proposed {
		query["type"] = config.Strings([]events.Type{events.Approved, events.Rejected, events.Expired})
	}
	feed, err := r.box.Client().Open(ctx, api.GET, "/v1/events?"+query.Encode(), nil)
	if err != nil {
		return false, err
	}
	defer feed.Close()
	var last events.Lineage
	for lines := json.NewDecoder(feed); ; api.Pause(ctx, time.Millisecond) {
		now, err := r.box.Plan(ctx, plan.ID)
		if err != nil {
			return true, err
		}
		if *plan = *now; plan.State != while {
			return true, nil
		}
		for last.Plan != plan.ID {
			if err := lines.Decode(&last); err != nil {
				return true, fmt.Errorf("%w: %w", api.ErrNoDaemon, err)
			}
		}
	}
}
