package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sermo/cmd/internal/hosttest"
)

// pane is a program in an 80×24 terminal, on a tmux server of the test's own.
type pane struct {
	t      *testing.T
	host   *hosttest.Host
	socket string
}

// openPane runs argv. When that ends, the pane shows "exit" and its status.
func openPane(t *testing.T, h *hosttest.Host, argv ...string) *pane {
	t.Helper()
	dir, err := os.MkdirTemp(h.Dir, "tmux")
	if err != nil {
		t.Fatal(err)
	}
	p := &pane{t, h, dir + "/socket"}
	p.tmux(slices.Concat([]string{"-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24",
		"sh", "-c", `"$@"; echo "exit $?"; exec cat`, "sh"}, argv)...)
	t.Cleanup(func() { p.tmux("kill-server") })
	return p
}

func (p *pane) tmux(args ...string) string {
	p.t.Helper()
	cmd := p.host.Command("tmux", append([]string{"-u", "-S", p.socket}, args...)...)
	cmd.Env = append(cmd.Env, "LANG=C.UTF-8")
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.t.Fatalf("tmux %q: %v\n%s", args, err, out)
	}
	return string(out)
}

// press takes tmux's names of keys.
func (p *pane) press(keys ...string) *pane {
	p.t.Helper()
	p.tmux(append([]string{"send-keys", "--"}, keys...)...)
	return p
}

func (p *pane) write(text string) *pane {
	p.t.Helper()
	p.tmux("send-keys", "-l", "--", text)
	return p
}

func (p *pane) paste(text string) *pane {
	p.t.Helper()
	p.tmux("set-buffer", "--", text, ";", "paste-buffer", "-p")
	return p
}

func (p *pane) resize(columns, height int) *pane {
	p.t.Helper()
	p.tmux("resize-window", "-x", strconv.Itoa(columns), "-y", strconv.Itoa(height))
	return p
}

// see waits for a screen that matches each pattern, and none that starts with "!".
func (p *pane) see(patterns ...string) (screen string) {
	p.t.Helper()
	err := hosttest.Eventually(func() error {
		screen = p.tmux("capture-pane", "-p")
		for _, pattern := range patterns {
			expression, unwanted := strings.CutPrefix(pattern, "!")
			if regexp.MustCompile("(?m)"+expression).MatchString(screen) == unwanted {
				return fmt.Errorf("the screen does not match %s:\n%s", pattern, screen)
			}
		}
		return nil
	})
	if err != nil {
		p.t.Fatal(err)
	}
	if testing.Verbose() {
		p.t.Log("\n" + screen)
	}
	return screen
}

// styled returns the screen with its SGR sequences.
func (p *pane) styled() string { return p.tmux("capture-pane", "-p", "-e") }
