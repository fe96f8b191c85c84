package e2e

import (
	"encoding/json"
	"strings"
	"testing"
)

// Each of Debian's units is pointed at another file, as its documentation says to.
// A mistake in that file has to block a restart, and the usual file stays sound.
func TestCatalogFollowsUnits(t *testing.T) {
	dropIn := func(unit, settings string) string {
		dir := "/etc/systemd/system/" + unit + ".service.d"
		return "mkdir -p " + dir + "; printf '%b' '[Service]\\n" + settings + "\\n' >" + dir + "/other.conf"
	}
	const mariadb = `install -d -o mysql /var/lib/mysql-x; printf '[mariadbd.x]\ndatadir=/var/lib/mysql-x\nsocket=/run/mysqld/x.sock\nport=3307\n' >/etc/mysql/conf.d/x.cnf; `
	for _, s := range []struct{ unit, prepare, file string }{
		{"haproxy", "cp /etc/haproxy/haproxy.cfg /etc/other; echo 'CONFIG=\"/etc/other\"' >>/etc/default/haproxy", "/etc/other"},
		{"ssh", "cp /etc/ssh/sshd_config /etc/other; echo 'SSHD_OPTS=-f /etc/other' >>/etc/default/ssh", "/etc/other"},
		{"caddy", "cp /etc/caddy/Caddyfile /etc/other; " + dropIn("caddy", `ExecStart=\nExecStart=/usr/bin/caddy run --config=/etc/other --adapter caddyfile`), "/etc/other"},
		{"redis-server", "cp -p /etc/redis/redis.conf /etc/other; " + dropIn("redis-server", `ExecStart=\nExecStart=/usr/bin/redis-server /etc/other --supervised systemd --daemonize no`), "/etc/other"},
		{"apache2", "cp /etc/apache2/apache2.conf /etc/other; " + dropIn("apache2", `ExecStart=\nExecStart=/usr/sbin/apachectl -f /etc/other -k start`), "/etc/other"},
		{"apache2@x", "cp -a /etc/apache2 /etc/apache2-x; mkdir /var/log/apache2-x", "/etc/apache2-x/apache2.conf"},
		{"mariadb@x", mariadb + dropIn("mariadb@", `ExecStartPost=`), "/etc/mysql/conf.d/x.cnf"},
		{"mariadb@y", mariadb + `sed 's/d.x]/d]/' /etc/mysql/conf.d/x.cnf >/etc/y.cnf; ` + dropIn("mariadb@", `ExecStartPost=\nEnvironment=MYSQLD_MULTI_INSTANCE=--defaults-file=/etc/%I.cnf`), "/etc/y.cnf"},
	} {
		t.Run(s.unit, func(t *testing.T) {
			c := systemdHost(t, "s: {unit: "+s.unit+"}", nil) // before the unit changes
			c.Run(s.prepare + "; systemctl daemon-reload; sermo request start s; sermo request restart s")
			pid := c.PID("s")
			c.Run(`printf 'bogus=on {\nbogus\n' >>` + s.file)
			c.Want(1, `preflight "config" failed.*(?i:bogus|/etc/other)`, "sermo request restart s")
			c.Run(alive(pid) + "; sermo request stop s")
		})
	}
}

