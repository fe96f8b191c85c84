package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sermo/cmd/internal/container"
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

	c.Want(75, `\$MYSQLD_OPTS comes from systemctl`, "systemctl set-environment MYSQLD_OPTS=--defaults-file=/etc/other; sermo request start mariadb")
	c.Run("systemctl unset-environment MYSQLD_OPTS")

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

// As TestCatalogFollowsUnits, for Debian's init scripts, one of OpenRC's own kind, and the script back end.
func TestCatalogFollowsScripts(t *testing.T) {
	const control = "s: {uses: nginx, pidfile: /run/nginx.pid, script: {start: [%s]}}"
	const nginx = "cp /etc/nginx/nginx.conf /etc/other; "
	for _, s := range []struct{ name, service, prepare string }{
		{"nginx", "s: {openrc: nginx}", nginx + `echo 'DAEMON_OPTS="-c /etc/other"' >>/etc/default/nginx`},
		{"haproxy", "s: {openrc: haproxy}", `cp /etc/haproxy/haproxy.cfg /etc/other; echo CONFIG=/etc/other >>/etc/default/haproxy`},
		{"ssh", "s: {openrc: ssh}", `cp /etc/ssh/sshd_config /etc/other; echo 'SSHD_OPTS="-f /etc/other"' >>/etc/default/ssh`},
		{"redis", "s: {openrc: redis-server}", `cp -p /etc/redis/redis.conf /etc/other; sed -i 's|^DAEMON_ARGS=.*|DAEMON_ARGS=/etc/other|' /etc/init.d/redis-server`},
		{"conf.d", "s: {uses: nginx, openrc: edge}", nginx + `mkdir /etc/conf.d; echo file=/etc/other >/etc/conf.d/edge`},
		{"program", fmt.Sprintf(control, "nginx, -c, /etc/other"), nginx + "true"},
		{"script", fmt.Sprintf(control, "/etc/init.d/nginx, start"), nginx + `echo 'DAEMON_OPTS="-c /etc/other"' >>/etc/default/nginx`},
	} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			c := container.Boot(t, "openrc")
			c.Write("/etc/init.d/edge", "#!/sbin/openrc-run\ncommand=/usr/sbin/nginx pidfile=/run/nginx.pid\ncommand_args=\"-c ${file:-/etc/nginx/nginx.conf}\"")
			c.Write("/etc/sermo/sermo.yml", "services: {"+s.service+"}")
			c.Run(s.prepare + "; sermo request start s; sermo request restart s")
			pid := c.PID("s")
			c.Run(`printf 'bogus=on {\nbogus\n' >>/etc/other`)
			c.Want(1, `preflight "config" failed.*(?i:bogus|/etc/other)`, "sermo request restart s")
			c.Run(alive(pid) + "; sermo request stop s")
		})
	}
}

func TestCatalogCannotTellOfAScript(t *testing.T) {
	t.Parallel()
	c := container.Boot(t, "openrc")
	c.Write("/etc/sermo/sermo.yml", "services: {own: {uses: haproxy, script: {start: [/opt/start]}}}")
	c.Want(1, "is a wrapper.*set preflight.config", "sermo request start own")

	// A reload reads the file that the process was started with.
	c.Run("cp /etc/nginx/nginx.conf /etc/other; nginx -c /etc/other")
	c.Want(75, "started with another configuration", "sermo request reload nginx")
	c.Run("sermo request restart nginx; sermo request reload nginx")

	c.Run(`echo 'DAEMON_OPTS="-c $(echo /etc/other)"' >>/etc/default/nginx`)
	c.Want(1, `\$DAEMON_OPTS; set preflight.config`, "sermo request restart nginx")
	c.Run("sermo request stop nginx")

	// Only under the variable is haproxy's file bad. No folder hides a file of settings.
	c.Run(`printf '.if defined(EDGE)\nbogus\n.endif\n' >>/etc/haproxy/haproxy.cfg; echo export EDGE=1 >/usr/lib/site.env; sermo request start haproxy --dry-run`)
	c.Want(1, "bogus", "echo . /usr/lib/site.env >/etc/default/haproxy; sermo request start haproxy")
	c.Want(1, `\$EDGE; set preflight.config`, "echo 'export EDGE=$(echo 1)' >/etc/default/haproxy; sermo request start haproxy")
	c.Want(1, "line 1 of /etc/default/haproxy", "echo 'export $(echo EDGE=1)' >/etc/default/haproxy; sermo request start haproxy")

	// A package's own wrapper reads the usual file. Edited, or with other variables, it may not.
	c.Run("echo MYSQLD_STARTUP_TIMEOUT=60 >/etc/default/mariadb; for s in mariadb apache2 postfix php-fpm; do sermo request start $s --dry-run; done")
	c.Want(1, "set preflight.config", "echo export MYSQL_HOME=/srv >/etc/default/mariadb; sermo request start mariadb")
	c.Want(1, "set preflight.config", "sed -i '2i APACHE_CONFDIR=/srv' /etc/init.d/apache2; sermo request start apache2")

	c.Run(`echo 'DAEMON_ARGS="$DAEMON_ARGS --requirepass hunter2222 extra"' >>/etc/default/redis-server`)
	c.Want(1, `requirepass "\[redacted\]"`, "sermo request start redis")
}

