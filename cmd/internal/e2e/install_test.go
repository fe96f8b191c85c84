package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sermo/cmd/internal/container"
	"sermo/cmd/internal/hosttest"
)

// Each way to install, from a clone and outside it, ends in the main job.
func TestInstall(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run := func(script string) string {
		t.Helper()
		cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOFLAGS=-trimpath", "CGO_ENABLED=0", "ROOT="+hosttest.Root, "MAKEFLAGS=")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	commit := run(`git clone -q "file://$ROOT" clone; git -C clone rev-parse --short=12 HEAD`)
	run(`make -C clone -s install PREFIX=$PWD/made; make -C clone -s dist ARCHES=$(go env GOARCH)
		(cd clone; GOBIN=$OLDPWD/go/bin go install -ldflags=-s ./cmd/...)
		(cd clone/dist; sha256sum --quiet --check SHA256SUMS)
		mkdir untarred; tar -C untarred --strip-components=1 -xf clone/dist/*.tar.gz`)
	for _, prefix := range []string{"made", "go", "untarred"} {
		out := run(prefix + `/bin/sermo version; ` + prefix + `/bin/sermo tui --help; clone/testdata/demo.sh ` + prefix + `/bin`)
		if !strings.Contains(out, commit) || !strings.Contains(out, "verified: 3 requests") {
			t.Errorf("%s, at %s:\n%s", prefix, commit, out)
		}
	}
	run(`NGINX=none clone/testdata/demo.sh made/bin | grep 'unknown setting'
		zcat made/share/man/man1/sermo.1.gz >page; grep -q 'sermo request ACTION' page; grep -q 'sermo run GOAL' page`)

	completed := run(`PATH=$PWD/made/bin:$PATH; . made/share/bash-completion/completions/sermo
		echo 'services: {web: {command: [x]}}' >c.yml; export SERMO_CONFIG=c.yml
		for line in 'req' 'request res' 'request restart w' 'config ch' 'request --dry' 'run --prov'; do
			COMP_WORDS=(sermo $line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _sermo; echo -n "${COMPREPLY[@]};"
		done`)
	if want := "request;restart resume;web;check;--dry-run;--provider;"; completed != want {
		t.Errorf("completions are %q, want %q", completed, want)
	}
	var sbom struct{ Components []struct{ Name string } }
	if err := json.Unmarshal([]byte(run("cat clone/dist/*.cdx.json")), &sbom); err != nil {
		t.Error(err)
	}
	if linked := regexp.MustCompile(`(?m)^\tdep\t(\S+)`).FindAllStringSubmatch(run("go version -m made/bin/*"), -1); len(linked) == 0 {
		t.Error("the programs name no modules")
	} else {
		for _, module := range linked {
			if !strings.Contains(string(must(json.Marshal(sbom))), `"`+module[1]+`"`) {
				t.Errorf("the SBOM lacks %s", module[1])
			}
		}
	}

	debs, _ := filepath.Glob(dir + "/clone/dist/*.deb")
	testPackage(t, debs[0])
}

// Through an install, an upgrade and a purge, services keep their pids and the log is kept.
func testPackage(t *testing.T, deb string) {
	c := container.Boot(t, "systemd")
	c.Copy(deb, "/root/sermo.deb")
	c.Run("umount /usr/local/bin; systemctl start nginx")
	c.Write("/etc/sermo/sermo.yml", `services: {api: {command: [sleep, "600"], keep_running: true, policy: {cooldown: 1s}}}`)
	c.Run("dpkg -i /root/sermo.deb; systemctl is-active sermod; sermo request restart nginx")
	c.Await("running", "sermo status api")
	api, nginx, daemon := c.PID("api"), c.PID("nginx"), c.Run("cat /run/sermo/sermod.pid")
	undisturbed := func() {
		t.Helper()
		c.Run("sermo verify-audit --pubkey /root/signing.pub --checkpoint /root/held")
		if c.PID("api") != api || c.PID("nginx") != nginx || c.Run("cat /run/sermo/sermod.pid") == daemon {
			t.Error("a service has another pid, or the daemon has not")
		}
	}
	c.Run("sermo audit-checkpoint >/root/held; cp /var/lib/sermo/signing.pub /root; dpkg -i /root/sermo.deb")
	undisturbed()
	c.Run("dpkg -r sermo; test ! -e /usr/bin/sermo; if systemctl is-active sermod; then exit 1; fi; kill -0 " + api + " " + nginx)
	c.Run("dpkg -i /root/sermo.deb; systemctl is-enabled sermod; dpkg -P sermo; dpkg -i /root/sermo.deb; systemctl is-active sermod")
	undisturbed()
}
