package shell

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
)

// linkedHost has these symlinks. Python is a file, the project has no "new" or "shop", "huge" has no end of files, and all else is a folder.
type linkedHost map[string]string

func (h linkedHost) Readlink(file string) (string, error) {
	switch {
	case strings.HasPrefix(file, "/usr/bin/python3/"):
		return "", syscall.ENOTDIR
	case file == "/mnt/stale":
		return "", syscall.ESTALE
	case strings.ContainsAny(file, "*"+someName) || words{"*/app*/new*", "*/app*/shop*"}.match(file):
		return "", fs.ErrNotExist
	}
	return h[file], nil
}

func (h linkedHost) ReadDir(dir string, limit int) ([]fs.DirEntry, error) {
	tree := fstest.MapFS{"file": {}}
	if path.Base(dir) == "huge" {
		one, err := tree.ReadDir(".")
		return slices.Repeat(one, limit), err
	}
	for link := range h {
		if name, ok := strings.CutPrefix(link, dir+"/"); ok {
			tree[name] = &fstest.MapFile{Mode: fs.ModeSymlink}
		}
	}
	return tree.ReadDir(".")
}

func linked(command string, links linkedHost) Input {
	in := exampleInput(command)
	in.Files = links
	return in
}

func expectRules(t *testing.T, links linkedHost, cases map[string][]string) {
	t.Helper()
	for want, commands := range cases {
		for _, command := range commands {
			if got := strings.Join(ruleIDs(rulebook(t).Judge(linked(command, links))), " "); got != want {
				t.Errorf("%s: got %q, want %q", command, got, want)
			}
		}
	}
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
		expectRules(t, links, map[string][]string{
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
		})
	}
}

