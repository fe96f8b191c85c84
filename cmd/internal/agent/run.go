// Package agent is sermo run: a model investigates with the toolbox and proposes
// a plan, a person decides, the daemon executes, and the model looks again.
//
// Only a tool call does anything. What the model writes is shown and never parsed.
package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/cmd/internal/model"
	"sermo/cmd/internal/toolbox"
	"sermo/events"
	"sermo/projector"
)

// Update is a step of a run, for a person to watch. Its Text is printable, and
// may have several lines.
type Update struct {
	Kind string
	Text string
	Plan *projector.Plan // of KindPlan and KindExecuted
}

// The kinds of Update.
const (
	KindStarted   = "started"   // the run's id and its model
	KindSaid      = "said"      // the model's own words
	KindCall      = "call"      // it calls a tool
	KindProblem   = "problem"   // a call or an attempt failed, and the run goes on
	KindFlagged   = "flagged"   // host output reads like an instruction
	KindPlan      = "plan"      // it proposed this plan
	KindWaiting   = "waiting"   // for a decision made elsewhere
	KindExecuted  = "executed"  // the plan ran, with whatever result
	KindEnded     = "ended"     // the Result's reason
	KindConcluded = "concluded" // the same, when the model gave it
)

// Hooks connect a run to a person. Either may be nil.
type Hooks struct {
	// Show is called from the goroutine of Run.
	Show func(Update)
	// Decide lets a person approve or reject the plan at the daemon. The run goes
	// by the plan's state there, and waits for that if Decide is nil or leaves it
	// undecided. An error ends the run. Decide has to return when ctx ends, as it
	// does when somebody decides elsewhere.
	Decide func(ctx context.Context, plan *projector.Plan) error
}

// Result is how a run ended.
type Result struct {
	Run    string            `json:"run"`
	Result events.Result     `json:"result"` // ok if the goal was met, or a dry run came to its end
	Met    bool              `json:"met"`    // in the model's judgement
	Reason string            `json:"reason"`
	DryRun bool              `json:"dry_run,omitempty"`
	Plans  []*projector.Plan `json:"plans,omitempty"`
	Flags  []string          `json:"flagged,omitempty"`

	Rounds       int `json:"rounds"`
	Calls        int `json:"calls"`
	InputTokens  int `json:"input_tokens"`
	OutputTokens int `json:"output_tokens"`
}

type run struct {
	Settings
	Hooks
	result Result
	box    *toolbox.Box
	tools  []toolbox.Tool
	choice *model.Choice
	chat   model.Chat
	tokens tokens
	end    context.CancelCauseFunc // the first reason given stands

	changes   []string // the capabilities that can only be steps of a plan
	flagged   string   // the message of the first flag
	concluded bool     // the model has called finish
	unchecked bool     // a plan has run, and the model has not looked at the host since
}

// Run pursues a goal with an agent's rights, whatever client has. A run that ends
// short of its goal is a Result. An error means that it could not start, or that
// its end could not be recorded.
func Run(ctx context.Context, client *api.Client, s Settings, goal string, h Hooks) (Result, error) {
	s.fillDefaults()
	choice, err := model.Choose(s.Provider, s.Model, s.BaseURL)
	if err != nil {
		return Result{}, cli.Usagef("%w", err)
	}
	if goal = model.Mask(strings.TrimSpace(goal)); goal == "" || len(goal) > events.MaxText {
		return Result{}, cli.Usagef("the goal is a text of 1 to %d bytes, such as \"find out why the disk is full\"", events.MaxText)
	}
	id := events.NewID()
	r := &run{Settings: s, Hooks: h, choice: choice, box: toolbox.New(client, id), result: Result{Run: id, Result: events.Failed, DryRun: s.DryRun}}
	if err := r.prepare(ctx); err != nil {
		return Result{}, err
	}
	if err := r.record(ctx, api.RunEvent{Type: events.RunStarted, Message: goal}); err != nil {
		return Result{}, err
	}
	r.show(KindStarted, fmt.Sprintf("run %s, with %s %s", id, choice.Provider, choice.Model), nil)
	r.box.Settle(func() { r.show(KindProblem, "sermod does not answer; waiting for it", nil) })
	// A daemon that was started on demand stays only while it has a client.
	if hold, err := r.box.Client().Open(ctx, api.GET, "/v1/events?follow=true&last=1&type=run", nil); err == nil {
		defer hold.Close()
	}

	// Whatever ends the run, at any depth, cancels this context and gives the reason.
	ctx, r.end = context.WithCancelCause(ctx)
	r.tell(goal)
	for misses := 0; ctx.Err() == nil; {
		misses = r.round(ctx, misses)
	}
	return r.close(ctx)
}

func (r *run) close(ctx context.Context) (Result, error) {
	cause := context.Cause(ctx)
	if errors.Is(cause, context.Canceled) || errors.Is(cause, context.DeadlineExceeded) {
		cause = errors.New("the run was interrupted")
	}
	r.result.Reason = cause.Error()
	ended := api.RunEvent{Type: events.RunEnded, Result: r.result.Result}
	if n := len(r.result.Plans); n > 0 {
		last := r.result.Plans[n-1]
		if ended.Plan = last.ID; last.ID != "" && (last.Waiting() || last.State == events.Executing) {
			r.result.Reason += "\nplan " + last.ID + " may still run; see sermo plans " + last.ID
		}
	}
	ended.Message = r.result.Reason
	if fault, ok := errors.AsType[*model.Fault](cause); ok && fault.Detail != "" {
		r.result.Reason += "\n" + fault.Detail // not for the log: it may quote the prompt
	}
	err := r.record(ctx, ended)
	kind := KindEnded
	if r.concluded {
		kind = KindConcluded
	}
	r.show(kind, r.result.Reason, nil)
	return r.result, err
}

// record puts an event in the log, even if the run has been interrupted.
func (r *run) record(ctx context.Context, e api.RunEvent) error {
	e.Run = r.result.Run
	if err := r.box.Within(api.Quick).Post(context.WithoutCancel(ctx), "/v1/runs", e, new(events.Event)); err != nil {
		return fmt.Errorf("cannot record the run: %w", err)
	}
	return nil
}

func (r *run) show(kind, text string, plan *projector.Plan) {
	if r.Show != nil {
		r.Show(Update{kind, events.Printable(text), plan})
	}
}
