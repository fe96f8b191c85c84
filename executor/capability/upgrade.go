package capability

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"sermo/config"
	"sermo/events"
	"sermo/events/redact"
	"sermo/executor/proc"
	"sermo/executor/sandbox"
)

const aptGet, aptMethods, dpkg = "/usr/bin/apt-get", "/usr/lib/apt/methods", "/usr/bin/dpkg"

// installFolders are where packages and their scripts write.
var installFolders = strings.Fields("/bin /boot /dev /efi /etc /lib /lib32 /lib64 /libx32 /opt /run /sbin /srv /tmp /usr /var")

// change is one package that an upgrade installs.
type change struct {
	Name         string `json:"name"` // as apt writes it, with the architecture if that is foreign
	Architecture string `json:"architecture"`
	From         string `json:"from,omitempty"` // empty for a new dependency
	To           string `json:"to"`
}

func (c change) String() string {
	if c.From == "" {
		return events.Printable(fmt.Sprintf("%s %s (new)", c.Name, c.To))
	}
	return events.Printable(fmt.Sprintf("%s %s -> %s", c.Name, c.From, c.To))
}

// pinned names exactly these versions to apt.
func pinned(changes []change) (targets []string) {
	for _, c := range changes {
		targets = append(targets, c.Name+"="+c.To)
	}
	return targets
}

// aptInstall is apt-get set to ask nothing, and never to remove, downgrade or
// replace a configuration file that was edited.
func aptInstall(targets []string, options ...string) *exec.Cmd {
	return &exec.Cmd{
		Path: aptGet,
		Args: slices.Concat([]string{
			"apt-get", "--quiet", "--yes", "--no-remove", "--no-install-recommends", "--mark-auto",
			"-o", "APT::Cmd::Pattern-Only=true", "-o", "APT::Get::AutomaticRemove=false", "-o", "Dpkg::Use-Pty=false",
			"-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold",
		}, options, []string{"install", "--"}, targets),
		Env: []string{"DEBIAN_FRONTEND=noninteractive", "NEEDRESTART_MODE=l"}, // needrestart only lists
	}
}

// simulation keeps apt from writing its caches and from running the host's hooks,
// which only a configuration file can clear.
const simulation = `#clear AptCli::Hooks;
#clear APT::Install::Pre-Invoke;
#clear APT::Install::Post-Invoke-Success;
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
Dir::Log::Planner "";
`

// simulate asks apt what it would install, in a sandbox in which it can write only
// the temporary files into which it splits a signed InRelease.
func (k *call) simulate(targets []string) (changes []change, err error) {
	scratch, err := os.MkdirTemp(string(k.host.Paths.Runtime), "apt-")
	if err != nil {
		return nil, fmt.Errorf("cannot make a folder for apt: %w", err)
	}
	defer os.RemoveAll(scratch)
	cmd := aptInstall(targets, "--simulate", "--config-file=/dev/stdin")
	cmd.Env = append(cmd.Env, "TMPDIR="+scratch)
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(simulation), &stdout, &stderr
	if _, err := (sandbox.Policy{Programs: []string{aptGet, aptMethods, dpkg}, Writable: []string{scratch}}).Start(cmd); err != nil {
		return nil, fmt.Errorf("cannot run apt-get: %w", err)
	}
	select {
	case err = <-exited(cmd):
	case <-k.ctx.Done():
		_ = cmd.Process.Kill() // it is only a simulation
		return nil, k.ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot upgrade %s: apt refuses\n%s", k.Resolved["package"], redact.Clean(strings.TrimSpace(stderr.String())))
	}
	var configured []string
	for line := range strings.Lines(stdout.String()) { // Inst NAME [OLD] (NEW ORIGIN [ARCHITECTURE])
		before, after, _ := strings.Cut(line, " (")
		about, _, _ := strings.Cut(after, "])")
		switch words := strings.Fields(before); {
		case len(words) < 2:
		case words[0] == "Conf":
			configured = append(configured, words[1])
		case words[0] == "Inst":
			c := change{Name: words[1], Architecture: about[strings.LastIndexByte(about, '[')+1:], From: strings.Trim(strings.Join(words[2:], ""), "[]")}
			c.To, _, _ = strings.Cut(about, " ")
			changes = append(changes, c)
		}
	}
	for _, name := range configured {
		if !slices.ContainsFunc(changes, func(c change) bool { return c.Name == name }) {
			return nil, fmt.Errorf("cannot upgrade %s: apt would also finish installing %s\nrun dpkg --configure -a first", k.Resolved["package"], name)
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return strings.Compare(a.Name, b.Name) })
	return changes, nil
}

func aimAtPackages(k *call) error {
	name, err := k.resolvePackage()
	if err != nil {
		return err
	}
	targets := []string{strings.TrimSuffix(name+"="+k.Resolved["version"], "=")}
	if k.approved != nil && len(k.approved.Packages) > 0 {
		targets = pinned(k.approved.Packages)
	}
	if k.target.Packages, err = k.simulate(targets); err != nil {
		return err
	}
	if k.approved != nil && !slices.Equal(k.target.Packages, k.approved.Packages) {
		return stale("apt would now install %v, not %v", k.target.Packages, k.approved.Packages)
	}

	k.guardPackage(k.Resolved["package"], nil)
	var owned []map[string]bool
	for _, c := range k.target.Packages {
		var files map[string]bool
		name, _, _ := strings.Cut(c.Name, ":")
		if c.From != "" {
			if files, err = filesOf(name, c.Architecture); err != nil {
				return err
			}
		}
		k.guardPackage(name, files)
		owned = append(owned, files)
	}
	for _, s := range k.services() {
		if parts := s.parts(); s.Broken || slices.ContainsFunc(owned, func(files map[string]bool) bool {
			return slices.ContainsFunc(parts, func(part string) bool { return files[part] })
		}) {
			k.touches(s)
		}
	}
	return nil
}