func TestCatalogCannotTell(t *testing.T) {
	c := systemdHost(t, "edge: {uses: caddy, command: [caddy, run, --config, /srv/Caddyfile]}", map[string]string{
		"shop": "Type=oneshot\nEnvironmentFile=/etc/shop\nExecStart=sh -c 'echo cannot log in with $$DSN; exit 1'",
	})
	c.Write("/etc/systemd/system/haproxy.service.d/other.conf", "[Service]\nExecStart=\nExecStart=/usr/sbin/haproxy -Ws -f $ELSEWHERE")
	c.Run("systemctl set-environment ELSEWHERE=/etc/haproxy/haproxy.cfg; systemctl daemon-reload; systemctl start haproxy")
	c.Want(1, `\$ELSEWHERE.*set preflight.config`, "sermo request restart haproxy")
	c.Want(0, "^# cannot tell", "sermo config show haproxy")
	c.Run("sermo request stop haproxy")
	c.Want(1, "set preflight.config", "sermo request start haproxy")

	// A package's own wrapper reads the usual file. With other variables it may not.
	c.Run(`sed -i 's|^ExecStart=\(.*\)|ExecStart=/bin/sh -c "exec \1"|' /lib/systemd/system/mariadb.service; sermo request start mariadb --dry-run`)
	c.Run("printf '[mysqld]\nbogus=on\n' >/etc/mysql/conf.d/x.cnf")
	c.Want(1, "unknown variable", "sermo request start mariadb")
	c.Write("/etc/systemd/system/mariadb.service.d/other.conf", "[Service]\nEnvironment=MYSQLD_OPTS=--defaults-file=/etc/other")
	c.Want(1, "is a wrapper", "sermo request start mariadb")

	c.Write("/srv/Caddyfile", ":81 {\n bogus on\n}")
	c.Want(1, `preflight "config" failed.*unrecognized directive`, "sermo request start edge")

	c.Write("/etc/shop", "DSN=hunter22")
	c.Want(1, `log in with \[\$DSN\]`, "sermo request start shop")
	c.Want(0, `log in with \[\$DSN\]`, "sermo call service_logs service=shop")
}

// A sound file passes, although only the unit's variables, groups and rights make it so.
func TestCatalogChecksAsTheUnitRuns(t *testing.T) {
	c := systemdHost(t, "", nil)
	c.Write("/srv/lb.cfg", "defaults\n timeout client 1s\nlisten x\n bind \"127.0.0.1:${LBPORT}\"")
	c.Run("printf 'CONFIG=/srv/lb.cfg\\nLBPORT=8099\\n' >/etc/default/haproxy; sermo request start haproxy")

	c.Write("/srv/web.conf", "pid /tmp/web.pid; error_log stderr; events {} http { access_log off; server { listen 80; } }")
	c.Write("/etc/systemd/system/nginx.service.d/own.conf", "[Service]\nUser=www-data\nSupplementaryGroups=adm\nAmbientCapabilities=CAP_NET_BIND_SERVICE\n"+
		"ExecStartPre=\nExecStart=\nExecStart=/usr/sbin/nginx -e stderr -c /srv/web.conf")
	c.Run("chgrp adm /srv/web.conf; chmod 640 /srv/web.conf; chown -R www-data /var/lib/nginx; systemctl daemon-reload; sermo request start nginx --dry-run")
}

func TestAUnitsSecretsStayOutOfTheLog(t *testing.T) {
	c := systemdHost(t, "", nil)
	c.Write("/etc/systemd/system/redis-server.service.d/own.conf", "[Service]\nEnvironment=PIN=summer2026\nExecStart=\n"+
		"ExecStart=/usr/bin/redis-server /etc/redis/redis.conf --requirepass hunter2222 extra")
	c.Want(1, `requirepass "\[redacted\]"`, "systemctl daemon-reload; sermo request start redis")
	c.Want(1, `\A\z`, "grep -r hunter2222 /var/lib/sermo/audit")

	// What is masked in its own words would tell an agent that it has guessed right.
	c.Run(`curl -sS --unix-socket /run/sermo/sermo.sock -H 'Sermo-Role: agent' http://sermo/v1/calls \
		-d '{"capability": "service_start", "args": {"service": "redis"}, "reason": "winter2026 summer2026"}'`)
	c.Want(0, "winter2026 summer2026", "sermo events redis --type requested")
}

// Run by itself, with nothing to end what it leaves, the check starts no server.
func TestRedisCheckListensNowhere(t *testing.T) {
	c := systemdHost(t, "", nil)
	c.Run(`cd /etc/redis; openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -keyout key.pem -out cert.pem 2>/dev/null; chmod a+r *.pem
		printf 'tls-port 6380\ntls-auth-clients no\ntls-key-file /etc/redis/key.pem\ntls-cert-file /etc/redis/cert.pem\n' >>redis.conf`)
	var shown struct {
		Preflight struct{ Config struct{ Command []string } }
	}
	if err := json.Unmarshal([]byte(c.Run("sermo config show redis --json")), &shown); err != nil {
		t.Fatal(err)
	}
	c.Run("'" + strings.Join(shown.Preflight.Config.Command, "' '") + "'")
	c.Await("^0$", "pgrep -c -x redis-server")
}
