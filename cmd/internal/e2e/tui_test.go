package e2e

import (
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/hosttest"
	"sermo/events"
)

const tuiServices = `
defaults: {policy: {cooldown: 1h}}
services:
  api: {command: [$FIXTURE], keep_running: true}
  db: {command: [$FIXTURE], reload: {signal: HUP}}
  web:
    command: [$FIXTURE]
    preflight:
      config: {command: [sh, -c, 'printf "\033[2J\033]0;owned\007\033[35mbad\rline"; exit 1']}
`

// tuiHost is a running host, and the test runs in parallel.
func tuiHost(t *testing.T, configuration string) *hosttest.Host {
	t.Helper()
	t.Parallel()
	h := hosttest.New(t, configuration)
	h.MustStart(t)
	return h
}

func openTUI(t *testing.T, h *hosttest.Host, flags ...string) *pane {
	t.Helper()
	p := openPane(t, h, append([]string{"sermo", "tui"}, flags...)...)
	p.see("1 Services .* live$", "› api +● running .* start ok, .* ago$")
	return p
}

func wantInLog(t *testing.T, h *hosttest.Host, text string, times int) {
	t.Helper()
	if log := h.Sermo(t, "events"); strings.Count(log, text) != times {
		t.Fatalf("want %q %d times in the log:\n%s", text, times, log)
	}
}

func TestTUIActsOnServices(t *testing.T) {
	h := tuiHost(t, tuiServices)
	p := openTUI(t, h)
	p.see(`› api +● running`, `db +○ stopped`, "1 of 3 running", `s start  x stop .* q quit$`)

	p.press("Down", "s").see(`Start db\?`)
	p.press("Enter").see("nothing was done")
	p.paste("sy").press("?").see("release a lock")
	wantInLog(t, h, "requested  db", 0)
	p.press("Escape").see("SERVICE")
	for _, step := range [][2]string{
		{"s", "running .* start ok"}, {"r", "running .* restart ok"}, {"R", "running .* reload ok"},
		{"p", "paused .* pause ok"}, {"P", "running .* resume ok"}, {"x", "stopped .* stop ok.* stopped on purpose"},
	} {
		p.press(step[0], "y").see(`› db +. `+step[1], `^ db: \w+ ok`)
	}

	p.press("l", "C-u").write("soon").press("Enter").see("cannot lock db")
	p.press("l").write("nightly backup").press("Enter").see(`› db .*lock`, `held by root \(nightly backup\) for another`)
	p.press("s", "y").see("db: start blocked", "› db .* start blocked")
	p.press("Enter").see(`requested  db`, `FAIL  lock`, `outcome  db`)
	p.press("1", "L", "Enter").see("db: released", "!nightly")
	p.press("F", "y").see("^ frozen by root")
	p.press("F", "y").see("live$")

	// What others do is pushed: the crash of a service, and the cooldown after it.
	pid := regexp.MustCompile(`as pid (\d+)`).FindStringSubmatch(p.press("Home").see("^ api  running as pid"))[1]
	inShell(t, h, "kill -9 "+pid)
	p.see(`› api +● running .* cooldown`, "!as pid "+pid)
	p.press("/").write("COOL").see(`1 matching`, "!web")
	p.press("Escape").see("web")
	p.press("q").see("^exit 0")
}

func TestTUIFieldsTakeAnyText(t *testing.T) {
	h := tuiHost(t, tuiServices)
	p := openTUI(t, h)
	var everyKey []byte
	for c := byte('!'); c <= '~'; c++ {
		everyKey = append(everyKey, c)
	}
	const scripts = "Привет 日本語 مرحبا हिन्दी é 👩‍👩‍👧"
	p.press("l").write(string(everyKey) + " " + scripts + "e\u0301").press("BSpace").see("日本語")
	p.press("Home", "DC").write("2").press("End").write(" oops").press("C-w", "Left", "Right").paste("two\nlines")
	p.paste(strings.Repeat("x", 3000)).see("cannot take more than 2048 bytes")
	p.press("Enter").see("api: locked")
	wantInLog(t, h, "(ttl 2h)", 1)
	wantInLog(t, h, ": "+string(everyKey)+" "+scripts+" two lines\n", 1)
	p.press("3", "/").write("пРИВЕТ").see("1 matching", "› .* locked")
}

func TestTUIShowsEscapesAsText(t *testing.T) {
	h := tuiHost(t, tuiServices)
	p := openTUI(t, h)
	p.press("End", "s", "y").see("web: start preflight_failed")
	p.press("Enter").see(`FAIL  preflight "config"`, regexp.QuoteMeta(`\x1b[2J\x1b]0;owned\a\x1b[35mbad\rline`), "1 Services")
	h.Sermo(t, "lock", "db", "--ttl", "1h", "--reason", "\x1b]0;owned\a\x1b[35m\u202e")
	p.press("1", "Up").see(regexp.QuoteMeta(`\x1b[35m\u202e`))
	p.press("3").see("› .* locked")
	if title := p.tmux("display-message", "-p", "#{pane_title}"); strings.Contains(title, "owned") || strings.Contains(p.styled(), "\x1b[35m") {
		t.Errorf("host output acted on the terminal, whose title is %q:\n%q", title, p.styled())
	}
}

