package config

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// initSystem is systemd or OpenRC, as far as its files tell. Names are resolved
// without asking it, so that checking a configuration needs no daemon of any kind.
type initSystem string

const (
	systemd initSystem = "unit" // as the back ends are called
	openRC  initSystem = "openrc"
)

// SystemdRuns reports whether systemd runs this host, as sd_booted(3) does.
func SystemdRuns() bool { return exists("/run/systemd/system") }

// hostInit returns the init system that runs this host. If none does, as in an
// image being built, it returns systemd and false.
func hostInit() (system initSystem, running bool) {
	if SystemdRuns() {
		return systemd, true
	}
	if exists("/run/openrc/softlevel") {
		return openRC, true
	}
	return systemd, false
}

// unitFolders is systemd's search path, in order; see systemd.unit(5).
var unitFolders = []string{
	"/etc/systemd/system.control", "/run/systemd/system.control", "/run/systemd/transient", "/run/systemd/generator.early",
	"/etc/systemd/system", "/etc/systemd/system.attached", "/run/systemd/system", "/run/systemd/system.attached",
	"/run/systemd/generator", "/usr/local/lib/systemd/system", "/lib/systemd/system", "/usr/lib/systemd/system",
	"/run/systemd/generator.late",
}

// InitScripts is the folder of OpenRC's scripts.
const InitScripts = "/etc/init.d"

// A job is a unit or an init script. A systemd service is named without ".service".
type job struct {
	system initSystem
	name   string
}

var (
	otherUnitTypes   = []string{".socket", ".timer", ".path"}
	refusedUnitTypes = []string{".target", ".mount", ".automount", ".swap", ".device", ".slice", ".scope"}
)

// file is the job's name as its init system spells it.
func (j job) file() string {
	if j.system == openRC || slices.Contains(otherUnitTypes, filepath.Ext(j.name)) {
		return j.name
	}
	return j.name + ".service"
}

// check refuses a name that could pass for an option or a path, and all that
// would act on the host as a whole.
func (j job) check() error {
	plain := j.name
	if j.system == systemd {
		plain = strings.NewReplacer(":", "_", `\x`, "_").Replace(plain)
	}
	switch ext := filepath.Ext(j.name); {
	case CheckName(plain) != nil || strings.HasSuffix(j.name, "@"):
		return fmt.Errorf("%q is not the name of a unit or an init script", j.name)
	case slices.Contains(refusedUnitTypes, ext):
		return fmt.Errorf("%s is a %s, and sermo acts only on services, sockets, timers and paths", j.name, ext[1:])
	case MatchesAny(hostWide, strings.TrimSuffix(j.name, ".sh")):
		return fmt.Errorf("%s would take the whole host down, and is no service", j.name)
	}
	return nil
}

var hostWide = []string{
	"systemd-reboot", "systemd-soft-reboot", "systemd-poweroff", "systemd-halt", "systemd-kexec", "systemd-exit",
	"systemd-suspend*", "systemd-hibernate*", "systemd-hybrid-sleep", "systemd-factory-reset*", "system-update-cleanup",
	"initrd-*", "emergency", "rescue", "reboot", "halt", "poweroff", "single", "rc", "rcS", "killprocs", "sendsigs",
	"umountfs", "umountroot", "mount-ro",
}

// locate follows aliases to the real job, and returns its file if it has one.
func (j job) locate() (actual job, file string) {
	if j.system == openRC { // a link there is a service of its own, as net.eth0 is
		file = filepath.Join(InitScripts, j.name)
		if info, err := os.Stat(file); err != nil || info.IsDir() || info.Mode()&0o111 == 0 {
			file = ""
		}
		return j, file
	}
	for range 8 {
		template, instance, templated := strings.Cut(strings.TrimSuffix(j.file(), filepath.Ext(j.file())), "@")
		if file = findUnit(j.file()); file == "" && templated {
			file = findUnit(template + "@" + filepath.Ext(j.file()))
		}
		target, err := os.Readlink(file)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(file), target)
		}
		alias := strings.TrimSuffix(strings.Replace(filepath.Base(target), "@.", "@"+instance+".", 1), ".service")
		if alias == j.name || !slices.Contains(unitFolders, filepath.Dir(target)) { // masked, or linked in from elsewhere
			break
		}
		j.name = alias
	}
	return j, file
}

