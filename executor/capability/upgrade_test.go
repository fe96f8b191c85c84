package capability

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/executor/proc"
)

// repository is a local apt repository. Scratch folders cover all that apt and
// dpkg know of the host, and packages install below a scratch /opt.
type repository struct {
	t   *testing.T
	dir string
}

func newRepository(t *testing.T) repository {
	r := repository{t, t.TempDir()}
	for dir := range strings.FieldsSeq("/etc/apt /etc/dpkg /var/lib/dpkg /var/lib/apt /var/cache /var/log /opt") {
		bind(t, filepath.Join(r.dir, "root", dir), dir)
	}
	for dir := range strings.FieldsSeq("/etc/apt/preferences.d /var/lib/dpkg/updates /var/lib/dpkg/info /var/cache/apt/archives/partial /var/log/apt") {
		must(t, os.MkdirAll(dir, 0o755))
	}
	write(t, "/var/lib/dpkg/status", "")
	write(t, "/etc/dpkg/dpkg.cfg", "force-unsafe-io\n")
	write(t, "/etc/apt/apt.conf.d/scratch", `APT::Install::Pre-Invoke {"true";}; APT::Install::Post-Invoke-Success {"true";};`)
	must(t, os.Chmod(filepath.Dir(r.dir), 0o755)) // apt fetches as another user
	write(t, "/etc/apt/sources.list", "deb [trusted=yes] file:"+r.dir+" ./\n")
	return r
}

func (r repository) run(argv ...string) string {
	r.t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = r.dir, []string{"PATH=" + proc.DefaultPath}
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%q: %v\n%s", argv, err, out)
	}
	return strings.TrimSpace(string(out))
}

// add builds a package that holds /opt/NAME/bin/PROGRAM, with its version in it.
func (r repository) add(name, version, program, fields, postinst string) {
	r.t.Helper()
	tree, deb := filepath.Join(r.dir, name+version), name+"_"+version+".deb"
	control := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: Test <test@example.org>\n%sDescription: test\n", name, version, fields)
	write(r.t, tree+"/DEBIAN/control", control)
	write(r.t, filepath.Join(tree, "opt", name, "bin", program), version)
	if postinst != "" {
		write(r.t, tree+"/DEBIAN/postinst", "#!/bin/sh\n"+postinst+"\n")
	}
	r.run("dpkg-deb", "-Znone", "--build", tree, deb)
	info, err := os.Stat(filepath.Join(r.dir, deb))
	must(r.t, err)
	index, _ := os.ReadFile(r.dir + "/Packages")
	sum, _, _ := strings.Cut(r.run("sha256sum", deb), " ")
	write(r.t, r.dir+"/Packages", fmt.Sprintf("%s%sFilename: ./%s\nSize: %d\nSHA256: %s\n\n", index, control, deb, info.Size(), sum))
}

func (r repository) install(name, program string) {
	r.add(name, "1", program, "", "")
	r.run("dpkg", "--install", name+"_1.deb")
}

func (r repository) update() {
	must(r.t, os.RemoveAll("/var/lib/apt/lists")) // or a change within the second goes unseen
	r.run("apt-get", "update")
	// A real mirror's lists come with an InRelease, which apt reads through a temporary file.
	lists, _ := filepath.Glob("/var/lib/apt/lists/*_Packages*")
	prefix, _, _ := strings.Cut(lists[0], "_Packages")
	write(r.t, prefix+"_InRelease", "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\nOrigin: Test\n-----BEGIN PGP SIGNATURE-----\n\nAAAA\n-----END PGP SIGNATURE-----\n")
}

func (r repository) state(name string) string {
	return r.run("dpkg-query", "--show", "--showformat=${Version} ${db:Status-Status}", name)
}

