package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
)

func readText(t *testing.T, dir, text string) (*Config, error) {
	t.Helper()
	file := filepath.Join(dir, "sermo.yml")
	if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	c, err := Read(file)
	if err != nil {
		return nil, err
	}
	return c, c.Err()
}

// Each mistake is in a service, on line 4 of the file, unless it starts with "^".
func TestMistakes(t *testing.T) {
	for mistake, want := range map[string]string{
		"prefligth: {}": `:4: services.api: unknown key "prefligth"; did you mean "preflight"?`,
		"guards: {g: {when: {file: /x}, blocks: [restrat]}}":          `:4: services.api.guards.g.blocks: unknown value "restrat"; did you mean "restart"?`,
		"guards: {g: {when: {file: /x}}}":                             "blocks is required",
		"guards: {g: {when: {file: /x}, no_on: [2]}}":                 "only for a guard with when and a command",
		"guards: {g: {when: {command: [x]}, no_on: [127]}}":           "could not run",
		"guards: {g: {blocks: [stop]}}":                               "give when or unless",
		"user: no-such-user":                                          `:4: services.api.user: there is no user "no-such-user"`,
		"command: [again]":                                            `"command" was already given on line 3`,
		"unit: api.service":                                           "unit cannot go with command",
		"needs: [apu]":                                                `:4: services.api.needs: unknown service "apu"; did you mean "api"?`,
		"needs: [api]":                                                "in a cycle: api → api",
		"timeout: 90":                                                 `"90" is not a duration`,
		"timeout:":                                                    "a value is missing",
		"preflight: {p: {tcp: localhost}}":                            "not an address",
		"preflight: {p: {file: /x, min_days: 3}}":                     "a file probe has no min_days",
		"preflight: {p: {}}":                                          "a probe needs one kind",
		"rules: {r: {when: {metric: memory, above: 5}, then: alert}}": "memory takes a size",

		// The safety rules, by number.
		"stop: {signal: KILL}":     "only force_kill",                                         // 6
		"stop: {force_kill: true}": ":4: services.api.stop.force_kill: force_kill needs kill", // 7
		"stop: {force_kill: true, kill_only_if: {exe_any: [/bin/x], users: []}}":     "users is required",
		"stop: {force_kill: true, kill_only_if: {users: [root]}}":                    "exe_any is required",
		"stop: {force_kill: true, kill_only_if: {exe_any: [/bin/*], users: [root]}}": "never identifies a process",
		"stop: {kill_only_if: {exe_any: [/bin/x], users: ['*']}}":                    "there is no user",
		"stop: {kill_only_if: {exe_any: [nginx], users: [root]}}":                    "never identifies a process", // 8
		"stop: {kill_only_if: {name: nginx}}":                                        `unknown key "name"`,
		"keep_running: true":                                                         "need policy.cooldown", // 10
		"rules: {r: {when: {file: /x}, then: restart}}":                              "need policy.cooldown",
		"policy: {cooldown: 0s}":                                                     "more than zero",
		"policy: {cooldown: -1s}":                                                    "more than zero",
		"policy: {cooldown: 1s, max_actions: 3}":                                     "go together",
		"preflight: {p: {command: nginx -t}}":                                        "never a string", // 15
		"rules: {r: {when: {metric: load, above: 8}, then: restart}}":                "may only alert", // 16
		"rules: {r: {when: {metric: total_memory, above: 90%}, then: stop}}":         "may only alert",
		"rules: {r: {when: {metric: total_cpu, above: 90%}, then: reload}}":          "may only alert",
		"^paths: {locks: /tmp}":                                                      ":4: paths.locks: locks always live in", // 17
		"^safety: {guards: false}":                                                   `unknown key "safety"`,

		"^acess: {}":                        `:4: unknown key "acess"; did you mean "access"?`,
		"^---\non_demand: false":            "a second document",
		"^\tbad: tab":                       "not valid YAML",
		"^  ../etc: {command: [x]}":         "not a valid name",
		"^access: {operators: ['%nogrop']}": `there is no group "nogrop"`,
	} {
		line, top := strings.CutPrefix(mistake, "^")
		if !top {
			line = "    " + mistake
		}
		_, err := readText(t, t.TempDir(), "services:\n  api:\n    command: [sleep, '1']\n"+line+"\n")
		if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", mistake, err, want)
		}
	}
}

const sample = `# a comment
paths: {runtime: run, state: state}
defaults: {policy: {cooldown: 30s}}
services:
  api:
    command: [/opt/api, --port, 8080]
    keep_running: true
    policy: {max_actions: 5, window: 1h}
    rules:
      leak: {when: {metric: memory, above: 2GiB}, then: restart}
on_demand: false
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	dir := t.TempDir()
	clean, err := readText(t, dir, sample)
	if err != nil {
		t.Fatal(err)
	}
	if p := clean.Services["api"].Policy; p.Cooldown.D().Seconds() != 30 || p.MaxActions != 5 || clean.Paths.Locks() == clean.Paths.Ops() {
		t.Errorf("policy %+v, paths %+v", p, clean.Paths)
	}
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + sample)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"BOM":          "\uFEFF" + sample,
		"CRLF":         strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":       string(wide),
		"blank lines":  strings.ReplaceAll(sample, "\n", " \n\n"),
		"no last line": strings.TrimSpace(sample),
		"markers":      "---\n" + sample + "...\n",
		"letter case":  strings.NewReplacer("true", "Yes", "restart", "Restart", "GiB", "gib", "memory", "MEMORY").Replace(sample),
	} {
		c, err := readText(t, dir, text)
		if err != nil || c.Digest != clean.Digest {
			t.Errorf("%s: another result, or %v", name, err)
		}
		if site, err := Locate(clean.File); err != nil || site != clean.Site {
			t.Errorf("%s: a client sees %+v, %v", name, site, err)
		}
	}
}

func TestAFileThatAnyoneCanWriteIsRefused(t *testing.T) {
	c, _ := readText(t, t.TempDir(), sample)
	if err := os.Chmod(c.File, 0o666); err != nil {
		t.Fatal(err)
	}
	if _, err := Read(c.File); err == nil || !strings.Contains(err.Error(), "any user can write") {
		t.Error(err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample)
	f.Add("services: &a {x: *a}")
	f.Add("rules: {r: {effect: deny, time: 09:00-17:00, args: {service: db}}}")
	f.Fuzz(func(t *testing.T, text string) {
		dir := t.TempDir()
		_, configErr := readText(t, dir, text)
		_, policyErr := Site{}.ReadPermissions(dir+"/sermo.yml", map[string][]string{"service_stop": {"service"}},
			func(_, value string) (string, error) { return value, nil })
		for _, err := range []error{configErr, policyErr} {
			if _, placed := errors.AsType[*Error](err); err != nil && !placed {
				t.Errorf("an error with no file: %v", err)
			}
		}
	})
}
