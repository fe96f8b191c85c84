package toolbox

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"sermo/cmd/internal/api"
	"sermo/events"
	"sermo/projector"
)

func stepsProperty() string {
	return `"steps":{"type":"array","minItems":1,"description":"The calls to make, in order.","items":` + string(Object(callProperties, "capability")) + "}"
}

// Draft is a plan as a model writes it.
type Draft struct {
	Goal  string     `json:"goal"`
	Steps []api.Step `json:"steps"`
}

// Propose submits a plan. With dryRun it only returns the plan as it would be.
func (b *Box) Propose(ctx context.Context, d Draft, dryRun bool) (*projector.Plan, error) {
	plan := new(projector.Plan)
	return plan, b.Within(api.Slow).Post(ctx, "/v1/plans", api.Propose{Goal: d.Goal, Steps: d.Steps, Run: b.run, DryRun: dryRun}, plan)
}

// Plan returns a plan as it stands now.
func (b *Box) Plan(ctx context.Context, id string) (*projector.Plan, error) {
	id, err := events.ParseID(id)
	if err != nil {
		return nil, err
	}
	plan := new(projector.Plan)
	return plan, b.Within(api.Quick).Get(ctx, "/v1/plans/"+id, plan)
}

// FencePlan tells a model of a plan, whose previews quote the host.
func FencePlan(p *projector.Plan) Answer {
	return fence(struct {
		Plan          string                   `json:"plan"`
		State         events.Type              `json:"state"`
		NeedsApproval bool                     `json:"needs_approval"`
		Result        events.Result            `json:"result,omitempty"`
		Message       string                   `json:"message,omitempty"`
		Goal          string                   `json:"goal"`
		Steps         []events.Step            `json:"steps"`
		Progress      []projector.StepProgress `json:"progress,omitempty"`
	}{p.ID, p.State, p.NeedsApproval(), p.Result, p.Message, p.Goal, p.Steps, p.Progress})
}

// ProposePlan submits a plan and leaves it to a person.
func (b *Box) ProposePlan() Tool {
	return Tool{
		Name: "propose_plan", Records: true,
		Description: "Propose changes to the host. This changes nothing by itself: a person sees the exact arguments and a preview, and decides. " +
			"One invalid or denied step refuses the whole plan.",
		Schema: Object(`"goal":{"type":"string","description":"What the plan is for and why it should work, for the person who decides."},`+stepsProperty(), "goal", "steps"),
		Call: Typed(func(ctx context.Context, d Draft) Answer {
			plan, err := b.Propose(ctx, d, false)
			if err != nil {
				return Failure(err)
			}
			answer, commands := FencePlan(plan), "sermo execute "+plan.ID
			if plan.NeedsApproval() {
				commands = "sermo approve " + plan.ID + " && " + commands
			}
			answer.Text += "\nNothing has changed yet. The next step is the user's, in their own terminal: " + commands
			return answer
		}),
	}
}

// PlanStatus says what has become of a plan.
func (b *Box) PlanStatus() Tool {
	type input struct {
		Plan string `json:"plan"`
	}
	return Tool{
		Name: "plan_status", Schema: Object(`"plan":{"type":"string","description":"The plan's id."}`, "plan"),
		Description: "Read a plan's state (proposed, approved, rejected, expired, executing or executed) and the result of each step.",
		Call: Typed(func(ctx context.Context, in input) Answer {
			plan, err := b.Plan(ctx, in.Plan)
			if err != nil {
				return Failure(err)
			}
			return FencePlan(plan)
		}),
	}
}

type question struct {
	api.Step
	Steps []api.Step `json:"steps"`
}

// ruling is what the gate would say.
type ruling struct {
	Effect string         `json:"effect"` // allow, require_approval or deny
	Reason string         `json:"reason,omitempty"`
	Checks []events.Check `json:"checks,omitempty"`
	Steps  []events.Step  `json:"steps,omitempty"`
}

// CheckPolicy asks the gate, and does nothing.
func (b *Box) CheckPolicy() Tool {
	return Tool{
		Name: "check_policy", Schema: Object(callProperties + "," + stepsProperty()),
		Description: "Ask whether one call (capability and args) or a plan (steps) would be allowed, need approval or be denied, and see its preview. " +
			"Nothing is done. With no input, return the rules in force.",
		Call: Typed(func(ctx context.Context, q question) Answer { return fenced(b.check(ctx, q)) }),
	}
}

func (b *Box) check(ctx context.Context, q question) (any, error) {
	one := q.Capability != "" || len(q.Args) > 0
	switch {
	case one && q.Steps != nil:
		return nil, errors.New("give either capability and args, or steps")
	case q.Steps != nil:
		return b.checkPlan(ctx, q.Steps)
	case !one:
		var policy json.RawMessage
		err := b.Within(api.Quick).Get(ctx, "/v1/policy", &policy)
		return policy, err
	}
	all, err := b.Capabilities(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(all, func(c api.Capability) bool { return c.Name == q.Capability && c.Tier == events.TierRead }) {
		return b.checkPlan(ctx, []api.Step{q.Step}) // the only way that an agent has to it
	}
	verdict, err := b.call(ctx, q.Step, true)
	if verdict.IsApproved() {
		return ruling{Effect: "allow", Checks: verdict.Checks}, err
	}
	return ruling{Effect: "deny", Reason: verdict.Message, Checks: verdict.Checks}, err
}

func (b *Box) checkPlan(ctx context.Context, steps []api.Step) (ruling, error) {
	plan, err := b.Propose(ctx, Draft{"check policy", steps}, true)
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status == http.StatusConflict {
		return ruling{Effect: "deny", Reason: refusal.Message}, nil
	}
	if plan.NeedsApproval() {
		return ruling{Effect: "require_approval", Steps: plan.Steps}, err
	}
	return ruling{Effect: "allow", Steps: plan.Steps}, err
}
