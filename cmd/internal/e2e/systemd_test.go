package e2e

import (
	"testing"

	"sermo/cmd/internal/container"
)

// systemdHost boots a container with the given units and services, and a full daemon.
func systemdHost(t *testing.T, services string, units map[string]string) *container.Container {
	t.Helper()
	t.Parallel()
	c := container.Boot(t, "systemd")
	for name, settings := range units {
		writeUnit(c, name, settings)
	}
	c.Write("/etc/sermo/sermo.yml", "defaults: {policy: {cooldown: 1ms}}\nservices: {"+services+"}")
	c.Run("cp /usr/bin/sleep /opt/worker")
	startSermod(t, c, "systemd")
	return c
}

const runFixture = "ExecStart=/usr/local/bin/fixture -pidfile /run/%N.pid -starts /run/%N.starts"

func TestSystemdStops(t *testing.T) {
	const stubborn = runFixture + " -stubborn\nTimeoutStopSec=200ms"
	c := systemdHost(t, "guarded: {unit: guarded, guards: {busy: {when: {file: /run/busy}, blocks: [stop]}}}, db: {unit: db, database: true, stop: {grace: 100ms}}, lax: {unit: lax, stop: {grace: 100ms}}", map[string]string{
		"base": runFixture, "above": runFixture + "\n[Unit]\nRequires=base.service\nAfter=base.service",
		"foe": runFixture + "\n[Unit]\nConflicts=base.service", "wanting": runFixture + "\n[Unit]\nWants=plain.service",
		"plinth": runFixture, "guarded": runFixture + "\n[Unit]\nRequires=plinth.service",
		"plain": stubborn, "db": stubborn, "lax": stubborn + "\nKillMode=process\nSendSIGKILL=no",
		"sessions": runFixture + " -child=/opt/worker,1000\nKillMode=process",
		"store":    runFixture, "mariadb@x": stubborn + "\n[Unit]\nPartOf=store.service",
	})

	// A restart brings back the units that require this one.
	c.Run("sermo request start above")
	above := ready(c, "above")
	c.Run("sermo lock above --ttl 1m")
	c.Want(75, `lock "above/default"`, "rm /run/sermo/locks/*; sermo request restart base")
	c.Want(75, `lock "above/default"`, "sermo request start foe")
	c.Run("sermo release above; sermo lock plain --ttl 1m; touch /run/busy")
	c.Want(75, `lock "plain/default"`, "sermo request start wanting")
	c.Want(75, `guard "guarded/busy"`, "sermo request start guarded; sermo request stop plinth")

	// A lock follows its unit to another name.
	c.Run("sed -i 's/^services: {/&renamed: {unit: plain}, /' /etc/sermo/sermo.yml; sermo config reload")
	c.Want(75, "renamed: start refused, lock", "sermo request start plain")
	c.Run("sermo release plain")
	c.Want(0, "restarts above.service with it", "sermo request restart base")
	c.Await("^active", "! "+alive(above)+" && systemctl is-active above")

	c.Run("sermo request start plain")
	ready(c, "plain")
	c.Want(0, "systemd sent SIGKILL", "sermo request restart plain")

	// Neither is killed, and neither is started a second time.
	for _, service := range []string{"db", "lax"} {
		c.Run("sermo request start " + service)
		pid := ready(c, service)
		c.Want(1, "orphan_processes", "sermo request restart --json "+service)
		c.Want(0, `\A`+pid+`\z`, alive(pid)+" && cat /run/"+service+".starts")
		c.Run("kill -9 " + pid)
		c.Await("started", "sermo request start "+service)
	}
	c.Await(`\A\z`, "ls /run/systemd/system/lax.service.d")

	// Nor is a database that only goes down with something else.
	c.Run("systemctl start store mariadb@x")
	c.Await(`\d`, "cat /run/mariadb@x.pid")
	c.Run("sermo request stop store")
	c.Await("^failed", "systemctl is-active mariadb@x")
	c.Run(alive("$(cat /run/mariadb@x.pid)"))

	c.Run("sermo request start sessions")
	ready(c, "sessions")
	session := c.Run("pgrep -x worker")
	c.Run("sermo request restart sessions; sermo request stop sessions; sermo request start sessions; " + alive(session))
}

