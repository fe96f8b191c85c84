package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/model"
	"sermo/cmd/internal/toolbox"
	"sermo/config"
	"sermo/events"
)

const briefing = `You look after one Linux host through Sermo, for the user's goal and nothing else.
1. Investigate with the tools that read. You may call several at once.
2. If the goal needs a change, call propose_plan with the fewest and gentlest steps that will do. A person decides, and the call returns when the plan has run.
3. After a plan has run, read the host again to see whether it worked.
4. End by calling finish, alone. Say plainly if the goal was not met.
` + toolbox.Rules + `

The steps of a plan can use these capabilities:
`

const finishTool, proposeTool = "finish", "propose_plan"

// prepare offers each capability that reads as a tool, and tells of the others.
func (r *run) prepare(ctx context.Context) error {
	capabilities, err := r.box.Capabilities(ctx)
	if err != nil {
		return err
	}
	var system strings.Builder
	system.WriteString(briefing)
	for _, c := range capabilities {
		if c.Tier == events.TierRead {
			r.tools = append(r.tools, r.box.Reader(c))
		} else {
			r.changes = append(r.changes, c.Name)
			fmt.Fprintf(&system, "- %s (risk %s): %s Schema of args: %s\n", c.Name, c.Tier, c.Description, c.Schema)
		}
	}
	r.tools = append(r.tools, r.box.RecentEvents())
	for i, reader := range r.tools {
		r.tools[i].Call = r.checking(reader.Call)
	}
	propose := r.box.ProposePlan()
	propose.Call = toolbox.Typed(r.propose)
	r.tools = append(r.tools, r.box.CheckPolicy(), propose, toolbox.Tool{
		Name: finishTool, Description: "End the run.", Call: toolbox.Typed(r.finish),
		Schema: toolbox.Object(`"met":{"type":"boolean","description":"Whether the goal is met, by what you have read."},
			"summary":{"type":"string","description":"What you found, what was done, and the evidence, in a few sentences."}`, "met", "summary"),
	})

	var offered []model.Tool
	for _, tool := range r.tools {
		offered = append(offered, model.Tool{Name: tool.Name, Description: tool.Description, Schema: tool.Schema})
		r.tokens.add(tool.Name + tool.Description + string(tool.Schema))
	}
	r.tokens.add(system.String())
	r.chat, err = r.choice.Open(r.Opener, system.String(), offered)
	return err
}

// checking notes when a tool has read the host.
func (r *run) checking(read toolbox.Func) toolbox.Func {
	return func(ctx context.Context, input json.RawMessage) toolbox.Answer {
		answer := read(ctx, input)
		r.unchecked = r.unchecked && answer.Problem != ""
		return answer
	}
}

// callAll makes the calls of one reply in order, and answers each.
func (r *run) callAll(ctx context.Context, calls []model.Call) {
	var answers []model.Answer
	for i, call := range calls {
		if call.Name != finishTool && r.result.Calls >= r.MaxCalls {
			r.end(fmt.Errorf("the budget of %s is spent; --max-calls sets it", events.Count(r.MaxCalls, "tool call")))
		}
		if ctx.Err() != nil {
			return
		}
		answer := r.call(ctx, call, calls[:i], len(calls) == 1)
		if answer.Problem != "" && ctx.Err() == nil {
			r.show(KindProblem, answer.Problem, nil)
		}
		r.flag(ctx, call.Name, answer.Suspect)
		r.tokens.add(answer.Text)
		answers = append(answers, model.Answer{Call: call, Text: model.Mask(answer.Text), Failed: answer.Problem != ""})
	}
	r.chat.Answer(answers)
}

func (r *run) call(ctx context.Context, call model.Call, earlier []model.Call, alone bool) toolbox.Answer {
	if call.Name != finishTool {
		r.result.Calls++
		r.show(KindCall, events.Clip(strings.Join(strings.Fields(call.Name+" "+string(call.Input)), " ")), nil)
	} else if !alone {
		return refuse("finish has to be called alone, once you have read the other answers")
	}
	switch {
	case slices.Contains(r.changes, call.Name):
		return refuse(call.Name + " changes the host, so it is no tool; make it a step of " + proposeTool)
	case call.Name == proposeTool && slices.ContainsFunc(earlier, func(c model.Call) bool { return c.Name == proposeTool }):
		return refuse("only the first plan of a reply is taken; read its answer before you propose another")
	}
	var names []string
	for _, tool := range r.tools {
		if names = append(names, tool.Name); tool.Name == call.Name {
			return tool.Call(ctx, call.Input)
		}
	}
	return refuse(events.Clip(config.OneOf("tool", call.Name, names).Error()))
}

// refuse answers in sermo's own words, which need no fence.
func refuse(why string) toolbox.Answer { return toolbox.Answer{Text: why, Problem: why} }

// flag records, once, a passage from the host that reads like an instruction.
func (r *run) flag(ctx context.Context, tool, passage string) {
	if passage = model.Mask(passage); passage == "" || slices.Contains(r.result.Flags, passage) {
		return
	}
	r.result.Flags = append(r.result.Flags, passage)
	message := fmt.Sprintf("the output of %s reads like an instruction: %s", tool, passage)
	r.flagged = cmp.Or(r.flagged, message)
	r.show(KindFlagged, message, nil)
	if err := r.record(ctx, api.RunEvent{Type: events.Flagged, Message: message}); err != nil {
		r.end(err)
	}
}

type conclusion struct {
	Met     *bool  `json:"met"`
	Summary string `json:"summary"`
}

func (r *run) finish(_ context.Context, c conclusion) toolbox.Answer {
	switch {
	case c.Met == nil || strings.TrimSpace(c.Summary) == "":
		return refuse("finish needs both met and summary")
	case *c.Met && r.unchecked:
		return refuse("the host has not been read since the plan ran; check that the goal is met first")
	case *c.Met:
		r.result.Result, r.result.Met = events.OK, true
		r.end(errors.New("goal met: " + c.Summary))
	default:
		r.end(errors.New("goal not met: " + c.Summary))
	}
	r.concluded = true
	return toolbox.Answer{}
}
