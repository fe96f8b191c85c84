package shell

import (
	"slices"
	"strings"
	"testing"
)

// fill repeats a unit between a head and a tail, to about the given size.
func fill(size int, head, unit, tail string) string {
	return head + strings.Repeat(unit, size/len(unit)) + tail
}

// longShapes are commands that may grow to any size and must still be judged in full.
var longShapes = map[string][3]string{
	"lines":    {"", "echo hello world\n", ""},
	"and":      {"", strings.Repeat("true && ", 5000) + "true\n", ""},
	"pipe":     {"", strings.Repeat("sort | ", 5000) + "sort\n", ""},
	"operands": {"rm -rf", " build/a", ""},
	"options":  {"git commit", " -v", ""},
	"heredoc":  {"cat > notes <<EOF\n", "some text here\n", "EOF"},
	"appends":  {"", "echo x >> log\n", ""},
	"sql":      {"psql <<EOF\n", "insert into t values (1, 'a');\n", "EOF"},
	"python":   {"python3 - <<EOF\n", "x = f(1, 'a')\n", "EOF"},
	"relinks":  {"", "rm -f out/a; ln -s ../a out/a\n", ""},
	"word":     {"echo ", `a"b"$c`, ""},
}

func TestLongCommandsAreJudgedToTheEnd(t *testing.T) {
	for name, shape := range longShapes {
		command := fill(1<<20, shape[0], shape[1], shape[2]) + "\ngit reset --hard"
		if got := ruleIDs(rulebook(t).Judge(linked(command, nil))); !slices.Equal(got, []string{"git-reset-hard"}) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestLimitsAsk(t *testing.T) {
	const size = 1 << 20
	for name, command := range map[string]string{
		"size":          strings.Repeat(" ", MaxSize+1),
		"subshells":     fill(size, "", "( ", ""),
		"substitutions": fill(size, "", "$(", ""),
		"just too deep": strings.Repeat("{ ", MaxDepth) + "ls" + strings.Repeat("; }", MaxDepth),
		"defaults":      fill(size, "echo ", "${a:-", ""),
		"chains":        fill(size, "", "true && ", "true"),
		"sums":          fill(size, "echo $((", "1+", "1))"),
		"negations":     fill(size, "[[ ", "! ", "a ]]"),
		"wrappers":      fill(size, "", "sudo ", "ls"),
		"evals":         fill(size, "", "eval ", "ls"),
		"braces":        fill(size, "echo ", "{a,b}", ""),
		"doubling":      fill(1000, "a=x;", "a=$a$a;", ""),
		"arrays":        fill(1000, "a=(x);", `a+=("${a[@]}");`, ""),
		"loops":         strings.Repeat("for i in 1 2 3 4; do ", 30) + "ls" + strings.Repeat("; done", 30),
		"files":         fill(1000, "echo x > f;", "cat f f > f;", ""),
		"reruns":        "echo 'sh f; sh f' > f; sh f",
		"tildes":        fill(size/2, "HOME=", "a", "; echo") + fill(size/2, "", " ~", ""),
		"calls":         fill(size/2, "f() { export", " a", "; }") + fill(size/2, "", ";f", ""),
		"traps":         `t='trap "$t" EXIT'; eval "$t"`,
	} {
		findings := rulebook(t).Judge(exampleInput(command))
		if !slices.Equal(ruleIDs(findings), []string{"shell-limit"}) || Decide(findings) != Ask {
			t.Errorf("%s: got %+v", name, findings)
		}
	}
}

func TestAssignmentsBeforeADeclaration(t *testing.T) {
	expectRules(t, nil, map[string][]string{
		"":                   {"A=1 export D=build; rm -rf $D"},
		"git-reset-hard":     {"A=$(git reset --hard) export B=1", "f() { A=`git reset --hard` local b; }"},
		"rm-outside-project": {"A=1 export D=/srv/shop; rm -rf $D"},
		"rm-unknown-target":  {"D=/srv/shop; D=build export B=1; rm -rf $D"}, // Bash and sh differ on which stays
	})
}

func TestAHeredocWithNoClearEndHidesNothing(t *testing.T) {
	for _, head := range []string{
		"cat <<E; [[ a ]]\nE", "cat <<E; let a=1\nE", "cat <<E\nhi\n\\\nE", "cat <<EOF\nhi\nEO\\\nF", "cat <<E\nhi\nE\\\n",
		"cat <<$'\\x45'\nhi\nE", "cat <<-'\tE'\nhi\n\tE",
	} {
		if command := head + "\ngit reset --hard"; Decide(rulebook(t).Judge(exampleInput(command))) == Allow {
			t.Errorf("%q is allowed", command)
		}
	}
	expectRules(t, nil, map[string][]string{"": {"cat <<E\nE", "cat <<-E\n\thi\n\tE\n", "x=$(cat <<'E'\nhi\nE\n)", "cat <<<hi"}})
}

func TestUnknownFolders(t *testing.T) {
	for command, want := range map[string]Effect{"rm -rf ~": Deny, "rm -rf /etc": Deny, "rm -rf *": Ask, "rm -rf dist": Allow} {
		if got := Decide(rulebook(t).Judge(Input{Command: command})); got != want {
			t.Errorf("%s: got %s, want %s", command, got, want)
		}
	}
}

// FuzzJudge checks that nothing panics, and that no text after a destructive line hides it.
func FuzzJudge(f *testing.F) {
	for _, file := range corpora(f) {
		for _, c := range readCorpus(f, file) {
			f.Add(c.command)
		}
	}
	b := rulebook(f)
	f.Fuzz(func(t *testing.T, text string) {
		in := linked("git reset --hard\n"+text, linkedHost{"/home/dev/code/app/data": "/srv/shop", "/home/dev/code/app/a/up": ".."})
		in.Packs = []string{"strict"}
		findings := b.Judge(in)
		if len(findings) == 0 || findings[0].RuleID == "guard-error" {
			t.Errorf("got %+v", findings)
		}
	})
}

func BenchmarkJudge(b *testing.B) {
	book := rulebook(b)
	b.Run("labelled", func(b *testing.B) {
		cases := readCorpus(b, corpora(b)[0])
		for i := 0; b.Loop(); i++ {
			book.Judge(exampleInput(cases[i%len(cases)].command))
		}
	})
	for name, shape := range longShapes {
		for label, size := range map[string]int{"64kB": 1 << 16, "1MB": 1 << 20} {
			b.Run(name+"/"+label, func(b *testing.B) {
				in := exampleInput(fill(size, shape[0], shape[1], shape[2]))
				b.SetBytes(int64(size))
				for b.Loop() {
					book.Judge(in)
				}
			})
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	for b.Loop() {
		if _, err := Load(); err != nil {
			b.Fatal(err)
		}
	}
}
