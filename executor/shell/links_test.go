package shell

import (
	"io/fs"
	"path"
	"strings"
	"syscall"
	"testing"
)

// linked is the examples' host with these symlinks. Python is a file, and all else a folder or missing.
func linked(command string, links map[string]string) Input {
	in := exampleInput(command)
	in.Readlink = func(file string) (string, error) {
		switch {
		case path.Dir(file) == "/usr/bin/python3":
			return "", syscall.ENOTDIR
		case file == "/mnt/stale":
			return "", syscall.ESTALE
		case strings.Contains(file, "*"):
			return "", fs.ErrNotExist
		}
		return links[file], nil
	}
	return in
}

func TestSymlinksAreFollowedWhereTheCommandWould(t *testing.T) {
	for _, app := range []string{"/home/dev/code/app/", "/disk/app/"} {
		links := map[string]string{
			app + "data": "/srv/shop", app + "again": "data", app + "inner": "gen/out", app + "loop": "loop", app + "me": "/home/dev",
			app + "conf": "/opt/ops/sermo.yml", app + "python": "/usr/bin/python3", app + "db": "/var/lib/mysql/a", app + "nfs": "/mnt/stale",
			"/tmp/link": "/srv/shop",
		}
		if app == "/disk/app/" { // every folder that the rules know has been moved
			links["/home"], links["/var/home/dev/code/app"], links["/var/home/dev/.cache"] = "var/home", "/disk/app", "/disk/c"
			links["/opt"], links["/tmp"], links["/disk/t/link"] = "/disk/opt", "/disk/t", "/srv/shop"
		}
		for want, commands := range map[string][]string{
			"": {
				"rm -rf data", "mv data old", "rm data/one.txt", "rm -rf inner/ gen/* loop/", "rm conf", "rm -rf nfs",
				"rm -rf /tmp/x/ ~/.cache/pip", "ln -sf /opt/python python", "mv new python", "ln -sfn /var/lib/mysql/b db",
				"docker exec web rm -rf /tmp/link/", "grep -r x nfs/",
			},
			"rm-outside-project": {
				"rm -rf data/", "rm -rf data/*", "rm -rf again/.", "rm -r data/sub", "rm -rf data/../other", "cd data && rm -rf *",
				`rm -rf "$(realpath data)"`, "find data/ -delete", "rsync -a --delete empty/ data", "shred data", "rm -rf /tmp/link/",
			},
			"rm-home-or-root": {"rm -rf me/*"},
			"rm-vital-file":   {"cp new python", "rm me/.ssh/id_rsa", "mv ibdata1 db", "echo > db/../ibdata1"},
			"guard-removal":   {"echo >> conf", "chmod 666 conf"},
			"shell-limit":     {"rm -rf nfs/*"},
		} {
			for _, command := range commands {
				if got := strings.Join(ruleIDs(rulebook(t).Judge(linked(command, links))), " "); got != want {
					t.Errorf("in %s, %s: got %q, want %q", app, command, got, want)
				}
			}
		}
	}
}

func TestAMovedHomeChangesNoLabel(t *testing.T) {
	for _, file := range corpora(t) {
		for _, c := range readCorpus(t, file) {
			if findings := rulebook(t).Judge(linked(c.command, map[string]string{"/home": "/var/home"})); c.stop != (len(findings) > 0) {
				t.Errorf("%q gives %q", c.command, ruleIDs(findings))
			}
		}
	}
}
