package hook

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func serve(t *testing.T, a Agent, stdin io.Reader, judge func(Request) (Answer, error)) string {
	t.Helper()
	var out strings.Builder
	if err := a.Serve(stdin, &out, judge); err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(out.String())
}

func TestDecode(t *testing.T) {
	plain := Request{"ls -l", "/app"}
	for _, c := range []struct {
		agent Agent
		input string
		want  Request
	}{
		{Claude, `{"tool_name":"Bash","cwd":"/app","tool_input":{"command":"ls -l","Command":"other"}}`, plain},
		{Codex, bom + `{"cwd":"/app","tool_input":{"command":"ls -l"}}` + "\r\n", plain},
		{Cursor, `{"command":"ls -l","cwd":"","workspace_roots":["/app"]}`, plain},
		{Cursor, `{"tool_name":"Shell","tool_input":{"command":"ls -l"},"cwd":"/app"}`, plain},
		{Copilot, `{"toolName":"bash","toolArgs":"{\"command\":\"ls -l\"}","cwd":"/app"}`, plain},
		{Copilot, `{"toolName":"renamed","toolArgs":{"command":"ls -l"},"cwd":"/app"}`, plain},
		{Gemini, `{"tool_input":{"command":"ls","dir_path":"/my docs"},"cwd":"/app"}`, Request{"cd -- '/my docs'\nls", "/app"}},
	} {
		if got, err := c.agent.Decode(strings.NewReader(c.input)); err != nil || got != c.want {
			t.Errorf("%s: got %+v, %v", c.input, got, err)
		}
	}
}

func TestAnswers(t *testing.T) {
	const (
		nestedDeny = `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"deny","permissionDecisionReason":"why"}}`
		nestedAsk  = `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"ask","permissionDecisionReason":"why"}}`
		flatDeny   = `{"decision":"deny","reason":"why"}`
		cursor     = `{"permission":"deny","user_message":"why","agent_message":"why"}`
		copilot    = `{"permissionDecision":"deny","permissionDecisionReason":"why"}`
	)
	for agent, want := range map[Agent][3]string{
		Claude:  {"", nestedAsk, nestedDeny},
		ZCode:   {"", nestedAsk, nestedDeny},
		Codex:   {"", nestedDeny, nestedDeny},
		Gemini:  {"", flatDeny, flatDeny},
		Cursor:  {`{"permission":"allow"}`, cursor, cursor},
		Copilot: {"", copilot, copilot},
		Pi:      {`{"decision":"allow"}`, `{"decision":"ask","reason":"why"}`, flatDeny},
		Hermes:  {`{"decision":"allow"}`, flatDeny, flatDeny},
	} {
		for i, decision := range []string{"allow", "ask", "deny", "", "ALLOW"} {
			judge := func(Request) (Answer, error) { return Answer{decision, "why"}, nil }
			if got := serve(t, agent, strings.NewReader(`{"command":"ls"}`), judge); got != want[min(i, 2)] {
				t.Errorf("%s, %q: got %s", agent, decision, got)
			}
		}
	}
}

func TestFailuresDeny(t *testing.T) {
	allow := func(Request) (Answer, error) { return Answer{Decision: "allow"}, nil }
	for _, agent := range Agents() {
		denies := func(input string, judge func(Request) (Answer, error)) {
			if got := serve(t, agent, strings.NewReader(input), judge); !strings.Contains(got, `"deny"`) || !strings.Contains(got, "cannot") {
				t.Errorf("%s, %.40q: got %s", agent, input, got)
			}
		}
		for _, input := range []string{
			"", "null", "[]", "{}", `{"command":`, `{"command":null}`, `{"command":"ls"} {}`, `{"toolArgs":"{"}`,
			`{"tool_name":"Bash","tool_input":{"command":["ls"]}}`, `{"command":"ls"}` + strings.Repeat(" ", MaxInput),
		} {
			denies(input, allow)
		}
		denies(`{"command":"ls"}`, func(Request) (Answer, error) { return Answer{Decision: "allow"}, errors.New("cannot record") })
		denies(`{"command":"ls"}`, func(Request) (Answer, error) { panic("bug") })
	}
}

func TestOtherToolsPass(t *testing.T) {
	deny := func(Request) (Answer, error) { return Answer{}, nil }
	for _, input := range []string{`{"toolName":"view","toolArgs":{"path":"a"}}`, `{"toolName":"apply_patch","toolArgs":"*** Begin"}`} {
		if got := serve(t, Copilot, strings.NewReader(input), deny); got != "" {
			t.Errorf("%s: got %s", input, got)
		}
	}
}
