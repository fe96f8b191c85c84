package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/hosttest"
)

func eachPage(t *testing.T, check func(page, text string)) {
	t.Parallel()
	for _, page := range append(must(filepath.Glob(hosttest.Root+"/docs/*.md")), hosttest.Root+"/README.md") {
		check(page, string(must(os.ReadFile(page))))
	}
}

// Each YAML example is accepted as whichever kind of file it is.
func TestDocsExamplesAreValid(t *testing.T) {
	eachPage(t, func(page, text string) {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1) {
			h, example := hosttest.New(t, ""), block[1]
			file := map[string]string{"goal": "plan.yml", "mode": "policy.yml", "family": "packs/example.yml"}[regexp.MustCompile(`^\w*`).FindString(example)]
			if file == "" {
				file = "sermo.yml"
			}
			if err := os.Mkdir(h.Dir+"/packs", 0o755); err != nil || os.WriteFile(h.Dir+"/"+file, []byte(example), 0o644) != nil {
				t.Fatal("cannot write the example")
			}
			if out, err := h.Command("sermo", "config", "check").CombinedOutput(); err != nil {
				t.Errorf("%s: %s", page, out)
			}
			if err := new(api.Propose).Read(h.Dir + "/" + file); file == "plan.yml" && err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	})
}

// Each command that a page shows exists, with the flags that it is shown with.
func TestDocsCommandsExist(t *testing.T) {
	h := hosttest.New(t, "")
	eachPage(t, func(page, text string) {
		for _, shown := range regexp.MustCompile("(?m)(?:^|`|\\$ |sudo )sermo ([a-z][a-z-]*(?: [a-z]+)?)([^`\n#|'\"]*)").FindAllStringSubmatch(text, -1) {
			help, _ := h.Command("sermo", append(strings.Fields(shown[1]), "--help")...).CombinedOutput()
			own, _, _ := strings.Cut(shown[2], " -- ")
			for _, want := range append(regexp.MustCompile(`--[a-z-]+`).FindAllString(own, -1), " "+strings.Fields(shown[1])[0]) {
				if !strings.Contains(string(help), want) {
					t.Errorf("%s shows %q, but its help has no %q", page, shown[0], want)
				}
			}
		}
	})
}

func TestDocsLinksLead(t *testing.T) {
	eachPage(t, func(page, text string) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[^)]*\)`).FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil && !strings.HasPrefix(link[1], "http") {
				t.Errorf("%s: %v", page, err)
			}
		}
	})
}

// Each Go test that the page of safety rules names as proof exists.
func TestDocsNameRealTests(t *testing.T) {
	text := string(must(os.ReadFile(hosttest.Root + "/docs/safety.md")))
	for _, name := range regexp.MustCompile(`Test[A-Z]\w+`).FindAllString(text, -1) {
		if hosttest.At(hosttest.Root).Command("grep", "-rqE", "--include=*_test.go", `^func `+name+`\(`, ".").Run() != nil {
			t.Errorf("there is no %s", name)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
