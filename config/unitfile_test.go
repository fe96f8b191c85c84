package config

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// unitsIn makes DIR/etc and DIR/lib the only folders of units. The function that
// it returns writes a file below DIR, and replaces DIR in its text.
func unitsIn(t testing.TB) (dir string, write func(file, text string)) {
	dir = t.TempDir()
	usual := unitFolders
	unitFolders = []string{dir + "/etc", dir + "/lib"}
	t.Cleanup(func() { unitFolders = usual })
	return dir, func(file, text string) {
		t.Helper()
		file = filepath.Join(dir, file)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(strings.ReplaceAll(text, "DIR/", dir+"/")), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// checkOf returns a service's preflight "config", with | between its words.
func checkOf(t *testing.T, c *Config) string {
	t.Helper()
	s, err := c.Service("s")
	if err != nil {
		t.Fatal(err)
	}
	check := s.CurrentPreflight()["config"]
	text := strings.TrimSpace(check.Impossible + strings.Join(check.Command, "|") + " " + string(check.User))
	if check.Within != nil && check.Within.Dir != "" {
		text += " in " + string(check.Within.Dir)
	}
	return text
}

func TestCheckFollowsTheUnit(t *testing.T) {
	const haproxy = "ExecStart=/usr/sbin/haproxy "
	for _, test := range []struct{ unit, settings, want string }{
		{"haproxy", "Environment=CONFIG=/a\n" + haproxy + "-f $CONFIG $UNSET", "haproxy|-c|-f|/a"},
		{"haproxy", "Environment=EDGE=%H\n" + haproxy + "-f /a", "%H is not in its files; set preflight.config"},
		{"haproxy", "EnvironmentFile=DIR/env\nEnvironment=CONFIG=/a\n" + haproxy + "-f ${CONFIG}.cfg", "-f|/from file.cfg"},
		{"haproxy", "EnvironmentFile=-DIR/none\nEnvironmentFile=DIR/e*v\n" + haproxy + "$OPTS", "-c|-f|/b c|-f|/d"},
		{"haproxy", haproxy + "\\\n# -f /no\n -f '/a b' -f /$$x%%\\x41", "-c|-f|/a b|-f|/$x%A"},
		{"haproxy", "ExecStart=:-@/opt/haproxy lb -f $X", "/opt/haproxy|-c|-f|$X"},
		{"haproxy", "User=lb\nWorkingDirectory=/srv\n" + haproxy + "-f a", "/usr/sbin/haproxy|-c|-f|a lb in /srv"},
		{"haproxy", "User=lb\nExecStart=+haproxy -f /a\n[X-Other]\nExecStart=/bin/true", "haproxy|-c|-f|/a"},
		{"ssh", "Environment='OPTS=-Df/a'\nExecStart=/usr/sbin/sshd $OPTS", "sshd|-t|-Df/a"},
		{"caddy", "ExecStart=/usr/bin/caddy run --environ --pidfile /p --config=/a", "caddy|validate|--config=/a caddy"},
		{"apache2", "ExecStart=/usr/sbin/apachectl -f /a -k start", "apachectl|-t|-f|/a"},
		{"apache2@x", "Environment=APACHE_CONFDIR=/etc/apache2-%i\nExecStart=/usr/sbin/apachectl start", "/usr/sbin/apachectl|-t"},
		{"mariadb@a-b", "ExecStart=/usr/sbin/mariadbd --defaults-file=/%I/%i", "mariadbd|--defaults-file=/a/b/a-b|--verbose|--help|--loose-wsrep-sst-auth= mysql"},
		{"redis", "ExecStart=/usr/bin/redis-server /a --port 1", "redis-server|/a|--port|1|--daemonize|yes"},
		{"rsyslog", "ExecStart=/usr/sbin/rsyslogd -f /a", "rsyslogd|-N1|-f|/a"},

		{"haproxy", haproxy + "-f $CONFIG -p /p", "$CONFIG is not in its files; set preflight.config"},
		{"haproxy", "Environment=A=/a\nEnvironment=\n" + haproxy + "-f ${A}", "${A} is not in its files; set preflight.config"},
		{"haproxy", "Environment=A=%d/a\n" + haproxy + "-f $A", "%d is not in its files; set preflight.config"},
		{"haproxy", "EnvironmentFile=DIR/none\n" + haproxy + "-f /a", "no such file or directory; set preflight.config"},
		{"haproxy", "EnvironmentFile=DIR/pipe\n" + haproxy + "-f /a", "not a regular file; set preflight.config"},
		{"haproxy", "RootDirectory=/jail\n" + haproxy + "-f /a", "RootDirectory=; set preflight.config"},
		{"haproxy", "WorkingDirectory=-~\n" + haproxy + "-f a", "~ is not in its files; set preflight.config"},
		{"haproxy", "ExecStart=/bin/sh -c 'haproxy -f /a'", "not haproxy's own program; set preflight.config"},
		{"haproxy", haproxy + "-f /a ; /bin/true", "one command; set preflight.config"},
		{"redis", "ExecStart=/usr/bin/redis-server $FILE", "$FILE is not in its files; set preflight.config"},
	} {
		dir, write := unitsIn(t)
		if err := syscall.Mkfifo(dir+"/pipe", 0o600); err != nil {
			t.Fatal(err)
		}
		write("env", "CONFIG=/from file\nOPTS=\"-f '/b c' -f /d\"")
		template, _, templated := strings.Cut(test.unit, "@")
		if templated {
			template += "@"
		}
		write("lib/"+template+".service", "[Service]\n"+test.settings)
		got := checkOf(t, readServices(t, "s: {unit: "+test.unit+"}"))
		if !strings.HasSuffix(got, test.want) && !strings.Contains(got, test.want+"|") && !strings.HasSuffix(got, test.want+" redis") && !strings.HasSuffix(got, test.want+" mysql") {
			t.Errorf("%s\nis checked by %s\nwant %s", test.settings, got, test.want)
		}
		if got := checkOf(t, readServices(t, "s: {unit: "+test.unit+", preflight: {config: {command: [own]}}}")); got != "own" {
			t.Errorf("%s\nreplaces the service's own check with %s", test.settings, got)
		}
	}
}

// Each file outranks those before it, and counts without a reload of the configuration.
func TestDropIns(t *testing.T) {
	_, write := unitsIn(t)
	write("lib/my-lb@.service", "[Service]\nExecStart=haproxy -f $F")
	c := readServices(t, "s: {uses: haproxy, unit: my-lb@x}")
	for _, file := range []string{
		"etc/service.d/a.conf", "lib/my-.service.d/a.conf", "lib/my-lb@.service.d/a.conf", "lib/my-lb@x.service.d/a.conf",
		"etc/my-lb@.service.d/a.conf", "lib/my-lb@.service.d/b.conf",
	} {
		write(file, "[Service]\nEnvironment=F=/"+file)
		if got := checkOf(t, c); got != "haproxy|-c|-f|/"+file {
			t.Errorf("after %s it is checked by %s", file, got)
		}
	}
}

func TestDropInsOfAnAlias(t *testing.T) {
	dir, write := unitsIn(t)
	write("lib/ssh.service", "[Service]\nExecStart=sshd $OPTS")
	write("etc/sshd.service.d/a.conf", "[Service]\nEnvironment=OPTS=-f/a")
	if err := os.Symlink(dir+"/lib/ssh.service", dir+"/etc/sshd.service"); err != nil {
		t.Fatal(err)
	}
	if got := checkOf(t, readServices(t, "s: {unit: ssh}")); !strings.HasSuffix(got, "-t|-f/a") {
		t.Errorf("it is checked by %s", got)
	}
}

func TestCheckOfOwnCommand(t *testing.T) {
	for service, want := range map[string]string{
		"uses: caddy, command: [caddy, run, --config, /a, --watch]": "caddy|validate|--config|/a",
		"uses: docker, command: [dockerd, --config-file=/a]":        "dockerd|--validate|--config-file=/a",
		"uses: postfix, command: [postfix, -c, /a, start-fg]":       "postfix|-c|/a|check",
		"uses: cron, command: [/opt/wrapper]":                       "/etc/crontab",
	} {
		if got := checkOf(t, readServices(t, "s: {"+service+"}")); !strings.HasSuffix(got, want) {
			t.Errorf("%s is checked by %q", service, got)
		}
	}
	for _, service := range []string{"uses: caddy, command: [/opt/wrapper]", "uses: postfix, command: [/usr/lib/postfix/sbin/master]"} {
		if err := readServices(t, "s: {"+service+"}").Err(); err == nil || !strings.Contains(err.Error(), "add preflight.config") {
			t.Errorf("%s: got %v", service, err)
		}
	}
}

func TestUnitEnvironment(t *testing.T) {
	_, write := unitsIn(t)
	write("lib/shop.service", `[Service]
Environment="A=1 2" B='x y' C=%N GONE=1 VAGUE=%m D=lost
EnvironmentFile=DIR/env
UnsetEnvironment=GONE A=other`)
	write("env", "# X='\n D = a \"b\" # c \r\nE='1\n\\2'\nF=\"\\\"\\n$A\" 'z'\nG=a\\\nb\nexport H=1\nnonsense\nI=")
	want := map[string]string{"A": "1 2", "B": "x y", "C": "shop", "D": `a "b" # c`, "E": "1\n\\2", "F": `"\n$Az`, "G": "ab", "I": ""}
	if got := readUnit("shop.service").knownEnvironment(); !maps.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestSecrets(t *testing.T) {
	_, write := unitsIn(t)
	write("lib/shop.service", "[Service]\nEnvironment=DB_PASSWORD=hunter22")
	for _, send := range []string{
		`AUTH hunter33\r\nPING\r\n`, `auth app hunter33`, `*2\r\n$4\r\nAUTH\r\n$8\r\nhunter33\r\nPING\r\n`, `a LOGIN \"app\" \"hunter33\"\r\n`,
		`GET /?token=hunter33 HTTP/1.0\r\n\r\n`, `GET / HTTP/1.0\r\nAuthorization: Bearer hunter33\r\n\r\n`,
	} {
		s := readServices(t, `s: {unit: shop, postflight: {p: {unix: /run/shop, send: "`+send+`"}}}`).Services["s"]
		secrets, _ := s.Secrets()
		if got := secrets.Strip("hunter22 hunter33 PING HTTP/1.0"); got != "[$DB_PASSWORD] [redacted] PING HTTP/1.0" {
			t.Errorf("%s leaves %s", send, got)
		}
	}
}
