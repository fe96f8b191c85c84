package agent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/model"
	"sermo/events"
)

// tokens keeps the budget. Until a provider has counted a text, or if it never
// does, three bytes are taken for a token.
type tokens struct {
	spent  int
	prompt int // of the next call, which sends the whole conversation again
}

func (t *tokens) add(text string) { t.prompt += (len(text) + 2) / 3 }

func (t *tokens) count(reply model.Reply) {
	if reply.InputTokens > 0 {
		t.prompt = reply.InputTokens
	}
	if t.prompt += max(0, reply.OutputTokens); reply.OutputTokens <= 0 {
		t.add(fmt.Sprintf("%s%s", reply.Text, reply.Calls))
	}
	t.spent += t.prompt
}

// leastReply is the fewest tokens that are worth asking for.
const leastReply = 256

func (r *run) tell(text string) {
	r.tokens.add(text)
	r.chat.Tell(text)
}

// round asks for one reply and acts on it. It counts the replies in a row that
// were of no use: the first is asked for again, and the second ends the run.
func (r *run) round(ctx context.Context, misses int) int {
	reply, err := r.ask(ctx)
	if err != nil {
		r.end(err)
		return misses
	}
	if text := strings.TrimSpace(reply.Text); text != "" {
		r.show(KindSaid, text, nil)
	}
	switch {
	case reply.Refused:
		r.end(errors.New("the model refused to go on"))
	case reply.CutOff && misses > 0:
		r.end(errors.New("the model's reply was cut off; raise --max-reply-tokens or --max-tokens, or use a model with more context"))
	case reply.CutOff:
		r.show(KindProblem, "the reply was cut off, so none of it was acted on", nil)
		r.tell("Your reply was cut off, and nothing in it was done. Reply again, more briefly.")
	case len(reply.Calls) == 0 && misses > 0:
		r.end(errors.New("the model stopped without saying whether the goal was met; it may not support tool calls"))
	case len(reply.Calls) == 0:
		r.tell("Only tool calls have any effect. Go on with one, or call finish.")
	default:
		r.callAll(ctx, reply.Calls)
		return 0
	}
	return misses + 1
}

// ask gets the next reply, if the budgets allow, and tries again after a passing fault.
func (r *run) ask(ctx context.Context) (model.Reply, error) {
	room := r.MaxTokens - r.tokens.spent - r.tokens.prompt
	switch {
	case r.result.Rounds >= r.MaxRounds:
		return model.Reply{}, fmt.Errorf("the budget of %s is spent; --max-rounds sets it", events.Count(r.MaxRounds, "round"))
	case room < min(leastReply, r.MaxReplyTokens):
		return model.Reply{}, fmt.Errorf("the budget of %d tokens is spent: %d are used, and the next call needs over %d; --max-tokens sets it",
			r.MaxTokens, r.tokens.spent, r.tokens.prompt)
	}
	for attempt := 1; ; attempt++ {
		reply, err := r.attempt(ctx, min(room, r.MaxReplyTokens))
		fault, ok := errors.AsType[*model.Fault](err)
		switch {
		case !ok:
			return reply, err
		case !fault.Passing || ctx.Err() != nil:
			return reply, fmt.Errorf("cannot get a reply from %s: %w", r.choice.Provider, err)
		case attempt >= r.Attempts:
			return reply, fmt.Errorf("cannot get a reply from %s in %s: %w", r.choice.Provider, events.Count(attempt, "attempt"), err)
		case fault.RetryAfter > longestPause:
			return reply, fmt.Errorf("cannot get a reply from %s, which asks for a pause of %s: %w", r.choice.Provider, events.Span(fault.RetryAfter), err)
		}
		wait := backoff(attempt, fault.RetryAfter)
		r.show(KindProblem, fmt.Sprintf("%s: %v; trying again in %s", r.choice.Provider, fault, events.Span(wait)), nil)
		api.Pause(ctx, wait)
		if ctx.Err() != nil {
			return reply, ctx.Err()
		}
	}
}

// attempt calls the model once, and records that.
func (r *run) attempt(ctx context.Context, maxTokens int) (model.Reply, error) {
	start := time.Now()
	reply, err := r.chat.Next(ctx, maxTokens, r.AttemptTimeout.D())
	call := api.RunEvent{Type: events.ModelCall, Result: events.OK, Model: &events.Model{
		Provider: r.choice.Provider, Name: r.choice.Model, Took: time.Since(start),
		InputTokens: reply.InputTokens, OutputTokens: reply.OutputTokens, Stop: reply.Stop,
	}}
	if err != nil {
		call.Result, call.Message, call.Model.Stop = events.Failed, err.Error(), "error"
	} else {
		r.tokens.count(reply)
		r.result.Rounds++
		r.result.InputTokens += reply.InputTokens
		r.result.OutputTokens += reply.OutputTokens
	}
	if err := r.record(ctx, call); err != nil {
		return reply, err
	}
	return reply, err
}

const longestPause = 2 * time.Minute

// backoff doubles from a quarter of a second, or is what the provider asked for
// if that is more. Up to half again is added at random.
func backoff(attempt int, asked time.Duration) time.Duration {
	own := 250 * time.Millisecond << min(attempt-1, 6)
	return max(own, asked) + rand.N(own/2)
}
