package initscript

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// What the generated files are made of. NAME, WORD, SET and LINE stand for one of their kind.
var grammar = map[string][]string{
	"NAME": {"A", "B", "C"},
	"WORD": {
		"", "/a", "/b", "/c", `'x  y'`, `"x $NAME"`, "$NAME", "${NAME}z", "WORDWORD", `a\ b`, `\\`, `\$NAME`, `"\$\a\\\""`, "a\\\nb", "a#b", "{a,b}",
		"${NAME:-WORD}", "${NAME-WORD}", "${NAME:+WORD}", `"${NAME+WORD}"`, `"${NAME:-WORD}"`, "${NAME:=WORD}", "${NAME=WORD}",
	},
	"SET": {"NAME=WORD", "NAME=WORD", "NAME=WORD NAME=WORD", "export NAME=WORD", "export NAME=WORD NAME=WORD", "export NAME", "unset NAME", ": WORD", "set -a", "set +a"},
	"LINE": {
		"SET", "SET # SET", "# SET \\", "SET \\\n# \\", "SET; SET", "SET\r", "SET &", "SET | :", ": | SET", "(SET)", "{ SET; }", "! SET", "SET >/dev/null", "NAME=WORD :", "NAME=WORD true", "NAME=WORD export NAME=/x",
		"[ -e DIR/more ] && SET", "[ -e DIR/none ] && SET", "false || SET", "if [ -n \"WORD\" ]; then SET; else SET; fi", `case "WORD" in /a) SET;; "WORD") SET;; esac`,
		"[ -e DIR/more ] && return", "return", "for NAME in /a; do SET; done", "f() { SET; }; f", "eval NAME=/e", "read NAME <DIR/more", "readonly NAME=/r", "IFS=/",
		`export "NAME=/q"`, `\export NAME=/q`, "export $(echo NAME=/s)", "command export NAME=/q", "unset -f NAME", "set -o allexport", "alias NAME=x",
		"NAME=$(echo /s)", "export NAME=`echo /s`", "NAME=~", "NAME=a:~", "NAME=$'a'", "NAME+=/p", "NAME=$((NAME=1))", "NAME=${NAME#/}", "NAME=${#NAME}", "NAME=$1",
		". DIR/more", "command . DIR/more", "source DIR/more", "[ -r DIR/more ] && . DIR/more", "[ -r DIR/none ] && . DIR/none", "if [ -f DIR/more ]; then . DIR/more & fi",
	},
}

func generate(r *rand.Rand, text string) string {
	for _, kind := range []string{"LINE", "SET", "WORD", "NAME"} {
		for strings.Contains(text, kind) {
			text = strings.Replace(text, kind, grammar[kind][r.IntN(len(grammar[kind]))], 1)
		}
	}
	return text
}

// The reader has to refuse a settings file, or else agree with sh on the server's arguments and environment.
func TestReadAgreesWithSh(t *testing.T) {
	dir, r, agreed := t.TempDir(), rand.New(rand.NewPCG(1, 2)), 0
	write := func(name, text string) string {
		text = strings.ReplaceAll(text, "DIR", dir)
		if err := os.WriteFile(dir+"/"+name, []byte(text+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
		return text
	}
	write("start-stop-daemon", "#!/bin/sh\nshift 4; printf '<%s>' \"$@\" \"${A-unset}\" \"${B-unset}\" \"${C-unset}\"")
	write("script", "#!/bin/sh\nC=/usual\n. DIR/settings\nDIR/start-stop-daemon --start --exec /bin/srv -- \"$C\" $B")
	const rounds = 4000
	for range rounds {
		files := write("settings", generate(r, "SET\nSET\nLINE\nSET")) + "\n-- more --\n" + write("more", generate(r, "SET"))
		l := Read(dir+"/script", nil, func(string) bool { return true })
		if l.Err != nil {
			continue
		}
		words := l.Command[1:]
		for _, name := range grammar["NAME"] {
			value, set := l.Runs.Env[name]
			if !set {
				value = "unset"
			}
			words = append(words, value)
		}
		sh := exec.Command("sh", dir+"/script", "start")
		sh.Dir, sh.Env = dir, []string{}
		want, _ := sh.Output()
		if got := fmt.Sprintf("<%s>", strings.Join(words, "><")); got != string(want) {
			t.Errorf("%s\nreads as %s\nsh gives %s", files, got, want)
		}
		agreed++
	}
	if agreed < rounds/10 {
		t.Errorf("only %d of %d files were read", agreed, rounds)
	}
}
