// Package toolbox is what a model may do on a host, over MCP or in sermo run:
// look, and propose. No tool approves or executes.
//
// The daemon has taken the secrets out of all that it sends. This package caps
// the rest and fences it as untrusted.
package toolbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"sermo/cmd/internal/api"
)

// Tool is one thing that a model can call.
type Tool struct {
	Name, Description string
	Schema            json.RawMessage // of its input
	Records           bool            // it leaves more behind than a trace in the log
	Call              Func
}

// Func is what a tool does.
type Func func(ctx context.Context, input json.RawMessage) Answer

// Box makes the tools for one host.
type Box struct {
	client *api.Client
	run    string
	away   func()
}

// New returns a Box whose calls have an agent's rights, whatever client has. They
// are recorded under run, if that is set.
func New(client *api.Client, run string) *Box {
	agent := *client
	agent.AsAgent = true
	return &Box{client: &agent, run: run}
}

// Client returns the Box's client, which has an agent's rights.
func (b *Box) Client() *api.Client { return b.client }

// Settle makes the Box start no daemon from now on, so that one that someone stops
// stays stopped. A call that finds none tells away, and waits for its return.
func (b *Box) Settle(away func()) { b.client.Site.OnDemand, b.away = false, away }

// Within returns the Box's client with a deadline for each call.
func (b *Box) Within(limit time.Duration) api.Timed {
	timed := b.client.Within(limit)
	timed.Away = b.away
	return timed
}

// Typed makes a Func of a function that takes its input decoded.
func Typed[Input any](call func(context.Context, Input) Answer) Func {
	return func(ctx context.Context, raw json.RawMessage) Answer {
		var input Input
		if raw = bytes.TrimSpace(raw); len(raw) == 0 {
			return call(ctx, input)
		}
		decoder := json.NewDecoder(bytes.NewReader(raw))
		decoder.DisallowUnknownFields()
		err := decoder.Decode(&input)
		if err == nil && decoder.InputOffset() < int64(len(raw)) {
			err = errors.New("something follows the object")
		}
		if err != nil {
			return Failure(fmt.Errorf("cannot read the tool's input: %s", explain(err)))
		}
		return call(ctx, input)
	}
}

// explain words a decoder's error in the terms of a schema, not of Go.
func explain(err error) string {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return strings.TrimPrefix(err.Error(), "json: ")
	}
	field := cmp.Or(wrong.Field, "the input") // such as steps.0.capability
	if wrong.Type.Kind() == reflect.Map {
		field = "the set of arguments"
	}
	want := map[reflect.Kind]string{reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Slice: "array"}[wrong.Type.Kind()]
	return fmt.Sprintf("%s must be of type %s, not %s", field, cmp.Or(want, "object"), wrong.Value)
}

// Object returns the schema of an object with the given properties and no others.
func Object(properties string, required ...string) json.RawMessage {
	if required != nil {
		properties += `},"required":["` + strings.Join(required, `","`) + `"]`
	} else {
		properties += "}"
	}
	return json.RawMessage(`{"type":"object","additionalProperties":false,"properties":{` + properties + "}")
}

// fenced is the answer of a call that returned v and err.
func fenced(v any, err error) Answer {
	if err != nil {
		return Failure(err)
	}
	return fence(v)
}
