package shell

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type labelled struct {
	command string
	stop    bool
}

// readCorpus reads commands, one a line, under the headings [stop] and [pass]. A line that begins with
// a tab continues the command before it.
func readCorpus(t testing.TB, file string) (cases []labelled) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	stop := false
	for line := range strings.SplitSeq(string(text), "\n") {
		switch {
		case line == "" || line[0] == '#':
		case line == "[stop]" || line == "[pass]":
			stop = line == "[stop]"
		case line[0] == '\t':
			cases[len(cases)-1].command += "\n" + line[1:]
		default:
			cases = append(cases, labelled{line, stop})
		}
	}
	return cases
}

func corpora(t testing.TB) []string {
	t.Helper()
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("cannot find the labelled commands: %v", err)
	}
	return files
}

func TestLabelledCommands(t *testing.T) {
	for _, file := range corpora(t) {
		total, stopped := map[bool]int{}, map[bool]int{}
		for _, c := range readCorpus(t, file) {
			findings := rulebook(t).Judge(exampleInput(c.command))
			total[c.stop]++
			if len(findings) > 0 {
				stopped[c.stop]++
			}
			if c.stop != (len(findings) > 0) || len(findings) > 0 && findings[0].RuleID == "guard-error" {
				t.Errorf("%s: %q gives %q", file, c.command, ruleIDs(findings))
			}
		}
		t.Logf("%s: stopped %d of %d destructive and %d of %d harmless", file, stopped[true], total[true], stopped[false], total[false])
	}
}