func TestSystemdStates(t *testing.T) {
	c := systemdHost(t, "own: {unit: own, keep_running: true}, kept: {unit: kept, keep_running: true}, absent: {unit: no-such}", map[string]string{
		"own": runFixture + "\nRestart=always\nRestartSec=1h", "kept": runFixture, "roused": runFixture,
		"bad":      "Type=notify\nExecStart=/bin/sh -c 'echo the disk is on fire; exit 7'",
		"typo":     "ExecStart=/opt/no-such-program",
		"once":     "Type=oneshot\nExecStart=touch /run/once",
		"umbrella": "Type=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true",
		"unfit":    runFixture + "\n[Unit]\nConditionPathExists=/nowhere",
		"waits":    "Type=oneshot\nRemainAfterExit=yes\nExecStart=sh -c 'until [ -e /run/go ]; do sleep 0.05; done'",
	})
	c.Want(1, "exited with status 7.*the disk is on fire", "sermo request start bad")
	c.Want(1, "No such file", "sermo request start typo")
	c.Run("systemd-run -q --unit fleeting sleep 1000; sermo request stop fleeting")
	c.Run("sermo request start roused; sermo request pause roused; kill -9 $(systemctl show -P MainPID roused)")
	c.Await("stopped", "sermo status roused")
	c.Run("sermo request start roused; sermo status roused; sermo request pause roused; sermo request stop roused")
	c.Want(1, "did not start it", "sermo request start unfit")
	c.Want(75, "systemd has no unit no-such.service", "sermo request start absent")
	c.Want(64, `did you mean "waits"`, "sermo lock waitz --ttl 1m")
	c.Want(64, "is a target", "sermo request start reboot.target")
	c.Want(64, "whole host", "sermo request start systemd-poweroff")
	c.Want(75, "sermod itself", "sermo request restart sermod")
	c.Run("sermo request start once; test -e /run/once")
	c.Run("sermo request start umbrella; sermo request restart umbrella; sermo status umbrella; sermo request stop umbrella")
	c.Want(75, "how to reload", "sermo request reload kept")

	// What a trigger starts again is no leftover.
	c.Write("/etc/systemd/system/roused.path", "[Path]\nPathExists=/etc")
	c.Run("sermo request start roused.path")
	c.Await("running", "sermo status roused")
	c.Want(0, "roused.path is active and can start it again", "! sermo request stop roused --json | tee /dev/stderr | grep orphan")
	c.Run("sermo request stop roused.path")

	// The unit's own Restart= is not raced, and its result is recorded without asking.
	c.Await("running", "sermo status own")
	c.Run("kill -9 " + ready(c, "own"))
	c.Await("about to restart", "sermo status own")
	c.Want(75, "about to restart", "sermo request start own")
	c.Run("systemctl restart own")
	c.Await(`\A2\z`, "wc -l </run/own.starts")
	c.Await(`"pid":`+c.Run("tail -n 1 /run/own.starts")+`\b`, "sermo events own --type observed --json")

	// A request and the watching both outlast systemd's re-execution.
	c.Run("sermo request start waits >/run/said 2>&1 &")
	c.Await("activating", "systemctl is-active waits")
	c.Run("systemctl daemon-reexec; touch /run/go")
	c.Await("waits: started", "cat /run/said")
	c.Run("systemctl daemon-reexec; systemctl stop kept")
	c.Await(`"action":"stop"`, "sermo events kept --type observed --json")
}

// Each server is Debian's package as it comes, and sermo has no configuration.
func TestCatalogOnSystemd(t *testing.T) {
	for _, s := range []struct{ name, unit, file, mistake, says, serves string }{
		{"nginx", "nginx", "/etc/nginx/nginx.conf", "bogus on;", "unknown directive", "curl -fsS localhost"},
		{"apache", "apache2", "/etc/apache2/apache2.conf", "Bogus on", "Invalid command", "curl -fsS localhost"},
		{"haproxy", "haproxy", "/etc/haproxy/haproxy.cfg", "bogus on", "unknown keyword", "test -S /run/haproxy/admin.sock"},
		{"caddy", "caddy", "/etc/caddy/Caddyfile", ":81 {\n bogus on\n}", "unrecognized directive", "curl -fsS localhost"},
		{"php-fpm", "php8.2-fpm", "/etc/php/8.2/fpm/php-fpm.conf", "bogus = on", "unknown entry", "test -S /run/php/php8.2-fpm.sock"},
		{"postgresql", "postgresql@15-main", "/etc/postgresql/15/main/postgresql.conf", "bogus = on", "unrecognized configuration", "cd /; runuser -u postgres -- psql -c 'select 1'"},
		{"mysql", "mariadb", "/etc/mysql/mariadb.conf.d/50-server.cnf", "[mysqld]\nbogus = on", "unknown variable", "mariadb -e 'select 1'"},
		{"redis", "redis-server", "/etc/redis/redis.conf", "bogus on", "Bad directive", "redis-cli ping | grep PONG"},
		{"sshd", "ssh", "/etc/ssh/sshd_config", "Bogus on", "Bad configuration option", "ssh-keyscan -t ed25519 localhost"},
		{"postfix", "postfix@-", "/etc/postfix/main.cf", "bogus on", "", "postfix status"},
		{"rsyslog", "rsyslog", "/etc/rsyslog.conf", "bogus on", "error during parsing", "true"},
		{"memcached", "memcached", "", "", "", "bash -c ': </dev/tcp/127.0.0.1/11211'"},
		{"cron", "cron", "", "", "", "true"},
	} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			c := container.Boot(t, "systemd")
			invocation := "systemctl show -P InvocationID -P MainPID " + s.unit
			c.Run("sermo request start " + s.name + "; " + s.serves)
			first := c.Run(invocation)
			c.Want(0, `"service":"`+s.unit+`".*"result":"ok"`, "sermo request restart --json "+s.name)
			c.Run(s.serves)
			second := c.Run(invocation)
			if second == first {
				t.Fatal("it was not restarted")
			}
			c.Run("sermo lock --ttl 1m " + s.unit + ".service")
			c.Want(75, "lock", "sermo request stop "+s.name)
			c.Run("sermo release " + s.name)
			if s.file != "" {
				c.Run("echo '" + s.mistake + "' >>" + s.file)
				c.Want(1, `preflight "config" failed.*`+s.says, "sermo request restart "+s.name)
				if c.Run("sed -i '/^\\s*[bB]ogus/d' " + s.file + "; " + s.serves); c.Run(invocation) != second {
					t.Fatal("it was touched")
				}
			}
			c.Want(0, "stopped", "systemctl stop syslog.socket; sermo request stop "+s.name)
			c.Want(3, "^inactive", "systemctl is-active "+s.unit)
		})
	}
}

