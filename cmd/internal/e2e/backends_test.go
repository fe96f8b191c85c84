package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"sermo/cmd/internal/container"
	"sermo/cmd/internal/hosttest"
)

// A backEnd knows how to have the fixture run as a service.
type backEnd struct {
	name, system string
	// define returns the service's keys in sermo.yml.
	define func(c *container.Container, service, options string) string
	// outside is how to start or stop it behind sermo's back, if there is a way.
	outside string
}

const fixtureIdentity = "identity: {exe: /usr/local/bin/fixture, user: root}"

var backEnds = []backEnd{
	{"command", "systemd", func(_ *container.Container, _, options string) string {
		return "command: [fixture, " + strings.Join(strings.Fields(options), ", ") + "], reload: {signal: HUP}"
	}, ""},
	{"script", "systemd", func(c *container.Container, service, options string) string {
		// A copy of its own, since an identity has to tell it from the other services.
		c.Run("cp /usr/local/bin/fixture /opt/" + service)
		return fmt.Sprintf("script: {start: [/opt/%s, -detach, %s]}, pidfile: /run/%[1]s.pid, identity: {exe: /opt/%[1]s, user: root}, reload: {signal: HUP}",
			service, strings.Join(strings.Fields(options), ", "))
	}, ""},
	{"systemd", "systemd", func(c *container.Container, service, options string) string {
		// Left to itself, systemd would kill whatever the suite wants to see left over.
		writeUnit(c, service, "ExecStart=/usr/local/bin/fixture "+options+"\nExecReload=kill -HUP $MAINPID\nSendSIGKILL=no\nKillMode=mixed\nTimeoutStopSec=500ms\nStandardOutput=append:/var/log/"+service)
		return "unit: " + service
	}, "systemctl %[2]s %[1]s"},
	{"openrc", "openrc", func(c *container.Container, service, options string) string {
		c.Write("/etc/init.d/"+service, fmt.Sprintf(`#!/sbin/openrc-run
command=/usr/local/bin/fixture command_args='%s' command_background=yes pidfile=/run/%s.rc.pid retry=TERM/1
extra_started_commands=reload
start() { start-stop-daemon --start --background --no-close --make-pidfile --pidfile $pidfile --exec $command -- $command_args >>/var/log/$RC_SVCNAME 2>&1 && service_set_value pidfile $pidfile; }
reload() { kill -HUP $(cat $pidfile); }`, options, service))
		return "openrc: " + service + ", " + fixtureIdentity
	}, "rc-service %[1]s %[2]s"},
}

func writeUnit(c *container.Container, name, settings string) {
	c.Write("/etc/systemd/system/"+name+".service", "[Unit]\nStartLimitIntervalSec=0\n[Service]\n"+settings)
}

// startSermod installs and starts the daemon as the manual says.
func startSermod(t *testing.T, c *container.Container, system string) {
	t.Helper()
	from, to, start := "sermod.service", "/etc/systemd/system/sermod.service", "systemctl start sermod"
	if system == "openrc" {
		from, to, start = "sermod.openrc", "/etc/init.d/sermod", "rc-service sermod start >/dev/null 2>&1"
	}
	text, err := os.ReadFile(hosttest.Root + "/cmd/sermod/" + from)
	if err != nil {
		t.Fatal(err)
	}
	c.Write(to, string(text))
	c.Run(start)
	c.Await("sermod is ready", "cat /var/log/sermod.log; journalctl -q -u sermod")
}

// TestConformance holds all four back ends to the same behaviour.
func TestConformance(t *testing.T) {
	t.Parallel()
	for _, b := range backEnds {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			c := container.Boot(t, b.system)
			c.Run("cp /usr/bin/sleep /opt/worker")
			configuration := []byte("on_demand: false\ndefaults: {policy: {cooldown: 1ms}}\nservices:")
			for _, s := range [][3]string{
				{"app", "", ""},
				{"kept", "", "keep_running: true"},
				{"broken", "-no-such-option", ""},
				{"slow", "-linger /run/linger", "stop: {grace: 200ms}"},
				{"forced", "-stubborn", "stop: {grace: 200ms, force_kill: true, kill_only_if: {exe_any: [/usr/local/bin/fixture, /opt/forced], users: [root]}}"},
				{"messy", "-child=/opt/messy.sh", "stop: {grace: 200ms}"},
				{"tidy", "-child=/opt/messy.sh", "stop: {kill_only_if: {exe_any: [/opt/worker], users: [root]}}"},
			} {
				options := fmt.Sprintf("-pidfile /run/%s.pid -starts /run/%[1]s.starts %s", s[0], s[1])
				configuration = fmt.Appendf(configuration, "\n  %s: {%s, %s}", s[0], b.define(c, s[0], options), s[2])
			}
			c.Write("/opt/messy.sh", "#!/bin/sh\nexec /opt/worker 1000")
			c.Write("/etc/sermo/sermo.yml", string(configuration))
			startSermod(t, c, b.system)
			conformActions(c)
			conformLeftovers(c)
			conformWatching(c, b)
			c.Want(0, "^verified", "sermo verify-audit --pubkey /var/lib/sermo/signing.pub")
		})
	}
}