func findUnit(name string) string {
	for _, dir := range unitFolders {
		if exists(dir + "/" + name) {
			return dir + "/" + name
		}
	}
	return ""
}

// installed lists the names of the jobs that match a pattern.
func (system initSystem) installed(pattern string) (names []string) {
	folders := unitFolders
	if system == openRC {
		folders = []string{InitScripts}
	}
	for _, dir := range folders {
		files, _ := filepath.Glob(dir + "/" + job{system, pattern}.file())
		for _, file := range files {
			if name := strings.TrimSuffix(filepath.Base(file), ".service"); !strings.HasSuffix(name, "@") {
				names = append(names, name)
			}
		}
	}
	return names
}

// active reports whether the init system has the job down as started.
func (j job) active() bool {
	if j.system == openRC {
		return exists("/run/openrc/started/" + j.name)
	}
	return exists("/run/systemd/units/invocation:" + j.file())
}

// inUse tells an instance that the host knows from a misspelt one, which its
// template would take just as well.
func (j job) inUse() bool {
	if j.active() || slices.ContainsFunc(clusters(), func(c cluster) bool { return "postgresql@"+c.name == j.name }) {
		return true
	}
	return slices.ContainsFunc(unitFolders, func(dir string) bool {
		wanted, _ := filepath.Glob(dir + "/*.wants/" + j.file())
		return wanted != nil || exists(dir+"/"+j.file()) || exists(dir+"/"+j.file()+".d")
	})
}

var errNotInstalled = errors.New("not installed")

// resolve returns the job that really runs the server that j names. If there is
// none, it returns j with errNotInstalled.
func (j job) resolve() (job, error) {
	j.name = strings.TrimSuffix(j.name, ".service")
	if err := j.check(); err != nil {
		return j, err
	}
	actual, file := j.locate()
	if file != "" {
		if err := actual.check(); err != nil {
			return j, err
		}
		return actual.underUmbrella(file)
	}
	p := profileOf(j.name)
	if p == nil || j.name != p.name && !slices.Contains(p.Aliases, j.name) && !slices.Contains(p.Units, j.name) {
		return j, errNotInstalled
	}
	var names []string
	for _, pattern := range p.Units {
		for _, name := range j.system.installed(pattern) {
			if actual, file := (job{j.system, name}).locate(); file != "" {
				names = append(names, actual.name)
			}
		}
	}
	slices.Sort(names)
	switch names = slices.Compact(names); len(names) {
	case 0:
		return j, errNotInstalled
	case 1:
		return job{j.system, names[0]}.resolve()
	}
	return j, several(j.name, names)
}

func several(name string, choices []string) error {
	return fmt.Errorf("%s could be any of %s here; name the one that you mean", name, strings.Join(choices, ", "))
}

// underUmbrella looks through the units that Debian has only for starting others.
// Acting on one would pass by the checks and locks of the servers below it.
func (j job) underUmbrella(file string) (job, error) {
	if j.system != systemd || j.name != "postgresql" && j.name != "postfix" {
		return j, nil
	}
	if text, _ := os.ReadFile(file); !bytes.Contains(text, []byte("\nExecStart=/bin/true\n")) {
		return j, nil
	}
	if j.name == "postfix" {
		return job{systemd, "postfix@-"}, nil
	}
	names := startedClusters()
	switch len(names) {
	case 0:
		return j, errors.New("postgresql has no cluster here; pg_createcluster makes one")
	case 1:
		return job{systemd, names[0]}, nil
	}
	return j, several(j.name, names)
}