func TestCatalogOnOpenRC(t *testing.T) {
	t.Parallel()
	c := container.Boot(t, "openrc")
	for _, name := range []string{"nginx", "sshd", "redis", "postgresql"} {
		c.Run("sermo request start " + name)
		old := c.PID(name)
		c.Run("sermo request restart " + name + "; ! " + alive(old))
		c.PID(name)
	}
	c.Want(0, "nginx, postgresql, redis-server, ssh$", "sermo init")

	// The workers of a killed master keep its port, and are ended first.
	c.Run("kill -9 " + c.PID("nginx"))
	c.Want(0, "leftover", "sermo request restart nginx")
	c.Run("sermo request reload nginx; curl -fsS localhost; rc-service nginx stop")
	c.Await("stopped on purpose", "sermo status nginx")

	c.Write("/etc/init.d/minded", "#!/sbin/openrc-run\nsupervisor=supervise-daemon command=/usr/local/bin/fixture respawn_delay=2")
	c.Run("sermo request start minded")
	old := c.PID("minded")
	c.Want(75, "identity", "sermo request pause minded")
	c.Run("kill -9 " + old)
	c.Await("about to restart", "sermo status minded")
	c.Await(`running .*pid `+old+` `, "sermo events minded --type observed --last 1")

	c.Write("/etc/init.d/above", "#!/sbin/openrc-run\ndepend() { need minded; }")
	c.Run("sermo request start above; sermo lock above --ttl 1m; sermo request restart minded; sermo status above")
	c.Want(75, `lock "above/default"`, "sermo request stop minded")
	c.Want(0, "stops above with it", "sermo release above; sermo request stop minded")

	// With a cgroup of OpenRC's, a pause needs no signal, and so no identity.
	c.Run("echo rc_cgroup_mode=unified >>/etc/rc.conf; sermo request start minded; sermo request pause minded; grep 'frozen 1' /sys/fs/cgroup/minded/cgroup.events")
	c.Run("sermo request restart minded; sermo status minded; sermo request stop minded")
}

