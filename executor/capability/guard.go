package capability

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sermo/config"
	"sermo/executor/proc"
	"sermo/executor/sandbox"
)

var (
	// systemTrees are protected with all that is in them, and so are their parents.
	systemTrees = strings.Fields(`/bin /boot /dev /efi /etc /lib /lib32 /lib64 /libx32 /nix /proc /run /sbin /snap /sys /usr
		/var/backups /var/db /var/lib /var/mail /var/spool`)
	// keptTrees are protected too, but their parents are not: a walk goes round them.
	keptTrees = strings.Fields("/var/log/audit /var/log/journal /var/cache/debconf /var/cache/bind /var/cache/samba")
	// broadFolders are too broad to be a target, though a folder in them may be one.
	broadFolders = strings.Fields("/home /home/* /root /media /mnt /opt /srv /tmp /var/tmp")

	// vitalPackages keep a host reachable, as do those that hold one of its lifelines.
	vitalPackages = strings.Fields(`openssh-* ssh dropbear* init init-system-helpers systemd systemd-* libsystemd* udev sysvinit* openrc runit*
		dbus dbus-* network-manager ifupdown* docker.io docker-ce* moby-* containerd* runc crun podman cri-o kubelet sermo sermo-*`)
	ownPrograms     = []string{"sermo", "sermod", "sermo-agent"}
	packageManagers = []string{"apt", "apt-get", "dpkg"}
)

// withResolved returns paths, and where those that are behind symlinks lead.
func withResolved(paths ...string) (all []string) {
	for _, p := range paths {
		if p == "" {
			continue
		}
		all = append(all, filepath.Clean(p))
		if resolved, err := filepath.EvalSymlinks(p); err == nil && resolved != p {
			all = append(all, resolved)
		}
	}
	return all
}

// guardFolder returns why nothing may be deleted below a resolved folder, or "".
// It judges every name that a bind mount gives to the folder or to a part of it.
func (h Host) guardFolder(dir string) (reason string, err error) {
	mounts, err := readMounts()
	if err != nil {
		return "", err
	}
	same, inside, err := mounts.aliases(dir)
	if err != nil {
		return "", err
	}
	program, _ := proc.Exe(os.Getpid())
	classes := []struct {
		what    string
		paths   []string
		parents bool
	}{
		{"the system path", withResolved(systemTrees...), true},
		{"the system path", withResolved(keptTrees...), false},
		{"sermo's own", withResolved(string(h.Paths.State), string(h.Paths.Runtime), h.Config, program), true},
	}
	broad := withResolved(broadFolders...)
	for i, name := range slices.Concat([]string{dir}, same, inside) {
		whole, subject := i <= len(same), fmt.Sprintf("%q", dir)
		if !whole {
			subject = "a part of " + subject
		}
		if name != dir {
			subject += fmt.Sprintf(", mounted as %q,", name)
		}
		for _, class := range classes {
			for _, p := range class.paths {
				switch {
				case name == p:
					return fmt.Sprintf("%s is %s %s", subject, class.what, p), nil
				case within(name, p):
					return fmt.Sprintf("%s is in %s %s", subject, class.what, p), nil
				case class.parents && within(p, name):
					return fmt.Sprintf("%s holds %s %s", subject, class.what, p), nil
				}
			}
		}
		if whole && config.MatchesAny(broad, name) {
			return subject + " is a system or home folder; name a folder in it", nil
		}
		if strings.Contains(name+"/", "/.ssh/") {
			return subject + " holds SSH keys", nil
		}
	}
	return "", nil
}

func sameFile(a, b string) bool {
	first, err1 := os.Stat(a)
	second, err2 := os.Stat(b)
	return err1 == nil && err2 == nil && os.SameFile(first, second)
}

// neverSignalled returns why not even an operator may signal a process, or "".
func neverSignalled(p proc.Info) string {
	exe, _ := proc.Exe(p.PID)
	switch {
	case p.PID == 1:
		return "pid 1 is never signalled"
	case p.Kernel:
		return fmt.Sprintf("pid %d is a kernel thread, which is never signalled", p.PID)
	case slices.Contains(ownPrograms, filepath.Base(exe)) || sameFile(fmt.Sprintf("/proc/%d/exe", p.PID), sandbox.Self):
		return fmt.Sprintf("pid %d is sermo itself, which is never signalled", p.PID)
	}
	return ""
}

// guardProcess protects a process by its resolved program, or by the unit that it runs in.
func (k *call) guardProcess(pid int, exe string) {
	name := filepath.Base(exe)
	unit, isUnit := strings.CutSuffix(filepath.Base(string(proc.CgroupOf(pid))), ".service")
	switch {
	case config.IsLifeline(name) || sameFile(exe, "/proc/1/exe"):
		k.protect("pid %d runs %s, which keeps this host reachable", pid, name)
	case isUnit && config.IsLifeline(unit):
		k.protect("pid %d belongs to %s.service, which keeps this host reachable", pid, unit)
	case slices.Contains(packageManagers, name):
		k.protect("pid %d is the package manager, which must not be stopped halfway", pid)
	}
}

// guardPackage protects a package by its name, or by the resolved files that it installed.
func (k *call) guardPackage(name string, files map[string]bool) {
	if config.MatchesAny(vitalPackages, name) {
		k.protect("the package %s keeps this host reachable", name)
	}
	var programs []string
	for file := range files {
		if base := filepath.Base(file); strings.HasSuffix(filepath.Dir(file), "bin") && (config.IsLifeline(base) || slices.Contains(ownPrograms, base)) {
			programs = append(programs, file)
		}
	}
	for _, file := range slices.Concat(mapped(1), mapped(os.Getpid())) {
		if files[file] {
			programs = append(programs, file)
		}
	}
	if len(programs) > 0 {
		k.protect("the package %s holds %q, which keeps this host reachable", name, slices.Min(programs))
	}
}

// mapped returns the program and the libraries that a process has loaded.
func mapped(pid int) (files []string) {
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	for line := range strings.Lines(string(maps)) {
		if about, file, ok := strings.Cut(line, " /"); ok && strings.Contains(about, "xp ") {
			files = append(files, "/"+strings.TrimSuffix(strings.TrimSpace(file), " (deleted)"))
		}
	}
	return files
}