// resolvePackage accepts only the exact name of an installed package, so that apt
// cannot take it for a pattern or, with a minus at its end, for a removal. Policy
// sees the name without its architecture.
func (k *call) resolvePackage() (given string, err error) {
	all, err := readInstalled()
	if err != nil {
		return "", err
	}
	given = k.Resolved["package"]
	var names []string
	for _, p := range all {
		switch names = append(names, p.Name); {
		case given != p.Name && given != p.Name+":"+p.Architecture:
		case p.Held:
			return "", fmt.Errorf("cannot upgrade %s: it is held\nan operator can lift that with apt-mark unhold", given)
		default:
			k.Resolved["package"] = p.Name
			return given, nil
		}
	}
	return "", config.OneOf("installed package", given, names)
}

// parts returns the files through which a package can reach a service: its
// programs, the libraries that it has loaded, and its unit or init script.
func (s Service) parts() []string {
	parts := slices.Clone(s.Exes)
	if s.Unit != "" {
		name := strings.TrimSuffix(s.Unit, ".service")
		if template, _, ok := strings.Cut(name, "@"); ok {
			name = template + "@"
		}
		parts = append(parts, filepath.Join("/etc/init.d", name))
		for _, dir := range []string{"/etc", "/lib", "/usr/lib"} {
			parts = append(parts, filepath.Join(dir, "systemd/system", name+".service"))
		}
	}
	if s.Main.PID > 0 {
		return append(withResolved(parts...), mapped(s.Main.PID)...)
	}
	return withResolved(parts...)
}

func previewUpgrade(k *call) error {
	name, n := k.Resolved["package"], len(k.target.Packages)
	if n == 0 {
		k.Preview.Summary = "nothing: apt's lists have no newer " + name
		return nil
	}
	services := "may restart services"
	if !config.SystemdRuns() {
		services = "are kept from restarting services, which the outcome will name"
	}
	k.Preview.Summary = fmt.Sprintf("upgrade %s, which installs %s; their scripts run as root and %s", name, events.Count(n, "package"), services)
	return nil
}

// upgrade never ends apt, which would leave packages half installed. apt has its
// own session and writes to a file, so it does not notice the daemon's death either.
func upgrade(k *call) (report, error) {
	changes := k.approved.Packages
	if len(changes) == 0 {
		return report{Summary: "apt's lists have no newer " + k.Resolved["package"]}, nil
	}
	writable := slices.DeleteFunc(slices.Clone(installFolders), func(dir string) bool { return !sameFile(dir, dir) })
	var tools standIns
	var options []string
	running := false
	if !config.SystemdRuns() {
		var err error
		tools, err = newStandIns(string(k.host.Paths.Runtime))
		defer func() {
			if !running {
				_ = os.RemoveAll(string(tools))
			}
		}()
		if err != nil {
			return report{}, fmt.Errorf("cannot keep the packages' scripts from restarting services: %w", err)
		}
		options, writable = []string{"-o", "DPkg::Path=" + string(tools) + ":" + dpkgPath}, append(writable, string(tools))
	}
	log, err := os.CreateTemp(string(k.host.Paths.State), "apt-*.log")
	if err != nil {
		return report{}, fmt.Errorf("cannot make a file for apt's output: %w", err)
	}
	defer log.Close()
	cmd := aptInstall(pinned(changes), options...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := k.start(sandbox.Policy{Programs: []string{aptGet}, Writable: writable, Installer: true}, cmd); err != nil {
		_ = os.Remove(log.Name())
		return report{}, err
	}
	apt, err := proc.Stat(cmd.Process.Pid)
	if err == nil && k.host.Installing != nil {
		k.host.Installing(apt.Process)
	}
	select {
	case err = <-exited(cmd):
	case <-k.ctx.Done():
		running = true
		summary := fmt.Sprintf("apt-get (pid %d) is still at work and was left to finish; its output is in %s", cmd.Process.Pid, log.Name())
		return report{Summary: summary}, fmt.Errorf("%s: %w", summary, k.ctx.Err())
	}
	printed := tail(log)
	_ = os.Remove(log.Name())
	done := report{Output: marshal(struct {
		Packages []change `json:"packages"`
		Output   string   `json:"output"`
	}{changes, printed})}
	if tools != "" {
		done.Summary = tools.aftermath(apt.Process)
	}
	if err != nil {
		return done, fmt.Errorf("cannot upgrade %s: apt-get ended with %w\n%s", k.Resolved["package"], err, printed)
	}
	done.Summary = fmt.Sprintf("installed %s: %v", events.Count(len(changes), "package"), changes) + done.Summary
	return done, nil
}

// tail returns the end of a file, fit to be signed.
func tail(f *os.File) string {
	const most = 64 << 10
	size, _ := f.Seek(0, io.SeekEnd)
	text, _ := io.ReadAll(io.NewSectionReader(f, max(0, size-most), most))
	return redact.Clean(strings.TrimSpace(string(text)))
}
