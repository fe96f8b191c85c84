package e2e

import (
	"fmt"
	"testing"

	"sermo/cmd/internal/container"
)

// No rule can be got round by acting on something else.
func TestNeighboursKeepTheirRules(t *testing.T) {
	c := systemdHost(t, "part: {unit: part, preflight: {config: {file: /run/sound}}}", map[string]string{
		"base": runFixture, "part": runFixture + "\n[Unit]\nPartOf=base.service",
		"floor": runFixture, "dropbear": runFixture + "\n[Unit]\nRequires=floor.service",
		"foe": runFixture + "\n[Unit]\nConflicts=dropbear.service",
	})
	c.Run("systemctl start base part dropbear")
	part, door := ready(c, "part"), ready(c, "dropbear")
	c.Want(1, `preflight "part/config" failed`, "sermo request restart base")
	c.Run(alive(part) + "; touch /run/sound; sermo request restart base")

	c.Write("/etc/sermo/policy.yml", "mode: replace\nrules: {all: {effect: allow}}")
	c.Run("sermo config reload")
	for _, step := range []string{"service_stop, args: {service: floor}", "service_restart, args: {service: floor}", "service_start, args: {service: foe}"} {
		c.Write("/run/plan.yml", "{goal: test, steps: [{capability: "+step+"}]}")
		c.Want(75, "dropbear keeps this host reachable", `sermo execute $(sermo propose --json /run/plan.yml | sed 's/.*"plan":"\([^"]*\).*/\1/')`)
	}
	c.Run(alive(door) + "; sermo request stop floor")
}

// offerUpgrade installs the package db, of which apt then has a newer version.
func offerUpgrade(c *container.Container, onUpgrade string) {
	c.Write("/srv/repo/db/DEBIAN/postinst", "#!/bin/sh -e\n[ -n \"$2\" ] || exit 0\n"+onUpgrade)
	c.Write("/run/packages", `#!/bin/sh -e
mkdir -p /srv/repo/db/opt; cd /srv/repo
cp /usr/bin/sleep db/opt/db
for version in 1 2; do
	printf 'Package: db\nVersion: %s\nArchitecture: all\nMaintainer: none\nDescription: test\n' $version >db/DEBIAN/control
	dpkg-deb -Znone --build db db$version.deb
done
dpkg --install db1.deb
{ cat db/DEBIAN/control; echo "Filename: ./db2.deb"; echo "Size: $(wc -c <db2.deb)"; echo "SHA256: $(sha256sum <db2.deb | cut -c-64)"; } >Packages
rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] file:/srv/repo ./' >/etc/apt/sources.list; apt-get update`)
	c.Run("/run/packages")
}

func TestAnUpgradeLeavesNoServiceInItsSandbox(t *testing.T) {
	t.Parallel()
	c := container.Boot(t, "openrc")
	offerUpgrade(c, `invoke-rc.d --quiet nginx status; if service ssh status; then exit 1; fi
invoke-rc.d --skip-systemd-native nginx restart; service redis-server stop; rc-service redis-server start
/usr/local/bin/fixture -detach >/dev/null 2>&1`)
	c.Write("/etc/sermo/sermo.yml", "sandbox: {allow_unconfined: true}") // the container hides Landlock
	c.Run("sermo request start nginx; sermo request start redis")
	nginx, redis := c.PID("nginx"), c.PID("redis")
	c.Want(0, `request restart nginx.*request restart redis-server.*pid \d+ \(/usr/local/bin/fixture\) was started`, "sermo call package_upgrade package=db")
	c.Run(alive(nginx) + "; " + alive(redis) + "; sermo request restart nginx")
	c.Want(0, `NoNewPrivs:\s0`, "cat /proc/"+c.PID("nginx")+"/status")
	c.Want(1, `\A\z`, "ls /run/sermo | grep apt")
}