func TestTUIAudit(t *testing.T) {
	h := tuiHost(t, tuiServices)
	h.Sermo(t, "audit-rotate")
	p := openTUI(t, h)
	p.press("3").see(`✓ verified to event \d+ .* the host's own signing.pub`, "outcome +api +start ok", "following")
	h.Sermo(t, "request", "start", "db", "--reason", "first")
	p.see("› .* outcome +db")
	p.press("Up").see("standing still")
	h.Sermo(t, "request", "stop", "db")
	p.see("› .* verdict +db +start", "3 newer", "!stop ok")
	p.press("Enter").see("^ request 0", "by root .*: first", "pass  lock", "start ok")
	p.press("3", "End").see("› .* stop ok")
	p.press("/").write("outcome start").press("Enter").see("2 matching", "!stop ok", "!requested", "v verify")

	h.Sermo(t, "audit-keygen", "--out", "other")
	openTUI(t, h, "--pubkey", "other.pub").press("3").see("✗ NOT VERIFIED")
	openTUI(t, h, "--pubkey", h.Paths.PublicKey()).press("3").see("✓ verified .* by --pubkey")

	h.Damaged = true
	inShell(t, h, `f=$(grep -l first state/audit/*.jsonl); sed s/\"first\"/\"worst\"/ $f >edited; cat edited 1<>$f`)
	p.press("v").see("✗ NOT VERIFIED")
}

func TestTUIAsAnAgent(t *testing.T) {
	h := tuiHost(t, "access: {agents: [nobody]}"+tuiServices)
	as := func(uid string) *pane {
		return openPane(t, h, "setpriv", "--reuid", uid, "--regid", uid, "--clear-groups", "sermo", "tui")
	}
	p := as("65534")
	p.see("› api +● running")
	p.press("x", "y").see("permission denied", "› api +● running")
	p.press("3").see("not checked: you may not read the journal", "start ok")
	as("1").see("permission denied", "^exit 77")
}

func TestTUIReconnects(t *testing.T) {
	h := tuiHost(t, tuiServices)
	p := openTUI(t, h)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if err := h.End(signal); err != nil {
			t.Fatal(err)
		}
		p.press("1").see("reconnecting$", "this is what it last said", "api +● running")
		p.press("r", "y").see("cannot reach sermod")
		if _, err := h.Daemon(); err == nil {
			t.Fatal("the TUI started a daemon")
		}
		h.MustStart(t)
		h.Sermo(t, "lock", "db", "--ttl", "1h", "--name", signal.String())
		p.see("live$", `db .* lock "`+signal.String())
	}
	if screen := p.press("3").see("✓ verified", `"killed"`); strings.Count(screen, `"terminated"`) != 1 {
		t.Errorf("want each event once:\n%s", screen)
	}
}

func TestTUIAndItsTerminal(t *testing.T) {
	h := tuiHost(t, tuiServices)
	colour := regexp.MustCompile(`\x1b\[([\d;]*;)?[349][0-8][;m]`)
	p := openTUI(t, h)
	if p.see("running"); !colour.MatchString(p.styled()) {
		t.Errorf("want colour: %q", p.styled())
	}
	p.resize(20, 5).see("needs 40×12")
	p.press("x", "y").resize(40, 12).see("› api +● running", "q quit")
	p.resize(132, 50).see("^ ━+─{100,}$", "F freeze")
	wantInLog(t, h, "stop", 0)
	p.press("C-c").see("^exit 0")

	tuiApprover(t, h, "")
	proposeAsAgent(t, h, "kick it", api.Step{Capability: "service_restart", Args: events.Args{"service": "api"}})
	h.Sermo(t, "lock", "api", "--ttl", "1h")
	before := h.Sermo(t, "events")
	p = openPane(t, h, "env", "SERMO_DRY_RUN=1", "sermo", "tui", "--key", "key")
	p.see("^ dry run", `Gate \(1\)`)
	for _, keys := range []string{"l Enter", "L Enter", "F y", "2 Enter a y", "x Enter"} {
		p.press("z").see("!nothing was done")
		p.press(strings.Fields(keys)...).see("SERMO_DRY_RUN is set, so nothing was done")
	}
	wantInLog(t, h, before, 1)
	wantInLog(t, h, "\n", strings.Count(before, "\n"))
	h.Sermo(t, "release", "api")

	p = openPane(t, h, "env", "NO_COLOR=please", "SERMO_DRY_RUN=1", "sermo", "tui")
	p.see("› api +● running")
	if p.press("x", "y").see("nothing was done; api: stop approved"); colour.MatchString(p.styled()) {
		t.Errorf("want no colour: %q", p.styled())
	}
	wantInLog(t, h, "stop", 0)

	openPane(t, h, "sh", "-c", "sermo tui >"+os.DevNull).see("needs a terminal", "^exit 64")
	openPane(t, h, "sermo", "tui", "--pubkey", "missing").see("--pubkey is neither", "^exit 64")
}
