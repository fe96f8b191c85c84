package hook

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func hookArgv(a Agent) []string { return []string{"/opt/my tools/sermo", "hook", string(a)} }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, file, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(file), 0o700))
	must(t, os.WriteFile(file, []byte(text), 0o600))
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	return string(text)
}

func TestInstallAndUninstallCanBeRepeated(t *testing.T) {
	for _, a := range Agents() {
		home := t.TempDir()
		for i, step := range []struct{ install, changes bool }{{false, false}, {true, true}, {true, false}, {false, true}, {false, false}} {
			do := a.Uninstall
			if step.install {
				do = a.Install
			}
			change, err := do(home, hookArgv(a))
			if err != nil || change.Changed != step.changes {
				t.Fatalf("%s, step %d: got %+v, %v", a, i, change, err)
			}
			if a == Hermes {
				change.Path += "/__init__.py"
			}
			text, _ := os.ReadFile(change.Path)
			if strings.Contains(string(text), "/opt/my tools/sermo") != step.install {
				t.Errorf("%s, step %d: the file holds %s", a, i, text)
			}
		}
	}
}

const userSettings = `{
	"zebra": 12345678901234567890.0,
	"hooks": {
		"Stop": [],
		"PreToolUse": [
			{
				"matcher": "Bash",
				"hooks": [
					{
						"command": "lint <a> && caf\u00e9"
					}
				]
			}
		]
	},
	"apple": {}
}
`

func TestUserSettingsSurvive(t *testing.T) {
	for _, original := range []string{userSettings, bom + strings.ReplaceAll(userSettings, "\n", "\r\n")} {
		home := t.TempDir()
		target, link := filepath.Join(home, "dotfiles/claude.json"), filepath.Join(home, ".claude/settings.json")
		write(t, target, original)
		must(t, os.Chmod(target, 0o640))
		must(t, os.Mkdir(filepath.Dir(link), 0o700))
		must(t, os.Symlink("../dotfiles/claude.json", link))

		for _, argv := range [][]string{{"/old/sermo", "--config", "a.yml", "hook", "claude"}, hookArgv(Claude)} {
			_, err := Claude.Install(home, argv)
			must(t, err)
		}
		if got := read(t, target); strings.Contains(got, "/old/") || strings.Count(got, `"'/opt/my tools/sermo' hook claude"`) != 1 {
			t.Errorf("the new hook should replace the old one:\n%s", got)
		}
		_, err := Claude.Uninstall(home, nil)
		must(t, err)
		if got := read(t, target); got != original {
			t.Errorf("got %q\nwant %q", got, original)
		}
		if info, err := os.Stat(target); err != nil || info.Mode().Perm() != 0o640 {
			t.Errorf("the mode changed: %v, %v", info, err)
		}
		if _, err := os.Readlink(link); err != nil {
			t.Error(err)
		}
	}
}

func TestUninstallKeepsNeighboursInAGroup(t *testing.T) {
	home := t.TempDir()
	file := filepath.Join(home, ".codex/hooks.json")
	write(t, file, `{"hooks":{"PreToolUse":[{"hooks":[{"command":"sermo hook codex"},{"command":"other hook codex"}]}]}}`)
	_, err := Codex.Uninstall(home, nil)
	must(t, err)
	if got := read(t, file); strings.Contains(got, "sermo") || !strings.Contains(got, "other hook codex") {
		t.Errorf("got %s", got)
	}
}

func TestWhatIsNotUnderstoodIsLeftAlone(t *testing.T) {
	for _, c := range []struct {
		agent            Agent
		file, text, want string
	}{
		{Gemini, ".gemini/settings.json", "{\n// mine\n}", "line 2"},
		{Claude, ".claude/settings.json", `[]`, "it is not an object"},
		{Claude, ".claude/settings.json", `{"hooks":{},"hooks":{}}`, `"hooks" twice`},
		{Claude, ".claude/settings.json", `{"hooks":{"PreToolUse":{}}}`, `"PreToolUse", which is not a list`},
		{Cursor, ".cursor/hooks.json", `{"version":2}`, "needs 1"},
		{ZCode, ".zcode/cli/config.json", `{"hooks":{"enabled":false}}`, "needs true"},
		{ZCode, ".zcode/cli/config.json", `{"hooks":{"events":{"Stop":[{"hooks":[{"command":"mine"}]}]}}}`, "other hooks"},
		{ZCode, ".zcode/cli/config.json", `{"hooks":{"events":{"PreToolUse":[{"hooks":[{"command":"sermo hook zcode"},{"command":"mine"}]}]}}}`, "other hooks"},
		{Pi, ".pi/agent/extensions/sermo.ts", "// mine", "did not write it"},
	} {
		home := t.TempDir()
		file := filepath.Join(home, c.file)
		write(t, file, c.text)
		if _, err := c.agent.Install(home, hookArgv(c.agent)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.text, err, c.want)
		}
		if got := read(t, file); got != c.text {
			t.Errorf("%s became %s", c.text, got)
		}
	}
}

func TestZCodeInstallsWhereItWakesNoOtherHook(t *testing.T) {
	for _, hooks := range []string{
		`{"enabled":true,"events":{"Stop":[{"hooks":[{"command":"mine"}]}]}}`,
		`{"events":{"Stop":[],"PreToolUse":[{"hooks":[{"command":"sermo hook zcode"}]}]}}`,
	} {
		home := t.TempDir()
		write(t, home+"/.zcode/cli/config.json", `{"hooks":`+hooks+`}`)
		_, err := ZCode.Install(home, hookArgv(ZCode))
		must(t, err)
	}
}

func TestAProgramThatIsGoneBlocks(t *testing.T) {
	for a, event := range map[Agent]string{Codex: "PreToolUse", Gemini: "BeforeTool"} {
		home := t.TempDir()
		change, err := a.Install(home, []string{home + "/gone/sermo", "hook", string(a)})
		must(t, err)
		var file struct {
			Hooks map[string][]struct{ Hooks []handler }
		}
		must(t, json.Unmarshal([]byte(read(t, change.Path)), &file))
		var stderr strings.Builder
		cmd := exec.Command("sh", "-c", file.Hooks[event][0].Hooks[0].Command)
		cmd.Stderr = &stderr
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != 2 || stderr.Len() == 0 {
			t.Errorf("%s blocks only on exit 2 with a reason, and got %v, %q", a, err, &stderr)
		}
	}
}

func TestAHookIsKnownWithOrWithoutItsExit(t *testing.T) {
	for command, ours := range map[string]bool{
		"/old/sermo hook codex": true, "/old/sermo hook codex || exit 2": true,
		"/opt/renamed hook codex": true, "/opt/renamed hook codex || exit 2": true,
		"sermo hook codex || true": false, "lint; sermo hook codex || exit 2": false, "other hook codex || exit 2": false,
	} {
		for _, do := range []func(string, []string) (Change, error){Codex.Install, Codex.Uninstall} {
			home := t.TempDir()
			file := home + "/.codex/hooks.json"
			write(t, file, `{"hooks":{"PreToolUse":[{"hooks":[{"command":"`+command+`","old":1}]}]}}`)
			_, err := do(home, []string{"/opt/renamed", "hook", "codex"})
			if must(t, err); strings.Contains(read(t, file), `"old"`) == ours {
				t.Errorf("%s: got %s", command, read(t, file))
			}
		}
	}
}
