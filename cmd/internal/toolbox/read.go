package toolbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"strconv"
	"time"

	"sermo/cmd/internal/api"
	"sermo/events"
)

const callProperties = `"capability":{"type":"string","description":"The name of a capability."},
	"args":{"type":"object","description":"Its arguments, as its schema describes them."}`

// Capabilities returns what the daemon offers.
func (b *Box) Capabilities(ctx context.Context) ([]api.Capability, error) {
	var all api.Capabilities
	err := b.Within(api.Quick).Get(ctx, "/v1/capabilities", &all)
	return all.Capabilities, err
}

// ListCapabilities is the one tool whose answer needs no fence: it is the daemon's own text.
func (b *Box) ListCapabilities() Tool {
	return Tool{
		Name: "list_capabilities", Schema: Object(""),
		Description: "List the typed operations of this host, each with its risk tier and the schema of its arguments. " +
			"Those of tier read can be passed to investigate. The others can only be steps of a plan.",
		Call: Typed(func(ctx context.Context, _ struct{}) Answer {
			all, err := b.Capabilities(ctx)
			if err != nil {
				return Failure(err)
			}
			text, _ := json.Marshal(api.Capabilities{Capabilities: all}) // it was just decoded
			return Answer{Text: string(text)}
		}),
	}
}

// Investigate runs any capability that only reads.
func (b *Box) Investigate() Tool {
	return Tool{
		Name: "investigate", Schema: Object(callProperties, "capability"),
		Description: "Run one capability of tier read and return its output. Any other is refused. The call is recorded in the host's signed log.",
		Call:        Typed(b.read),
	}
}

// Reader is Investigate for one capability, under that capability's name and schema.
func (b *Box) Reader(c api.Capability) Tool {
	return Tool{
		Name: c.Name, Description: c.Description, Schema: c.Schema,
		Call: Typed(func(ctx context.Context, args events.Args) Answer {
			return b.read(ctx, api.Step{Capability: c.Name, Args: args})
		}),
	}
}

func (b *Box) call(ctx context.Context, step api.Step, dryRun bool) (api.Called, error) {
	called := api.Called{Event: new(events.Event)}
	err := b.Within(api.Slow).Post(ctx, "/v1/calls", api.Call{Capability: step.Capability, Args: step.Args, Run: b.run, ReadOnly: true, DryRun: dryRun}, &called)
	return called, err
}

func (b *Box) read(ctx context.Context, step api.Step) Answer {
	called, err := b.call(ctx, step, false)
	if err != nil {
		return Failure(err)
	}
	answer := fence(struct {
		Request string          `json:"request"`
		Result  events.Result   `json:"result"`
		Message string          `json:"message,omitempty"`
		Output  json.RawMessage `json:"output,omitempty"`
	}{called.Request, called.Result, called.Message, called.Output})
	if called.Result != events.OK {
		answer.Problem = string(called.Result) + ": " + called.Message
	}
	return answer
}

const maxEvents = 200

type eventQuery struct {
	Service string   `json:"service"`
	Types   []string `json:"types"`
	Request string   `json:"request"`
	Limit   int      `json:"limit"`
}

// RecentEvents reads the end of the log.
func (b *Box) RecentEvents() Tool {
	return Tool{
		Name:        "recent_events",
		Description: "Read the newest events of the host's log, oldest first: who asked for what, how it went, exits, locks and alerts.",
		Schema: Object(`"service":{"type":"string","description":"Only this service's."},
			"types":{"type":"array","items":{"type":"string"},"description":"Only these types, such as outcome, observed or alert."},
			"request":{"type":"string","description":"Only those of the request with this id."},
			"limit":{"type":"integer","minimum":1,"maximum":` + strconv.Itoa(maxEvents) + `,"default":30,"description":"How many."}`),
		Call: Typed(func(ctx context.Context, q eventQuery) Answer { return fenced(b.events(ctx, q)) }),
	}
}

type briefEvent struct {
	Seq     uint64      `json:"seq"`
	Time    string      `json:"time"`
	Type    events.Type `json:"type"`
	Service string      `json:"service,omitempty"`
	Request string      `json:"request,omitempty"`
	Summary string      `json:"summary"`
}

func (b *Box) events(ctx context.Context, q eventQuery) ([]briefEvent, error) {
	if q.Limit < 0 || q.Limit > maxEvents {
		return nil, errors.New("limit is a number from 1 to " + strconv.Itoa(maxEvents))
	}
	query := url.Values{"service": {q.Service}, "type": q.Types, "request": {q.Request}, "last": {strconv.Itoa(cmp.Or(q.Limit, 30))}}
	ctx, cancel := context.WithTimeout(ctx, api.Slow)
	defer cancel()
	answer, err := b.client.Open(ctx, api.GET, "/v1/events?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	lines, err := io.ReadAll(answer)
	if err != nil {
		return nil, err
	}
	briefs := []briefEvent{}
	for line := range bytes.Lines(lines) {
		e, err := events.Decode(line)
		if err != nil {
			return nil, err
		}
		briefs = append(briefs, briefEvent{e.Seq, e.Time.Format(time.RFC3339), e.Type, e.Service, e.Request, e.Summary()})
	}
	return briefs, nil
}
