package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/hosttest"
	"sermo/cmd/internal/modeltest"
	"sermo/events"
	"sermo/projector"
)

func inShell(t *testing.T, h *hosttest.Host, script string) {
	t.Helper()
	if out, err := h.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// tuiApprover enrols the key in the file "key".
func tuiApprover(t *testing.T, h *hosttest.Host, passphrase string) {
	inShell(t, h, "ssh-keygen -q -t ed25519 -a 1 -C alice -f key -N '"+passphrase+"'; cp key.pub approvers")
}

func proposeAsAgent(t *testing.T, h *hosttest.Host, goal string, steps ...api.Step) {
	t.Helper()
	client := h.Client()
	client.AsAgent = true
	if err := client.Post(t.Context(), "/v1/plans", api.Propose{Goal: goal, Steps: steps}, new(projector.Plan)); err != nil {
		t.Fatal(err)
	}
}

func TestTUIGate(t *testing.T) {
	h := tuiHost(t, tuiServices)
	tuiApprover(t, h, "пароль q1")
	inShell(t, h, `mkdir logs; for i in $(seq 100 199); do echo text >logs/$i.log; done; touch -d 2001-01-01 logs/*`)
	p := openTUI(t, h, "--key", "key")
	p.press("2").see("no plans")

	restart := api.Step{Capability: "service_restart", Args: events.Args{"service": "api"}}
	vacuum := api.Step{Capability: "log_vacuum", Args: events.Args{"log_dir": h.Dir + "/logs", "older_than_days": "7"}}
	proposeAsAgent(t, h, "free \x1b[2J space", vacuum, restart)
	p.see(`Gate \(1\)`, `› waiting +…\w{6} .* 2 +free \\x1b\[2J space`)
	p.press("Enter").see(`1\. log_vacuum log_dir="`+h.Dir+`/logs"`, `older_than_days="7"`, "lines 1 to", `!2\. service_restart`)
	p.press("m").see(`100\.log`, "!a approve")
	p.press("End").see(`199\.log`, "!a approve")
	p.press("2", "Enter").see("a approve")

	// A plan that arrives now is not the one that gets signed.
	proposeAsAgent(t, h, "another", api.Step{Capability: "service_stop", Args: restart.Args})
	p.see(`Gate \(2\)`, "goal: free")
	p.press("End").see(`2\. service_restart service="api"`, "NO UNDO")
	p.press("a", "y").see(`120\.log`, "!Sign your") // the middle was skipped
	wantInLog(t, h, "signed by", 0)
	p.press("Space", "Space", "a").see("Sign your approval of 2 steps")
	p.press("y").see("Passphrase for key:")
	p.write("wrong").press("Enter").see("wrong passphrase", "Passphrase for key:")
	p.press("Enter").see("nothing was done", "!Passphrase")
	p.press("a", "y").see("Passphrase for key:")
	p.write("wrong").press("Enter").see("wrong passphrase")
	p.write("пароль q1").press("Enter").see("^ approved", "e execute", `Gate \(1\)`, "!пароль")
	wantInLog(t, h, "signed by alice", 1)
	p.press("e", "y").see("^ plan executed ok", "=> ok")
	if left, err := os.ReadDir(h.Dir + "/logs"); err != nil || len(left) > 0 {
		t.Errorf("%d logs are left (%v)", len(left), err)
	}

	p.press("2", "Home").see("› waiting .* another")
	p.press("Enter", "x").write("не надо").press("Enter").see("plan rejected: не надо", "!a approve", `!Gate \(`)
	wantInLog(t, h, "stop", 0)
}

func TestTUIRun(t *testing.T) {
	h := tuiHost(t, tuiServices)
	tuiApprover(t, h, "")
	look := modeltest.Use("service_status", `{"service":"db"}`)
	look.Text = "Looking \x1b[2J at db."
	model := modeltest.New(t,
		look, modeltest.Propose("bring db up", "service_start", `{"service":"db"}`), look, modeltest.Finish(true, "db runs"),
		modeltest.Turn{Hang: true}, modeltest.Turn{Hang: true}, modeltest.Turn{Hang: true})
	p := openTUI(t, h, append(model.Flags("ollama"), "--key", "key")...)

	const goal = "q1? почему db 停止"
	p.press("4").see("Type a goal")
	p.write(goal).press("Enter").see(`│ Looking \\x1b\[2J at db`, "→ service_status", "waits for approval", `Gate \(1\)`, "enter review")
	if !strings.Contains(model.Requests()[0].Body, goal) {
		t.Errorf("the model was not told %q", goal)
	}
	p.press("Enter", "a", "y").see("plan executed ok", "✓ goal met: db runs", "^ Goal:")
	p.press("Tab").see("db +● running")

	hang := func(request int) {
		p.press("4").write("wait").press("Enter").see("x end the run")
		if err := hosttest.Eventually(func() error {
			if n := len(model.Requests()); n < request {
				return fmt.Errorf("the model has had %d requests", n)
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
	}
	hang(5)
	p.press("x", "y").see("✗ the run was interrupted")
	hang(6)
	p.press("q").see(`End the run and quit\?`)
	p.press("y").see("^exit 0")
	wantInLog(t, h, "the run was interrupted", 2)

	p = openTUI(t, h, model.Flags("ollama")...)
	hang(7)
	p.tmux("respawn-pane", "-k", "cat") // the terminal hangs up
	openTUI(t, h).press("3", "/").write("interrupted").see("3 matching")

	openTUI(t, h, "--provider", "nobody").press("4").write("try").press("Enter").see("anthropic", "^ Goal: try")
}
