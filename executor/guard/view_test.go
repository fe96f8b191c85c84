package guard

import (
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sermo/events"
	"sermo/executor/shell"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The caller has mounts of its own: one with a symlink, and one whose server never answers.
func TestLinksAreFollowedInTheCallersMountsWithinALimit(t *testing.T) {
	fuse, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil || os.Geteuid() != 0 {
		t.Fatal("this test needs root and FUSE:", err)
	}
	defer fuse.Close() // which frees the look-ups that were left behind
	dir := t.TempDir()
	caller := exec.Command("sh", "-ec", `mount -t tmpfs none "$0"; cd "$0"; ln -s /srv/shop data; mkdir hung
		mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 none hung; echo; exec cat`, dir)
	caller.ExtraFiles, caller.Stderr, caller.SysProcAttr = []*os.File{fuse}, os.Stderr, &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	stay, err := caller.StdinPipe()
	must(t, err)
	ready, err := caller.StdoutPipe()
	must(t, err)
	must(t, caller.Start())
	defer func() { _, _ = stay.Close(), caller.Wait() }()
	_, err = ready.Read(make([]byte, 1))
	must(t, err)

	book, err := shell.Load()
	must(t, err)
	var g Guard
	expect := func(command string, limit time.Duration, want ...string) {
		t.Helper()
		var got []string
		for _, f := range g.judge(book, Question{Command: command, Cwd: dir, By: &events.Actor{PID: caller.Process.Pid}}, limit) {
			got = append(got, f.RuleID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
	expect("rm -rf data/*", time.Minute, "rm-outside-project")
	expect("rm -rf d*/", time.Minute, "rm-outside-project")
	for range maxViews + 2 {
		expect("rm -rf hung/a/*; git reset --hard", 20*time.Millisecond, "shell-limit", "git-reset-hard")
	}
	expect("git status", time.Minute)
}
