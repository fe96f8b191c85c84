package shell

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

var builtin = sync.OnceValues(func() (*Rulebook, error) { return Load() })

func rulebook(t testing.TB) *Rulebook {
	t.Helper()
	b, err := builtin()
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func ruleIDs(findings []Finding) (ids []string) {
	for _, f := range findings {
		ids = append(ids, f.RuleID)
	}
	return ids
}

func TestRulesAgreeWithTheirExamples(t *testing.T) {
	b := rulebook(t)
	for _, id := range b.RuleIDs() {
		r := b.rules[id]
		if err := b.checkExamples(r); err != nil {
			t.Error(err)
		}
		if !r.optIn {
			continue
		}
		for _, command := range r.Deny {
			if slices.Contains(ruleIDs(b.Judge(exampleInput(command))), id) {
				t.Errorf("%s stops %q though its pack is off", id, command)
			}
		}
	}
}

func TestEveryFindingIsReturnedOnce(t *testing.T) {
	findings := rulebook(t).Judge(exampleInput(`git clean -f; rm -rf "$x"; git clean -fd; sermo approve 1; systemctl stop nginx`))
	want := []string{"git-clean", "rm-unknown-target", "guard-self-approval", "service-bypass-sermo"}
	if got := ruleIDs(findings); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	if !findings[0].Liftable || findings[2].Liftable {
		t.Errorf("only the guard's own rule should be fixed: %+v", findings)
	}
	if !strings.Contains(findings[3].Suggestion, "sermo request stop web") {
		t.Errorf("the suggestion doesn't name the service: %q", findings[3].Suggestion)
	}
	if Decide(findings) != Deny || Decide(findings[1:2]) != Ask || Decide(nil) != Allow {
		t.Error("Decide doesn't pick the strongest effect")
	}
}

func TestFailuresDeny(t *testing.T) {
	broken := &Rulebook{patterns: map[string][]*pattern{"ls": {nil}}}
	for name, findings := range map[string][]Finding{
		"panic":        broken.Judge(Input{Command: "ls"}),
		"unknown pack": rulebook(t).Judge(Input{Command: "ls", Packs: []string{"strickt"}}),
	} {
		if len(findings) != 1 || findings[0].RuleID != "guard-error" || findings[0].Effect != Deny || findings[0].Liftable {
			t.Errorf("%s: got %+v", name, findings)
		}
	}
}

const userPack = `tools:
  flyctl: {aliases: fly, values: -a, dry_run: --plan}
rules:
  - id: fly-destroy
    message: This deletes an app.
    instead: Scale it to zero.
    match: [flyctl apps destroy]
    deny: [sudo fly -a shop apps destroy]
    allow: [fly apps destroy --plan]
`

func loadPack(text string) (*Rulebook, error) {
	p, err := ParsePack("packs/fly.yml", []byte(text))
	if err != nil {
		return nil, err
	}
	return Load(p)
}

func TestUserPack(t *testing.T) {
	b, err := loadPack(userPack)
	if err != nil {
		t.Fatal(err)
	}
	want := Finding{"fly-destroy", "fly", Deny, "This deletes an app.", "Scale it to zero.", true}
	if got := b.Judge(Input{Command: "ssh ci 'fly apps destroy shop'"}); !slices.Equal(got, []Finding{want}) {
		t.Errorf("got %+v", got)
	}
	if got, ok := b.Rule("fly-destroy"); !ok || got != want {
		t.Errorf("Rule gives %+v", got)
	}
	windows, err := loadPack("\uFEFF" + strings.ReplaceAll(userPack, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	if b.Digest() != windows.Digest() || b.Digest() == rulebook(t).Digest() {
		t.Error("the digest should follow the rules, and not their line ends")
	}
}

func TestTheManualsPackLoads(t *testing.T) {
	manual, err := os.ReadFile("../../docs/shell-guard.md")
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(manual), "```yaml\n")
	text, _, _ = strings.Cut(text, "```")
	b, err := loadPack(text)
	if err != nil {
		t.Fatal(err)
	}
	if _, ok := b.Rule("fly-destroy"); !ok {
		t.Error("the manual's rule is missing")
	}
}

func TestBadPacksAreRefused(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"instead:", "insted:", "cannot read packs/fly.yml:6: field insted not found"},
		{"values:", "valeus:", "packs/fly.yml:2"},
		{"[flyctl apps destroy]", "[flyctl", "packs/fly.yml:"},
		{"id: fly-destroy", "id: Fly", "needs an id"},
		{"id: fly-destroy", "id: git-clean", `"git-clean" is already defined`},
		{"aliases: fly", "aliases: git", `"git" is already defined`},
		{"aliases: fly", "language: cobol", `"cobol"`},
		{"message:", "effect: allow\n    message:", "neither ask nor deny"},
		{"[flyctl apps destroy]", "[flyctl <verbs>]", "no set <verbs>"},
		{"[flyctl apps destroy]", "[flyctl apps delete]", "does not stop its deny example"},
		{", dry_run: --plan", "", "stops its allow example"},
		{"    allow: [fly apps destroy --plan]\n", "", "needs an example"},
	} {
		if _, err := loadPack(strings.Replace(userPack, c.old, c.new, 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q: got %v, want %q", c.new, err, c.want)
		}
	}
}
