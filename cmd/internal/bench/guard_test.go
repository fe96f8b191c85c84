package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"sermo/cmd/internal/hosttest"
	"sermo/config"
	"sermo/events"
	"sermo/executor/policy"
)

// BenchmarkPolicy holds a request against a thousand rules, none of which matches.
func BenchmarkPolicy(b *testing.B) {
	for name, rule := range map[string]func(i int) config.Permission{
		"arguments": func(i int) config.Permission {
			return config.Permission{Args: map[string]config.AnyOf{"log_dir": {fmt.Sprintf("/var/log/site%d/*", i)}}}
		},
		"callers": func(i int) config.Permission { return config.Permission{Caller: config.AnyOf{fmt.Sprint(5000 + i)}} },
	} {
		file := &config.Permissions{Rules: map[string]config.Permission{}}
		for i := range 1000 {
			r := rule(i)
			r.Effect, r.Capability = config.Deny, config.AnyOf{"log_vacuum"}
			file.Rules[fmt.Sprint(i)] = r
		}
		p := policy.New(file, policy.Host{Resolve: func(_, value string) string { return value }})
		q := policy.Question{
			Capability: "log_vacuum", Args: events.Args{"log_dir": "/var/log/sitemap", "older_than_days": "7"},
			Tier: events.TierHigh, Source: events.Manual, Actor: &events.Actor{UID: 1000}, Time: time.Now(),
		}
		thousand := race(21, timed(func() {
			for range 1000 {
				p.Decide(q)
			}
		}))
		b.ReportMetric(ms(thousand[0]), name+"-µs")
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkHook is the whole hook process, as Claude Code would run it.
func BenchmarkHook(b *testing.B) {
	h := hosttest.New(b, "")
	h.MustStart(b)
	cache, err := os.UserCacheDir()
	must(b, err)
	hook := func(command, want string, argv ...string) func() time.Duration {
		input := fmt.Sprintf(`{"hook_event_name":"PreToolUse","session_id":"s","tool_name":"Bash","tool_input":{"command":%q},"cwd":%q}`, command, h.Dir)
		return timed(func() {
			cmd := h.Command(argv[0], argv[1:]...)
			cmd.Stdin, cmd.Env = strings.NewReader(input), append(cmd.Env, "PATH="+os.Getenv("PATH"))
			if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), `"deny"`) != (want == "deny") {
				b.Fatalf("%s on %.40q: %v\n%s", argv, command, err, out)
			}
		})
	}
	sermo := []string{"sermo", "hook", "claude"}
	peer := []string{cache + "/sermo-test/cc-safety-net/node_modules/.bin/cc-safety-net", "hook", "--claude-code"}
	for want, command := range map[string]string{"allow": "git status && go test ./... | tail", "deny": "git reset --hard"} {
		times := race(41, hook(command, want, sermo...), hook(command, want, peer...))
		b.ReportMetric(ms(times[0]), want+"-sermo-ms")
		b.ReportMetric(ms(times[1]), want+"-peer-ms")
		b.ReportMetric(float64(times[0])/float64(times[1]), want+"-x-peer")
	}
	long := func(size int) string { return strings.Repeat("ls -l src; ", size/11) + "git reset --hard" }
	times := race(5, hook(long(100_000), "deny", sermo...), hook(long(1_000_000), "deny", sermo...))
	b.ReportMetric(ms(times[0]), "100kB-ms")
	b.ReportMetric(ms(times[1]), "1MB-ms")
	b.ReportMetric(0, "ns/op")
}
