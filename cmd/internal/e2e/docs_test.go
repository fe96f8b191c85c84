package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sermo/cmd/internal/container"
	"sermo/cmd/internal/hosttest"
)

func eachPage(t *testing.T, check func(page, text string)) {
	t.Parallel()
	for _, page := range append(must(filepath.Glob(hosttest.Root+"/docs/*.md")), hosttest.Root+"/README.md") {
		check(page, string(must(os.ReadFile(page))))
	}
}

// Each YAML example is accepted, on a Debian host, as whichever kind of file it is.
func TestDocsExamplesAreValid(t *testing.T) {
	c := container.Boot(t, "systemd")
	eachPage(t, func(page, text string) {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1) {
			example, check := block[1], "sermo config check"
			c.Run("rm -rf /etc/sermo; mkdir /etc/sermo")
			for _, secret := range regexp.MustCompile(`/etc/sermo/[\w.-]+\.(pass|token|url)`).FindAllString(example, -1) {
				c.Run("umask 077; echo http://127.0.0.1:9/secret >" + secret)
			}
			for _, certificate := range regexp.MustCompile(`/etc/sermo/[\w.-]+\.pem`).FindAllString(example, -1) {
				c.Run("cp /etc/ssl/certs/ssl-cert-snakeoil.pem " + certificate)
			}
			switch regexp.MustCompile(`^\w*`).FindString(example) {
			case "goal":
				c.Write("/etc/sermo/sermo.yml", "services: {api: {command: [x]}}")
				c.Write("/root/plan.yml", example)
				check = "mkdir -p /var/log/api; sermo config reload; sermo propose /root/plan.yml"
			case "mode":
				c.Write("/etc/sermo/policy.yml", example)
			case "fleet":
				c.Run("sermo fleet init 127.0.0.1:4222 && sermo fleet enrol web1 && cd /etc/sermo && mv /var/lib/sermo-fleet/members/web1.pem .")
				c.Run("ssh-keygen -q -t ed25519 -N '' -f /root/operator && cp /root/operator.pub /etc/sermo/fleet-operators")
				c.Write("/etc/sermo/sermo.yml", example)
			case "family":
				c.Write("/etc/sermo/packs/example.yml", example)
			default:
				c.Write("/etc/sermo/sermo.yml", example)
			}
			if out, code := c.Try(check); code != 0 {
				t.Errorf("%s: %s", page, out)
			}
		}
	})
}

// Each command that a page shows exists, with the flags that it is shown with.
func TestDocsCommandsExist(t *testing.T) {
	h := hosttest.New(t, "")
	eachPage(t, func(page, text string) {
		for _, shown := range regexp.MustCompile("(?m)(?:^|`|sudo )sermo ([a-z][a-z-]*(?: [a-z]+)?)([^`\n#|'\"]*)").FindAllStringSubmatch(commands(text), -1) {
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

// commands returns a page's shell blocks and inline code.
func commands(page string) string {
	return strings.Join(regexp.MustCompile("(?s)```sh\n.*?```|`[^`\n]+`").FindAllString(page, -1), "\n")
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