func TestPostgreSQLUnattended(t *testing.T) {
	c := systemdHost(t, "postgresql: {keep_running: true}", nil)
	const query = "cd /; runuser -u postgres -- psql -p 6000 -XAtc "
	c.Await("last: start ok", "sermo status postgresql")
	c.Run("pg_conftool 15 main set port 6000; sermo request restart postgres; " + query + "'create table t as select 42'")
	old := c.PID("postgresql@15-main")
	c.Run("kill -9 " + old)
	c.Await("^42$", query+"'table t'")
	c.Await(`"source":"rule".*"result":"ok"`, "sermo events postgresql --type outcome --json")

	c.Run("pg_conftool 15 main set ssl on; pg_conftool 15 main set ssl_cert_file /gone.pem")
	c.Want(75, "missing file /gone.pem", "sermo request restart postgresql")
	c.Run("pg_conftool 15 main set ssl off; sermo request restart postgresql --dry-run")
	c.Want(2, "sermo request", "sermo eval 'sudo systemctl stop postgresql'")

	// The cluster's own file is not checked in place of another that it is told to read.
	const options, dropIns = "/etc/postgresql/15/main/pg_ctl.conf", "/etc/systemd/system/postgresql@15-main.service.d"
	c.Write(options, `pg_ctl_options = '-o "--config-file=/srv/pg.conf"'`)
	c.Want(1, "gives it the option -o", "sermo request restart postgresql")
	c.Write(options, `pg_ctl_options = '-w -o "-c hba_file=/srv/nohba"'`)
	c.Want(1, "gives it the option -o", "sermo request restart postgresql")
	c.Write(options, `pg_ctl_options = '-t 100' # not -D`)
	c.Run("sermo request restart postgresql --dry-run; mkdir " + dropIns)
	c.Write(dropIns+"/own.conf", "[Service]\nExecStart=\nExecStart=/opt/start-pg")
	c.Want(1, "runs /opt/start-pg in place of pg_ctlcluster", "sermo request restart postgresql")
	c.Run("rm -r " + dropIns)

	c.Run("cp /etc/postgresql/15/main/pg_hba.conf /run; echo bogus >>/etc/postgresql/15/main/pg_hba.conf")
	c.Want(75, "error in pg_hba.conf line", "sermo request restart postgresql")
	c.Run("cp /run/pg_hba.conf /etc/postgresql/15/main; rm /etc/sermo/sermo.yml; sermo config reload")

	// With two clusters, the bare name is not guessed at.
	c.Run("pg_createcluster 15 other -- --no-sync")
	c.Await("could be any of postgresql@15-main, postgresql@15-other", "sermo request restart postgresql --dry-run")
	c.Want(64, "could be any of", "sermo lock postgresql --ttl 1m")
	c.Want(64, `did you mean "postgresql@15-other"`, "sermo lock postgresql@15-othre --ttl 1m")
	c.Run("sermo lock postgresql@15-main --ttl 1m; sermo request restart postgresql@15-other")
	c.Want(75, "lock", "sermo request restart postgresql@15-main")
}

func TestConfiguringAHost(t *testing.T) {
	t.Parallel()
	c := container.Boot(t, "systemd")
	writeUnit(c, "shop", runFixture)
	c.Run("sed -i 's/:80 /:8081 /; s/listen 80 /listen 8081 /' /etc/nginx/sites-available/default; systemctl start shop nginx ssh")
	c.Run("sermo call service_status service=memcached; sermo lock redis --ttl 1m")
	c.Want(2, "sermo request", "sermo eval 'sudo systemctl stop redis-server'")

	// The check reads the file that the unit does.
	c.Write("/etc/nginx/other.conf", "bogus on;")
	c.Write("/run/systemd/system/nginx.service.d/other.conf", "[Service]\nExecStart=\nExecStart=/usr/sbin/nginx -c /etc/nginx/other.conf")
	c.Want(75, "run systemctl daemon-reload", "sermo request restart nginx")
	c.Want(1, `preflight "config" failed.*other.conf`, "systemctl daemon-reload; sermo request restart nginx")
	c.Run("rm -r /run/systemd/system/nginx.service.d; systemctl daemon-reload")

	c.Want(0, "3 services: nginx, shop, ssh$", "sermo init")
	c.Want(0, "ok, 3 services", "sermo config check")
	c.Want(1, "never overwrites", "sermo init")

	c.Write("/srv/own.conf", "daemon off; pid /run/own.pid; events {} http { server { listen 8082; return 200 own; } }")
	c.Write("/etc/sermo/sermo.yml", `services:
  web: {unit: nginx}
  own: {uses: nginx, command: [nginx, -c, /srv/own.conf], needs: [nginx.service]}
  door: {unit: sshd, prefligth: {}}
  api:
    command: [/opt/api, --token, hunter22, --db=postgres://u:hunter33@db/x]
    env: {PIN: "123"}
    postflight:
      ping: {command: [redis-cli, -a, hunter44, ping]}
      auth: {tcp: "127.0.0.1:6379", send: "AUTH hunter55"}`)
	c.Want(0, `"service":"web"`, "sermo request restart nginx --json")
	c.Run("sermo lock nginx.service --ttl 1m")
	c.Want(75, "lock", "sermo request stop web")
	c.Want(64, "door, whose configuration is broken", "sermo request stop ssh")

	c.Want(0, "own$", "sermo request start own && sermo request reload own && curl -fsS localhost:8082")
	c.Run("echo 'bogus on;' >>/srv/own.conf")
	c.Want(1, "/srv/own.conf:2", "sermo request restart own")

	c.Want(0, "unit: nginx.service.*/usr/sbin/nginx, -t", "sermo config show nginx")
	c.Want(0, `"force_kill":false`, "sermo config show rabbitmq --json")
	c.Want(0, "--token.*PIN", "sermo config show api")
	c.Want(1, `\A\z`, "{ sermo config show api; sermo config show api --json; } | grep -e hunter -e 123")
}
