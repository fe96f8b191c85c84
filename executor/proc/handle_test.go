package proc

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"sermo/config"
	"sermo/events"
)

func sleeper(t *testing.T, program string, runs config.Runs) *Handle {
	t.Helper()
	h, err := Command{Argv: config.Argv{program, "600"}, Runs: runs}.Spawn(os.Stderr, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = h.Signal(syscall.SIGKILL) })
	h.Settle(10 * Tick)
	return h
}

// Rule 9: whatever has inherited a recorded pid is another process.
func TestARecycledPidIsNotTheProcess(t *testing.T) {
	heir := sleeper(t, "sleep", config.Runs{})
	recorded := events.Process{PID: heir.PID, StartTicks: heir.StartTicks - 1}
	if _, err := Open(recorded, nil); !errors.Is(err, ErrGone) || Alive(recorded) || !Alive(heir.Process) {
		t.Errorf("opening the earlier holder of the pid: %v", err)
	}
}

// Rule 8. Signal 0 only asks the kernel whether it would be allowed.
func TestInitKernelThreadsAndSelfAreNeverSignalled(t *testing.T) {
	pids := []int{1, os.Getpid()}
	if info, _ := Stat(2); info.Kernel { // none is visible in a container
		pids = append(pids, 2)
	}
	for _, pid := range pids {
		info, _ := Stat(pid)
		h, err := Open(info.Process, nil)
		if err != nil {
			t.Fatal(err)
		}
		if h.Signal(0) == nil {
			t.Errorf("pid %d was signalled", pid)
		}
		h.Close()
	}
	if err := sleeper(t, "sleep", config.Runs{}).Signal(0); err != nil {
		t.Error(err)
	}
}

func TestOnlyExeAndUserMatch(t *testing.T) {
	twin := t.TempDir() + "/sleep"
	if err := exec.Command("cp", "/bin/sleep", twin).Run(); err != nil {
		t.Fatal(err)
	}
	matcher := MatcherFor(&config.Identity{Exe: "/bin/sleep", User: "root"})
	if !matcher.Matches(sleeper(t, "sleep", config.Runs{}).PID) {
		t.Error("the very program and user do not match")
	}
	lookalike := sleeper(t, twin, config.Runs{})
	if matcher.Matches(lookalike.PID) || matcher.Matches(sleeper(t, "sleep", config.Runs{User: "nobody"}).PID) {
		t.Error("another file of the same name, or another user, matches")
	}

	// Once its file is replaced, only a process known as the main one still matches.
	if err := errors.Join(os.Remove(twin), exec.Command("cp", "/bin/sleep", twin).Run()); err != nil {
		t.Fatal(err)
	}
	if matcher = MatcherFor(&config.Identity{Exe: config.Exe(twin), User: "root"}); matcher.Matches(lookalike.PID) || !matcher.MatchesMain(lookalike.PID) {
		t.Error("wrong answers on a deleted program")
	}
}