// ready waits until the fixture has set itself up, and returns its pid.
func ready(c *container.Container, service string) string {
	pid := c.PID(service)
	c.Await("^"+pid+"$", "cat /run/"+service+".pid")
	return pid
}

func alive(pid string) string { return "grep -qs '^State:.[^Z]' /proc/" + pid + "/status" }

func conformActions(c *container.Container) {
	c.Want(3, "stopped", "sermo status app")
	c.Run("sermo request stop app; sermo request start app")
	first := ready(c, "app")
	c.Want(0, "already running", "sermo request start app")
	c.Run("sermo request reload app")
	c.Await("got hangup", "cat /var/log/app; sermo logs app")

	c.Run("sermo request pause app")
	c.Want(3, "paused", "sermo status app")
	c.Run("sermo request resume app; sermo lock app --ttl 1m")
	c.Want(75, "lock", "sermo request restart app")
	c.Want(0, `\A`+first+`\z`, "cat /run/app.starts")

	c.Run("sermo release app; sermo request pause app; sermo request restart app; ! " + alive(first))
	second := ready(c, "app")
	c.Run("sermo request stop app; ! " + alive(second))
	c.Run("sermo request restart app")
	c.Run("kill -9 " + ready(c, "app"))
	c.Await("stopped", "sermo status app")
	c.Run("sermo request start app")
	ready(c, "app")
	c.Want(0, `\A4\z`, "wc -l </run/app.starts")

	// A program that fails as it starts may be seen running first, but not for long.
	c.Await("flag provided but not defined", "sermo request start broken; sermo logs broken; cat /var/log/broken")
	c.Await("^broken: stopped", "sermo status broken")
}

func conformLeftovers(c *container.Container) {
	c.Run("sermo request start slow; touch /run/linger")
	slow := ready(c, "slow")
	c.Want(1, `"result":"orphan_processes".*"pid":`+slow, "sermo request restart slow --json")
	c.Want(1, "orphan_processes", "sermo request start slow --json")
	c.Want(0, `\A`+slow+`\z`, alive(slow)+" && cat /run/slow.starts")
	c.Run("rm /run/linger")
	c.Await("^gone", alive(slow)+" || echo gone")
	c.Await("started", "sermo request start slow")

	c.Run("sermo request start forced")
	forced := ready(c, "forced")
	c.Want(0, "SIGKILL", "sermo request restart forced")
	c.Run("! " + alive(forced))

	const worker = "pgrep -fx '/opt/worker 1000'"
	c.Run("sermo request start messy")
	ready(c, "messy")
	c.Await(`^\d+$`, worker)
	c.Want(1, "orphan_processes.*/opt/worker|/opt/worker.*orphan_processes", "sermo request restart messy --json")
	c.Want(0, `\A1\z`, "wc -l </run/messy.starts")
	c.Run("kill $(" + worker + ")")
	c.Await(`\A\z`, worker)

	c.Run("sermo request start tidy")
	c.Await(`^\d+$`, worker)
	left := c.Run(worker)
	c.Want(0, "SIGTERM to 1 leftover", "sermo request restart tidy")
	c.Run("! " + alive(left))
}

func conformWatching(c *container.Container, b backEnd) {
	c.Await("running", "sermo status kept")
	c.Run("kill -9 " + ready(c, "kept"))
	c.Await(`\A2\z`, "wc -l </run/kept.starts")
	c.Await("rule|keep_running", "sermo events kept")

	// The daemon's own unit or script takes no service and no lock down with it.
	pid := ready(c, "kept")
	c.Run("sermo lock app --ttl 5m; " + map[string]string{
		"systemd": "systemctl reload sermod; systemctl stop sermod; ls /run/sermo/locks/*; systemctl start sermod",
		"openrc":  "rc-service sermod reload; rc-service sermod stop; ls /run/sermo/locks/*; rc-service sermod start >/dev/null 2>&1",
	}[b.system])
	c.Await(`running \(pid `+pid+`\b`, "sermo status kept")
	c.Want(75, "lock", "sermo request stop app")
	if b.outside == "" {
		return
	}
	c.Run(fmt.Sprintf(b.outside, "kept", "stop"))
	c.Await(`"action":"stop"`, "sermo events kept --type observed --json")
	c.Want(3, "stopped on purpose", "sermo status kept")
	c.Want(0, `\A2\z`, "wc -l </run/kept.starts")
	c.Run(fmt.Sprintf(b.outside, "kept", "start"))
	c.Await(`\A3\z`, "wc -l </run/kept.starts")
	c.Await(`"pid":`+c.Run("tail -n 1 /run/kept.starts")+`\b`, "sermo events kept --type observed --json")
	c.Run("kill -TERM " + ready(c, "kept")) // a clean exit, but one that nobody asked the init system for
	c.Await(`\A4\z`, "wc -l </run/kept.starts")
}
