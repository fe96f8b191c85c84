// Package hook speaks the pre-tool hook protocols of coding agents, and installs a hook in their settings.
//
// A hook process is [Lookup] and then [Agent.Serve], which reads the agent's request, calls a judge and
// writes the answer. The process should then exit 0, whatever the answer: most agents run the command
// when a hook fails, so every error is turned into a denial. If Serve can't even write, exit 2 with the
// error on stderr, which most agents take for a denial too.
//
// The package is linked into the thin client, so it uses only the standard library and does no work at
// start-up.
package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// An Agent is a coding agent whose hook protocol is known.
type Agent string

// The agents, by their names on the command line.
const (
	Claude  Agent = "claude"
	Codex   Agent = "codex"
	Gemini  Agent = "gemini"
	Cursor  Agent = "cursor"
	Copilot Agent = "copilot"
	Pi      Agent = "pi"
	Hermes  Agent = "hermes"
	ZCode   Agent = "zcode"
)

// Agents lists every agent.
func Agents() []Agent { return []Agent{Claude, Codex, Gemini, Cursor, Copilot, Pi, Hermes, ZCode} }

// Lookup returns the agent with this name.
func Lookup(name string) (Agent, error) {
	if !slices.Contains(Agents(), Agent(name)) {
		return "", fmt.Errorf("cannot hook into %q: the known agents are %v", name, Agents())
	}
	return Agent(name), nil
}

// MaxInput is the size of the largest request that is read, in bytes. JSON can spell a byte with six.
const MaxInput = 16 << 20

// A Request is a shell command that an agent is about to run.
type Request struct {
	Command string
	Cwd     string // absolute if the agent gave it so; empty if it gave none
}

// An Answer is the verdict on a request. A Decision other than "allow" or "ask" is a denial.
type Answer struct {
	Decision string
	Reason   string // shown to the agent, unless the decision is "allow"
}

// ErrNotShell is returned by [Agent.Decode] for a call of some other tool, which needs no judging.
var ErrNotShell = errors.New("cannot judge a tool that is not a shell")

// Serve answers one request. Input that can't be read, and a judge that fails or panics, give a denial.
// The only error returned is one from writing.
func (a Agent) Serve(stdin io.Reader, stdout io.Writer, judge func(Request) (Answer, error)) error {
	answer, err := a.consult(stdin, judge)
	switch {
	case errors.Is(err, ErrNotShell):
		answer = Answer{Decision: "allow"}
	case err != nil:
		answer = Answer{Decision: "deny", Reason: "sermo: " + err.Error()}
	}
	return a.Encode(stdout, answer)
}

func (a Agent) consult(stdin io.Reader, judge func(Request) (Answer, error)) (answer Answer, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("cannot judge the command: %v", cause)
		}
	}()
	request, err := a.Decode(stdin)
	if err != nil {
		return Answer{}, err
	}
	return judge(request)
}

// fields is a JSON object. Unlike a struct it tells "command" from "Command", as the agents do.
type fields map[string]json.RawMessage

// text returns the first of the named members that is a string.
func (f fields) text(names ...string) (string, bool) {
	for _, name := range names {
		var s *string
		if json.Unmarshal(f[name], &s) == nil && s != nil {
			return *s, true
		}
	}
	return "", false
}

// Decode reads the agent's request.
func (a Agent) Decode(stdin io.Reader) (Request, error) {
	data, err := io.ReadAll(io.LimitReader(stdin, MaxInput+1))
	if err != nil {
		return Request{}, fmt.Errorf("cannot read the request from %s: %w", a, err)
	}
	if len(data) > MaxInput {
		return Request{}, fmt.Errorf("cannot read the request from %s: it is over %d MiB", a, MaxInput>>20)
	}
	var event fields
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte(bom)), &event); err != nil {
		return Request{}, fmt.Errorf("cannot read the request from %s: %w", a, err)
	}
	arguments, err := toolArguments(event)
	command, ok := arguments.text("command")
	// Copilot's hook sees every tool. Whatever carries a command is judged, under any name.
	if tool, _ := event.text("tool_name", "toolName"); !ok && !isShell(tool) {
		return Request{}, ErrNotShell
	}
	if err != nil {
		return Request{}, fmt.Errorf("cannot read the tool's arguments from %s: %w", a, err)
	}
	if !ok {
		return Request{}, fmt.Errorf("cannot find a command in the request from %s", a)
	}
	cwd, _ := event.text("cwd")
	if roots := []string(nil); cwd == "" && json.Unmarshal(event["workspace_roots"], &roots) == nil && len(roots) > 0 {
		cwd = roots[0]
	}
	// The command starts in another folder, but cwd is still the project: say so in the shell's words.
	if dir, _ := arguments.text("workdir", "dir_path", "directory", "working_directory"); dir != "" && dir != cwd {
		word := shellQuote(dir)
		if rest, ok := strings.CutPrefix(dir+"/", "~/"); ok {
			word = "~/" + shellQuote(rest)
		}
		command = "cd -- " + word + "\n" + command
	}
	return Request{Command: command, Cwd: cwd}, nil
}

// isShell reports whether a tool must come with a command. One with no name is taken for a shell.
func isShell(tool string) bool {
	return slices.Contains([]string{"", "bash", "shell", "run_shell_command", "terminal"}, strings.ToLower(tool))
}

// toolArguments finds the object that holds "command": a member, a member in a string, or the event.
func toolArguments(event fields) (fields, error) {
	for _, name := range []string{"tool_input", "toolArgs"} {
		raw, ok := event[name]
		if !ok {
			continue
		}
		if text, ok := event.text(name); ok {
			raw = []byte(text)
		}
		var arguments fields
		err := json.Unmarshal(raw, &arguments)
		return arguments, err
	}
	return event, nil
}

type permission struct {
	Event    string `json:"hookEventName,omitempty"`
	Decision string `json:"permissionDecision"`
	Reason   string `json:"permissionDecisionReason"`
}

// Encode writes an answer. An agent that can't ask its user gets a denial for "ask". For "allow" most
// get nothing at all, since an explicit allow would skip the agent's own prompt.
func (a Agent) Encode(stdout io.Writer, answer Answer) error {
	decision, reason := "deny", cmp.Or(answer.Reason, "sermo refused the command")
	switch canAsk := a == Claude || a == ZCode || a == Pi; {
	case answer.Decision == "allow" && a != Cursor && a != Pi && a != Hermes:
		return nil
	case answer.Decision == "allow":
		decision, reason = "allow", ""
	case answer.Decision == "ask" && canAsk:
		decision = "ask"
	}
	var reply any
	switch a {
	case Claude, Codex, ZCode:
		reply = struct {
			Output permission `json:"hookSpecificOutput"`
		}{permission{"PreToolUse", decision, reason}}
	case Copilot:
		reply = permission{Decision: decision, Reason: reason}
	case Cursor:
		reply = struct {
			Permission string `json:"permission"`
			ForUser    string `json:"user_message,omitempty"`
			ForAgent   string `json:"agent_message,omitempty"`
		}{decision, reason, reason}
	case Gemini, Pi, Hermes:
		reply = struct {
			Decision string `json:"decision"`
			Reason   string `json:"reason,omitempty"`
		}{decision, reason}
	default:
		return fmt.Errorf("cannot answer the unknown agent %q", a)
	}
	if _, err := stdout.Write(append(marshal(reply), '\n')); err != nil {
		return fmt.Errorf("cannot answer %s: %w", a, err)
	}
	return nil
}