// A check finds the folders that the start would make, and the host does not.
func TestAPreflightHasTheUnitsFolders(t *testing.T) {
	c := systemdHost(t, "ssh: {unit: ssh, preflight: {own: {command: [sshd, -t]}}}", nil)
	c.Write("/srv/web.conf", "pid /run/web/a/pid; error_log /var/log/web/errors; events {} http { access_log off; server { listen 8080; } }")
	c.Write("/etc/systemd/system/nginx.service.d/own.conf", "[Service]\nUser=www-data\nRuntimeDirectory=web/a\nRuntimeDirectoryMode=0700\nLogsDirectory=web\n"+
		"PIDFile=/run/web/a/pid\nExecStartPre=\nExecStart=\nExecStart=/usr/sbin/nginx -e stderr -c /srv/web.conf")
	c.Run("chown -R www-data /var/lib/nginx; systemctl daemon-reload; sermo request start nginx --dry-run; sermo request start ssh --dry-run")
	c.Want(1, `\A\z`, "ls /run /var/log | grep -x -e web -e sshd")
	c.Run("sermo request start nginx; sermo request start ssh")

	// Only to their owner, root, does sshd say that it would not use such keys.
	c.Write("/etc/sermo/sermo.yml", "services: {}")
	c.Want(1, `preflight "config" failed.*UNPROTECTED`, "sermo config reload; chmod a+r /etc/ssh/*_key; sermo request restart ssh")
}

// Rule 1, for the files that say how a service starts and what its secrets are.
func TestAHungFileHoldsUpNoRequest(t *testing.T) {
	for _, s := range [][2]string{{"openrc", "/etc/default/haproxy"}, {"openrc", "/etc/init.d/haproxy"}, {"systemd", "/etc/default/haproxy"}} {
		t.Run(s[0]+s[1], func(t *testing.T) {
			t.Parallel()
			c := container.Boot(t, s[0])
			c.Write("/etc/sermo/sermo.yml", "services: {}")
			c.Run("printf 'set -a\\nPIN=summer2026\\nset +a\\n' >/etc/default/haproxy; sermo request start haproxy; touch " + s[1])
			pid, release := c.PID("haproxy"), c.Hang(s[1])
			c.Want(0, "timed out reading", "timeout 12 sermo request restart haproxy --timeout 2s; test $? != 124")
			c.Run("timeout 12 sermo lock haproxy --ttl 1m --reason summer2026; timeout 12 sermo release haproxy; " + alive(pid))
			c.Want(1, `\A\z`, "grep -r summer2026 /var/lib/sermo/audit")
			release()
			c.Await("restarted", "sermo request restart haproxy")
		})
	}
}

