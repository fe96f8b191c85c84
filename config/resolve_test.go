package config

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// readServices reads a configuration that has only these lines under services.
func readServices(t *testing.T, services ...string) *Config {
	t.Helper()
	file := t.TempDir() + "/sermo.yml"
	if err := os.WriteFile(file, []byte("defaults: {timeout: 7s}\nservices:\n  "+strings.Join(services, "\n  ")), 0o644); err != nil {
		t.Fatal(err)
	}
	c, err := Read(file)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestCatalog(t *testing.T) {
	c := readServices(t)
	if names := profileNames(); len(names) != 15 {
		t.Errorf("the catalog has %q", names)
	}
	for _, name := range profileNames() {
		s := c.Profile(name)
		if s == nil || s.Identity == nil || s.Stop.ForceKill {
			t.Fatalf("%s resolves to %+v", name, s)
		}
		if database := slices.Contains([]string{"mysql", "postgresql", "rabbitmq", "redis"}, name); s.IsDatabase() != database {
			t.Errorf("%s: database is %v", name, s.IsDatabase())
		}
		for _, argv := range s.Commands() {
			if strings.Contains(strings.Join(argv, " "), "$") {
				t.Errorf("%s leaves a variable in %q", name, argv)
			}
		}
	}
}

func TestLayers(t *testing.T) {
	c := readServices(t,
		"plain: {command: [/bin/true]}",
		"db: {uses: PostgreSQL, command: [/opt/pg/postgres, -D, /srv/pg]}",
		"quick: {uses: postgres, command: [/opt/pg/postgres], timeout: 3s, preflight: {config: {file: /ok}}}")
	if err := c.Err(); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"plain": "7s SIGTERM", "db": "10m0s SIGINT", "quick": "3s SIGINT"} {
		if s := c.Services[name]; s.Timeout.D().String()+" "+s.Stop.Signal.String() != want {
			t.Errorf("%s has %s and %s, want %s", name, s.Timeout.D(), s.Stop.Signal, want)
		}
	}
	if got := strings.Join(c.Services["db"].Preflight["config"].Command, " "); got != "/opt/pg/postgres -D /srv/pg -C port" {
		t.Errorf("db is checked by %s", got)
	}
	if got := c.Services["quick"].Preflight["config"]; got.Command != nil {
		t.Errorf("the profile's check has replaced the service's own: %+v", got)
	}
}

func TestRefusedServices(t *testing.T) {
	const kill = "stop: {force_kill: true, kill_only_if: {exe_any: [/bin/x], users: [root]}}"
	for service, want := range map[string]string{
		"{uses: ngnix}":                             `did you mean "nginx"`,
		"{uses: nginx, command: [/opt/wrapper]}":    "add preflight.config",
		"{uses: redis, " + kill + "}":               "a database is never killed",
		"{unit: mariadb.service, " + kill + "}":     "a database is never killed",
		"{unit: x, database: true, " + kill + "}":   "a database is never killed",
		"{uses: mariadb, database: false}":          "no setting changes that",
		"{uses: nginx, unit: mariadb}":              "a database",
		"{unit: reboot.target}":                     "is a target",
		"{unit: home.mount}":                        "is a mount",
		"{unit: systemd-poweroff.service}":          "whole host",
		"{openrc: killprocs}":                       "whole host",
		"{unit: --force}":                           "not the name",
		"{unit: 'ng*'}":                             "not the name",
		"{openrc: ../../bin/sh}":                    "not the name",
		"{openrc: some-job, reload: {signal: HUP}}": "needs identity",
	} {
		if err := readServices(t, "s: "+service).Err(); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "sermo.yml:3") {
			t.Errorf("%s: got %v, want %q and its line", service, err, want)
		}
	}
}

func TestOneServiceToAUnit(t *testing.T) {
	c := readServices(t, "a: {unit: shop}", "b: {unit: shop.service}")
	if err := c.Err(); len(c.Services) != 0 || err == nil || !strings.Contains(err.Error(), "a and b are both shop.service") {
		t.Errorf("got %v and %v", c.Services, err)
	}
}

func TestProtected(t *testing.T) {
	for service, want := range map[string]bool{
		"{uses: sshd}": true, "{unit: ssh.socket}": true, "{unit: systemd-networkd}": true, "{unit: dbus.service}": true,
		"{openrc: net.eth0}": true, "{uses: docker}": true, "{unit: containerd}": true, "{unit: sermod}": true,
		"{command: [/usr/sbin/sshd, -D]}": true,
		"{script: {start: [/opt/ctl]}, pidfile: /run/x.pid, identity: {exe: /usr/sbin/sshd, user: root}}": true,
		"{uses: nginx}": false, "{unit: shop}": false, "{command: [/opt/api, sshd]}": false,
	} {
		s, err := readServices(t, "sshd: "+service).Service("sshd")
		if err != nil || s.Protected() != want {
			t.Errorf("%s: want protected %v (%v)", service, want, err)
		}
	}
}