func TestAnUpgradeHoldsItsServicesUntilAptEnds(t *testing.T) {
	t.Parallel()
	c := container.Boot(t, "systemd")
	offerUpgrade(c, "until [ -e /run/go ]; do sleep 0.05; done")
	writeUnit(c, "db", "ExecStart=/opt/db infinity")
	c.Write("/etc/sermo/sermo.yml", "sandbox: {allow_unconfined: true}\nservices: {db: {unit: db, database: true}}") // the container hides Landlock
	startSermod(t, c, "systemd")
	c.Run("sermo request start db; sermo call package_upgrade package=db >/run/said 2>&1 &")
	c.Await("postinst", "pgrep -af 'db.postins[t]'")
	c.Want(0, "^no$", "systemctl show -P SendSIGKILL db")

	c.Run("systemctl kill --kill-who=main --signal=KILL sermod")
	c.Await(`lock "package_upgrade"`, "sermo request restart db")
	c.Want(75, "is upgrading db", "sermo lock db --name backup --ttl 1m")
	c.Run("touch /run/go")
	c.Await("granted", "sermo lock db --name backup --ttl 1m && echo granted")
	c.Want(0, "^2 installed", "dpkg-query --show --showformat='${Version} ${db:Status-Status}' db")
}

func TestOpenRCKillsNoDatabase(t *testing.T) {
	t.Parallel()
	c := container.Boot(t, "openrc")
	c.Write("/etc/init.d/db", `#!/sbin/openrc-run
command=/usr/local/bin/fixture command_args='-pidfile /run/db.pid -linger /run/linger' command_background=yes
depend() { need below; }
pidfile=/run/db.rc.pid retry=TERM/0/KILL/1`)
	c.Write("/etc/init.d/below", "#!/sbin/openrc-run")
	c.Write("/etc/init.d/above", "#!/sbin/openrc-run\ndepend() { need db; }")
	c.Write("/etc/sermo/sermo.yml", "services: {db: {openrc: db, database: true, stop: {grace: 300ms}, "+fixtureIdentity+"}}")
	c.Run("rc-update --update; sermo request start db; sermo request start above; touch /run/linger")
	pid := ready(c, "db")
	c.Want(75, "the database db needs it", "sermo request stop below")
	c.Want(1, "a database is never killed", "sermo request restart db")
	c.Run(alive(pid) + "; rm /run/linger")
	c.Await("started", "sermo request start db")
	ready(c, "db")
	c.Run("sermo request restart db; sermo request start above")
	ready(c, "db")
	c.Want(0, "stops above with it", "sermo request stop db")
	c.Want(3, "stopped.*stopped", "rc-service above status; rc-service db status")
}

func TestSuperviseDaemonKillsNoDatabase(t *testing.T) {
	t.Parallel()
	c := container.Boot(t, "openrc")
	services := []byte("services:\n  nameless: {openrc: nameless, database: true}")
	for name, settings := range map[string]string{
		"nameless": "", "named": "retry=TERM/1/SIGKILL/1", "numbered": "retry=TERM/1/-9/1",
		"mild": "retry=1\nstop_post() { pkill -KILL -F /run/mild.pid; true; }", "usual": "",
	} {
		c.Write("/etc/init.d/"+name, "#!/sbin/openrc-run\nsupervisor=supervise-daemon command=/usr/local/bin/fixture\n"+
			`command_args="-pidfile /run/$RC_SVCNAME.pid -starts /run/$RC_SVCNAME.starts -linger /run/linger"`+"\n"+settings)
		if name != "nameless" {
			services = fmt.Appendf(services, "\n  %s: {openrc: %[1]s, database: true, stop: {grace: 2s}, %s}", name, fixtureIdentity)
		}
	}
	c.Write("/etc/sermo/sermo.yml", string(services))
	c.Run("touch /run/linger")
	for name, refusal := range map[string]string{"nameless": "set pidfile, and identity", "named": "take the KILL out", "numbered": "take the KILL out"} {
		c.Run("sermo request start " + name)
		pid := ready(c, name)
		c.Want(75, refusal, "sermo request stop "+name)
		c.Want(75, refusal, "sermo request restart "+name)
		c.Run(alive(pid))
	}
	for _, name := range []string{"mild", "usual"} {
		c.Run("touch /run/linger; sermo request start " + name)
		pid := ready(c, name)
		c.Want(1, "a database is never killed", "sermo request restart "+name)
		c.Await(`\A\z`, "pgrep -f 'supervise-daemo[n] "+name+"'")
		c.Run(alive(pid) + "; rm /run/linger")
		c.Await("started", "sermo request start "+name)
		ready(c, name)
		c.Run("sermo request restart " + name)
		ready(c, name)
		c.Run("sermo request stop " + name)
		c.Want(0, `\A3\z`, "! pgrep -f 'supervise-daemo[n] "+name+"' && wc -l </run/"+name+".starts")
	}
}