// A server reloads the file that it was started with, whatever its unit or command says by now.
func TestAReloadIsOfTheCheckedFile(t *testing.T) {
	const another = "started with another configuration"
	c := systemdHost(t, `web: {uses: nginx, command: [nginx, -c, /srv/a.conf, -g, "daemon off;"]}, fpm: {uses: php-fpm, command: [php-fpm8.2, -F]}, `+
		`prefixed: {uses: php-fpm, command: [php-fpm8.2, -F, -p, /srv/p/]}, bundled: {uses: php-fpm, command: [php-fpm8.2, -Fy, /srv/p/etc/php-fpm.conf]}`, nil)
	execStart := func(unit, command string) {
		c.Write("/etc/systemd/system/"+unit+".service.d/own.conf", "[Service]\nExecStart=\nExecStart="+command)
		c.Run("systemctl daemon-reload")
	}

	c.Run("mkdir -p /srv/p/etc; cp /etc/php/8.2/fpm/php-fpm.conf /srv/p/etc")
	c.Run("for s in fpm prefixed bundled; do sermo request start $s; sermo request reload $s --dry-run; sermo request stop $s; done")
	c.Want(75, another, "sermo request start prefixed; sed -i s,/srv/p/],/srv], /etc/sermo/sermo.yml; cp -r /srv/p/etc /srv; sermo config reload; sermo request reload prefixed")
	c.Run("sermo request stop prefixed")
	c.Run("cp /etc/php/8.2/fpm/php-fpm.conf /srv/fpm.conf; sermo request start php8.2-fpm; sermo request reload php8.2-fpm --dry-run")
	execStart("php8.2-fpm", "/usr/sbin/php-fpm8.2 --nodaemonize --fpm-config /srv/fpm.conf")
	c.Want(75, another, "sermo request reload php8.2-fpm")
	c.Run("sermo request restart php8.2-fpm; sermo request reload php8.2-fpm")

	execStart("apache2", "/usr/sbin/apachectl -f /etc/apache2/a.conf -k start")
	c.Run("cp /etc/apache2/apache2.conf /etc/apache2/a.conf; sermo request start apache2; sermo request reload apache2 --dry-run")
	c.Want(75, another, "rm -r /etc/systemd/system/apache2.service.d; systemctl daemon-reload; sermo request reload apache2")
	c.Run("sermo request restart apache2; sermo request reload apache2; sermo request stop apache2")
	c.Run("cp -a /etc/apache2 /etc/apache2-x; mkdir /var/log/apache2-x; systemctl start apache2@x; sermo request reload apache2@x")

	c.Write("/srv/a.conf", "pid /run/web.pid; events {} http { server { listen 8080; } }")
	c.Run("cp /srv/a.conf /srv/b.conf; sermo request start web; sermo request reload web")
	c.Want(75, another, "sed -i s/a.conf/b.conf/ /etc/sermo/sermo.yml; sermo config reload; sermo request reload web")

	for _, service := range []string{"postfix", "haproxy", "ssh"} {
		c.Run("sermo request start " + service + "; sermo request reload " + service)
		c.Await("would be approved", "sermo request reload --dry-run "+service) // haproxy goes on reloading after its job is done
	}
}

func TestAPreflightOfADaemonThatMayNotMount(t *testing.T) {
	t.Parallel()
	c := container.Boot(t, "systemd")
	writeUnit(c, "shop", "ExecStart=sleep 1000\nStateDirectory=shop")
	c.Write("/etc/sermo/sermo.yml", "on_demand: false\nservices: {shop: {unit: shop, preflight: {own: {command: [ls, /var/lib/shop]}}}}")
	c.Write("/etc/systemd/system/sermod.service.d/own.conf", "[Service]\nCapabilityBoundingSet=~CAP_SYS_ADMIN")
	startSermod(t, c, "systemd")
	c.Run("sermo request start ssh; sermo request stop ssh; test ! -e /run/sshd; sermo request start ssh")
	c.Want(1, "without /var/lib/shop.*may not mount", "sermo request start shop")
}

// Before its error, caddy prints its whole environment.
func TestAFailedStartShowsTheLastLines(t *testing.T) {
	c := systemdHost(t, "", nil)
	c.Write("/etc/caddy/Caddyfile", "http://:81 {\n bind unix//srv/none/socket\n}")
	c.Want(1, "none/socket.*no such file", "sermo request start caddy")
}