func TestUpgrade(t *testing.T) {
	r := newRepository(t)
	server := httptest.NewServer(http.FileServer(http.Dir(r.dir)))
	defer server.Close()
	write(t, "/etc/apt/sources.list", "deb [trusted=yes] "+server.URL+" ./\n")
	r.install("app", "app")
	r.install("bystander", "bystander")
	r.add("bystander", "2", "bystander", "", "")
	r.add("libapp", "1", "lib", "", "")
	bind(t, t.TempDir(), "/home")
	r.add("app", "2", "app", "Depends: libapp\n", "env >/opt/env; touch /home/outside; true")
	r.update()
	r.run("apt-mark", "auto", "app")
	t.Setenv("SECRET", "hunter2")
	host := newHost(t, Service{Name: "web", Exes: []string{"/opt/app/bin/app"}}, Service{Name: "other", Exes: []string{"/opt/bystander/bin/bystander"}})
	i := invoke(t, host, "package_upgrade", "package=app:all")
	p := i.prepare()
	if !slices.Equal(p.Preview.Items, []string{"app 1 -> 2", "libapp 1 (new)"}) || !slices.Equal(p.Services, []string{"web"}) ||
		p.Resolved["package"] != "app" || p.Protected != "" || r.state("app") != "1 installed" {
		t.Fatalf("%+v", p)
	}

	r.add("app", "3", "app", "", "echo it broke; exit 1") // too late for this approval
	r.update()
	result, err := i.execute(p)
	must(t, err)
	var list page[installed]
	invoke(t, host, "package_list").do(&list)
	if want := []installed{{"app", "2", "all", false, ""}, {"bystander", "1", "all", false, ""}, {"libapp", "1", "all", false, ""}}; !slices.Equal(list.Items, want) {
		t.Errorf("%+v", list)
	}
	if env, err := os.ReadFile("/opt/env"); err != nil || strings.Contains(string(env), "hunter2") || exists("/home/outside") || result.Sandbox.Landlock == 0 {
		t.Errorf("its script was not confined: %v %s %+v", err, env, result)
	}
	if auto := r.run("apt-mark", "showauto"); auto != "app\nlibapp" {
		t.Errorf("marked as automatic: %q", auto)
	}
	_, err = i.execute(p)
	refused(t, err, "no longer the approved one")

	result, err = i.execute(i.prepare())
	if refused(t, err, "it broke"); !result.Sandbox.Seccomp {
		t.Errorf("%+v", result)
	}
	_, err = invoke(t, host, "package_upgrade", "package=bystander").try()
	refused(t, err, "would also finish installing app")
}

func TestUpgradeRefusals(t *testing.T) {
	r := newRepository(t)
	for name, program := range map[string]string{"openssh-server": "x", "door": "sshd", "client": "x", "held": "x", "rival": "x", "same": "x"} {
		r.install(name, program)
	}
	r.add("openssh-server", "2", "x", "", "")
	r.add("door", "2", "sshd", "", "")
	r.add("client", "2", "x", "Depends: door (>= 2)\n", "")
	r.add("held", "2", "x", "", "")
	r.add("rival", "2", "x", "Conflicts: same\n", "")
	r.add("same", "0.5", "x", "", "")
	r.add("absent", "1", "x", "", "")
	r.update()
	r.run("apt-mark", "hold", "held")
	host := newHost(t)
	for _, name := range []string{"openssh-server", "door", "client"} {
		if p := invoke(t, host, "package_upgrade", "package="+name).prepare(); p.Protected == "" {
			t.Errorf("%s is not protected", name)
		}
	}
	for args, want := range map[string]string{
		"absent": "unknown installed package", "same-": "unknown installed package", "sam.": "unknown installed package",
		"held": "it is held", "rival": "remove is disabled", "same version=0.5": "downgrade", "same version=9": "not found",
	} {
		_, err := invoke(t, host, "package_upgrade", strings.Fields("package="+args)...).try()
		refused(t, err, want)
	}
	i := invoke(t, host, "package_upgrade", "package=same")
	if result, err := i.execute(i.prepare()); err != nil || !strings.Contains(result.Summary, "no newer") {
		t.Errorf("%+v, %v", result, err)
	}
}

func TestAptOutlivesItsDeadlineAndTheDaemon(t *testing.T) {
	if state := role(); state != "" {
		i := invoke(t, Host{Paths: config.Paths{State: config.Path(state)}}, "package_upgrade", "package=slow")
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_, _ = os.ReadFile("/opt/begun") // a pipe
			cancel()
		}()
		_, err := i.Run(ctx, i.host, i.args, i.prepare().Manifest)
		if refused(t, err, "left to finish"); !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
		return
	}
	r := newRepository(t)
	r.install("slow", "slow")
	r.add("slow", "2", "slow", "", "echo >/opt/begun; timeout 60 cat /opt/proceed; echo still printing")
	r.update()
	must(t, unix.Mkfifo("/opt/begun", 0o600), unix.Mkfifo("/opt/proceed", 0o600))
	state := t.TempDir()
	if out, err := again(t, state).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	must(t, os.WriteFile("/opt/proceed", nil, 0))
	eventually(t, "apt has finished", func() bool {
		history, _ := os.ReadFile("/var/log/apt/history.log")
		return strings.Contains(string(history), "End-Date")
	})
	logs, _ := filepath.Glob(state + "/apt-*.log")
	if got := r.state("slow"); got != "2 installed" || len(logs) != 1 || !strings.Contains(r.run("cat", logs[0]), "still printing") {
		t.Errorf("%s, %q", got, logs)
	}
}
