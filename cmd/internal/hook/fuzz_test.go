package hook

import (
	"bytes"
	"errors"
	"strings"
	"testing"
)

// Whatever an agent sends, a command that the judge denies is denied, and so is
// input that cannot be read. Only a call of another tool passes unjudged.
func FuzzServe(f *testing.F) {
	f.Add(`{"tool_name":"Bash","tool_input":{"command":"ls"},"cwd":"/"}`)
	f.Add(`{"toolName":"bash","toolArgs":"{\"command\":\"ls\"}"}`)
	f.Add("\uFEFF{\"command\":\"ls\"}\r\n")
	f.Add(`{"tool_name":"Read","tool_input":[]}`)
	f.Fuzz(func(t *testing.T, input string) {
		for _, agent := range Agents() {
			var out bytes.Buffer
			err := agent.Serve(strings.NewReader(input), &out, func(Request) (Answer, error) { return Answer{"deny", "no"}, nil })
			_, undecoded := agent.Decode(strings.NewReader(input))
			if err != nil || !errors.Is(undecoded, ErrNotShell) && !strings.Contains(out.String(), `"deny"`) {
				t.Errorf("%s answered %q, %v", agent, &out, err)
			}
		}
	})
}