func TestSymlinksThatThePathDoesNotName(t *testing.T) {
	const app = "/home/dev/code/app/"
	expectRules(t, linkedHost{
		app + "out/data": "/srv/shop", app + "out/inner": "../gen", app + "out/up": ".", app + "dot/.data": "/srv/shop",
		app + "deep/a/b/data": "/srv/shop", app + "etc/sermo.yml": "/opt/ops/sermo.yml", app + "[id]/data": "/srv/shop",
		app + "safe/self": ".", app + "safe/python": "/usr/bin/python3", app + "sys/a/conf": "/etc", app + "twin/twin": "/srv/shop",
	}, map[string][]string{
		"": {
			"rm -rf out/*", "rm -rf out/i*/", "rm -rf out/[!d]*/", "rm -rf out/*/node_modules", "rm -rf dot/*/", "rm -rf deep/**/", "rm etc/*",
			"rm -rf safe/*/", "find -L safe -delete", "find deep -delete", "find -L huge -name x", "rm -rf huge/*", "ssh web rm -rf /tmp/*/x",
			"(shopt -s dotglob); rm -rf dot/*/", "cd out/data && cd .. && rm -rf old", "set -P; cd -L out/data/.. && rm -rf old",
			"ln -s /srv/shop new && rm -rf new", "ln -s /srv/shop gen && rm -rf gen/*", "ln -sfn ../gen out/data && rm -rf out/data/",
			"cp -rL out/data new; rm -rf new/", "cp -rL out new; rm -rf new/data/", "mv out new; rm -rf new new/data new/inner/",
			"cp -a out/up/ new; cp -a new out/new; rm -rf out/new",
			"cp -a safe new && ln -sf /srv/shop new && rm -rf new/x", "rm -rf gen; mkdir gen; ln -s /srv/shop gen; rm -rf gen/*",
			"rm -rf gen && mkdir -p gen/lib && ln -s /srv/shop gen && rm -rf gen/tmp",
			"rm -rf *.o; ln -s /srv/shop gen; rm -rf gen/*", "rm -rf gen/*; ln -s /srv/shop gen/.a; rm -rf gen/.a/*", "rm -rf gen/*; ln -s /srv/shop gen; rm -rf gen/tmp",
			"rm -rf g*; mkdir gen; ln -s /srv/shop gen; rm -rf gen/tmp", "find . -name '*.pyc' -delete; ln -s /srv/shop gen; rm -rf gen/tmp",
			"rm -rf gen; mkdir -p gen/lib; ln -s /srv/shop gen/lib; rm -rf gen/lib/tmp", `d=$(mktemp -d); cp -a out "$d"; rm -rf "$d"`,
			"find gen -mindepth 1 -delete && ln -s /srv/shop gen && rm -rf gen/*", "find gen -type l -delete; ln -s /srv/shop gen/lib; rm -rf gen/lib/tmp",
			"find gen -type f -delete; ln -s /srv/shop gen; rm -rf gen/tmp", "rm -f gen/*; ln -s /srv/shop gen/lib; rm -rf gen/lib/tmp",
			"rm -rf gen; make; cd gen/lib; ln -s /srv/shop .; rm -rf tmp",
			"chown -R nobody sys", "chown -RL nobody safe",
		},
		"rm-outside-project": {
			"rm -rf out/*/", "rm -rf out/*/*", "rm -rf o?t/[a-d]ata/old", "rm -rf out/[!i]*/", "rm -rf out/[[:alpha:]]*/", "rm -rf out/@(data|x)/",
			`for d in out/*/; do rm -rf "$d"; done`, "cd out/d* && rm -rf *", "cd '[id]' && rm -rf d*/", "shred out/d*", "truncate -s0 out/*/*",
			"rm -rf dot/.*/", "shopt -s dotglob; rm -rf dot/*/", "shopt -s globstar; rm -rf deep/**/old", `rm -rf "$(realpath out/d*)"`,
			"find -L deep -delete", "find deep -follow -name '*.log' -exec rm {} +", "find -L dot -type f | xargs rm",
			"cd -P out/data/.. && rm -rf old", "cd out/data && cd -P .. && rm -rf old", "cd -P out/d* && cd .. && rm -rf old",
			"set -eP; cd out/data; cd ..; rm -rf old", "set -o physical; cd out/data/..; rm -rf old", "env -C out/data/.. rm -rf old",
			`cd out/data && rm -rf "$(pwd -P)"`, "cd out/data/../new && rm -rf old",
			"ln -s /srv/shop new && rm -rf new/", "ln -s /srv/shop && rm -rf shop/*", "ln -s /srv/shop gen/ && rm -rf gen/shop/",
			"mkdir new && ln -s /srv/shop new/a && rm -rf n*/*/", "mv out/data new && rm -rf new/", "ln -sr ../other new/a && rm -rf new/a/",
			"test -e out/data || ln -sn /tmp/x out/data; rm -rf out/data/", "cp -a out/data new; rm -rf new/",
			"cp -a out new && rm -rf new/data/", "mv deep new/ && rm -rf n*/a/*/d*/", "mv out new; mv new newer; rm -rf newer/*/",
			"mv out new; mv deep new; find -L new/deep -delete", "cp -a out/. new; cd new/data; rm -rf *",
			"mkdir -p new/a && mv -t new/a out && rm -rf new/a/out/data/", "cp -a out/* new && rm -rf new/data/", "cp -RH out new; rm -rf new/data/",
			"cp -a out new && ln -sf src new && rm -rf new/data/", "cp -a out new && mv safe/self new && rm -rf new/data/",
			"mv out new && ln -sf /tmp/x new && rm -rf new/data/", "rm -rf new; cp -a out new; ln -s src new; rm -rf new/data/",
			"rm -rf gen/ && ln -s /srv/shop gen && rm -rf gen/*", "rmdir gen && ln -sfn /srv/shop gen && rm -rf gen/*",
			"mv gen old && ln -s /srv/shop gen && rm -rf gen/*", "unlink out/inner; ln -s /srv/shop out/inner; rm -rf out/inner/",
			"ln -s /tmp/x new; rm new; ln -s /srv/shop new; rm -rf new/*",
			"test -d x && rm out/data; ln -s ../gen out/data; rm -rf out/data/", "cp -a o*/data new/ && rm -rf new/data/",
			"mv twin new && rm -rf new/twin/", "cp -a safe new && ln -s /srv/shop new/safe && rm -rf new/safe/",
			"cp -a safe new && ln -s /srv/shop new && rm -rf new/shop/", "cp -a de*/a new && rm -rf new/b/data/",
			"rm -rf g*; ln -s /srv/shop gen; rm -rf gen/*", "rm -rf out/*; ln -s /srv/shop out/inner; rm -rf out/inner/",
			"rm -rf gen && mkdir gen && ln -s /srv/shop gen/lib && rm -rf gen/lib/*", "mv gen old; mkdir gen; ln -s /srv/shop gen/lib; rm -rf gen/lib/",
			"find gen -delete; ln -s /srv/shop gen; rm -rf gen/*", "find out -type l -delete; ln -s /srv/shop out/inner; rm -rf out/inner/",
			"rm -f out/i*; ln -s /srv/shop out/inner; ln -s ../gen out/inner; rm -rf out/inner/",
			"mkdir gen/lib; rm -rf gen/l*; ln -s /srv/shop gen/lib; rm -rf gen/lib/", "find out -type f -delete; ln -s ../gen out; rm -rf out/data/",
			"rm -rf new; cp -a out new; ln -s ../gen new/data; rm -rf new/data/",
			"find out -type f -delete; ln -sf ../gen out/data; rm -rf out/data/*", "test -d x && rm -f out/*; ln -sf ../gen out/data; rm -rf out/data/*",
			`rm -f out/*; ln -s ../gen out/data; rm -rf "$(realpath out/data)"`, "rm -rf gen/*; ln -s /srv/lib gen/; rm -rf gen/lib/*",
			"rm -f out/*; ln -s ../gen out/data; test -d x && rm out/data; ln -s ../gen out/data; rm -rf out/data/",
			"rm -rf gen/*; cd gen; ln -s /srv/lib .; rm -rf lib/*", "rm -rf gen; mkdir gen; cp -r src gen/; ln -s /srv/shop gen/lib; rm -rf gen/lib/*",
			"find gen -mindepth 1 -delete; ln -s /srv/shop gen; rm -rf gen/shop/", "rm -rf gen; tar xf a; ln -s /srv/shop gen/lib; rm -rf gen/lib/shop/",
			`d=$(mktemp -d); cp -a out "$d"; rm -rf "$d"/out/data/`, `d=$(mktemp -d); ln -s /srv/shop "$d/a"; rm -rf "$d"/a/*`,
			"cp -a out/. new && cp -a safe/. new && rm -rf new/data/", "cp -a safe/. . && mv out new && rm -rf new/data/",
		},
		"rm-permissions": {"chown -RL nobody sys"},
		"guard-removal":  {"chmod 666 etc/*", "tee e*/*.yml"},
		"shell-limit":    {"rm -rf huge/*/", "find -L huge -delete"},
	})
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
