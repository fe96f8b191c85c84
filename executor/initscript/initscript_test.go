package initscript

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRead(t *testing.T) {
	const (
		native = "#!/sbin/openrc-run\ncommand=/bin/srv\n"
		plain  = "#!/bin/sh\nC=/usual\n"
		guard  = "[ -r DIR/conf.d/a ] && . DIR/conf.d/a\n"
		start  = "\nstart-stop-daemon --start --pidfile $(cat /p) --exec /bin/srv -- -c $C"
	)
	for _, test := range []struct{ script, settings, want string }{
		{native + `: ${C:=/usual}; command_args="-c $C"`, "", "[/bin/srv -c /usual]"},
		{native + `command_args="-c '${C:-/usual}'"`, `C="/${RC_SVCNAME}  b"`, "[/bin/srv -c /a b]"},
		{native + "supervisor=supervise-daemon command_args_foreground=-F command_user=u:g directory=/d", "export X=1", "[/bin/srv -F] u /d map[X:1] [g]"},
		{native + "start() {" + start + "\n}", "C=/a", "[/bin/srv -c /a]"},
		{plain + guard + start, "C=/a # b", "[/bin/srv -c /a]"},
		{plain + "if test -f DIR/conf.d/a; then . DIR/conf.d/a; fi\n[ -z \"$2\" ] || C=\"$C $2\"" + start, "C=/a", "[/bin/srv -c /a]"},
		{plain + "f() {" + start + " --; }\n" + guard, "set -a; C=/a", "[/bin/srv -c /a --]   map[C:/a]"},
		{plain + "start-stop-daemon --start --test --exec /bin/srv" + start + start, "", "[/bin/srv -c /usual]"},
		{plain + "command . DIR/conf.d/a" + start, "C=/a", "[/bin/srv -c /a]"},
		{"#!/bin/bash\nsource DIR/conf.d/a" + start, "C=/a", "[/bin/srv -c /a]"},
		{plain + guard + `. /lib/lsb/init-functions; export PATH="$PATH:/sbin" HOME=/h` + start, "ulimit -n 9 2>/dev/null", "/usual]   map[HOME:/h]"},

		{native + `command_args="-c $C"`, "C=$(hostname)", "value of $command_args"},
		{native + `command_args='-c $(hostname)'`, "", "value of a command's output"},
		{native + `start_pre() { command_args="-c /b"; }`, "", "value of $command_args"},
		{native + "chroot=/jail", "", "chroot"},
		{native + "supervisor=s6", "", "supervisor"},
		{native + "start() { /bin/srv; }", "", "does not give the server"},
		{plain + guard + start, "if [ -e /b ]; then C=/b; fi", "value of $C"},
		{plain + guard + start, "for C in /a /b; do :; done", "line 1 of"},
		{plain + guard + start, "C=$HOSTNAME", "value of $C"},
		{plain + guard + start, "eval C=/a", "line 1 of"},
		{plain + guard + start, "export $(grep -v '^#' /srv/env | xargs)", "line 1 of"},
		{plain + guard + start, `export "C=/a"`, "line 1 of"},
		{plain + guard + start, "C=/a\n[ -e /b ] && return\nC=/b", "line 2 of"},
		{plain + guard + start, "command . /dev/null", "line 1 of"},
		{plain + guard + start, "C=/a\nC=/b &", "line 2 of"},
		{plain + guard + start, ". /usr/lib/sermo-has-no-such.env", "no such file"},
		{plain + guard + start, "export EDGE=$(cat /srv/edge)", "value of $EDGE"},
		{plain + guard + start, "EDGE=1; [ -e /b ] && export EDGE", "value of $EDGE"},
		{plain + guard + start, "set -a; EDGE=`id`; set +a", "value of $EDGE"},
		{native + "start_pre() { export EDGE=1; }", "", "value of $EDGE"},
		{plain + "eval C=/a" + start, "", "eval"},
		{plain + `export "C=/a"` + start, "", "more than names"},
		{plain + "command export C=/a" + start, "", "uses export"},
		{plain + "C=/a export B=1" + start, "", "uses export"},
		{plain + guard + start, "C=/a export B=1", "line 1 of"},
		{plain + "cat <<E\n\\\nE\nC=/a" + start, "", "end of the heredoc"},
		{plain + "C=/a &" + start, "", "value of $C"},
		{plain + "C=/a :" + start, "", "value of $C"},
		{plain + "source DIR/conf.d/a" + start, "C=/a", "value of $C"},
		{plain + guard + start, ". $(echo /b)", "it sources"},
		{plain + guard + start, ". DIR/conf.d/a", "it sources"},
		{plain + guard + start, "C='", "closing quote"},
		{plain + "[ -e /b ] && . DIR/conf.d/a" + start, "C=/a", "value of $C"},
		{plain + "unset C; [ -e /b ] && : ${C:=/b}" + start, "", "value of $C"},
		{plain + start + "\nC=/later", "", "value of $C"},
		{plain + start + start + "2", "", "several ways"},
		{plain + "start-stop-daemon --start $(more) --exec /bin/srv", "", "value of a command's output"},
	} {
		dir := t.TempDir()
		for file, text := range map[string]string{dir + "/init.d/a": test.script, dir + "/conf.d/a": test.settings} {
			_ = os.Mkdir(filepath.Dir(file), 0o755)
			if err := os.WriteFile(file, []byte(strings.ReplaceAll(text, "DIR/", dir+"/")), 0o755); err != nil {
				t.Fatal(err)
			}
		}
		l := Read(dir+"/init.d/a", nil, func(program string) bool { return program == "/bin/srv" })
		got := fmt.Sprintln(l.Command, l.Runs.User, l.Runs.Dir, l.Runs.Env, l.Runs.Groups)
		if l.Err != nil {
			got = l.Err.Error()
		}
		if !strings.Contains(got, test.want) || l.Usual {
			t.Errorf("%s\nwith %s\ngives %s\nwant %s", test.script, test.settings, got, test.want)
		}
	}
}
