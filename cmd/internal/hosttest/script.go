package hosttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"sermo/executor/proc"
	"sermo/projector"
)

// Commands are a script's commands, by name.
type Commands = map[string]func(ts *testscript.TestScript, neg bool, args []string)

// RunScripts runs each scenario in testdata/script/DIR on a host of its own.
//
// In a scenario's files, $WORK, $FIXTURE and the free ports $PORT1 to $PORT3 are
// filled in, and sermo.yml gets Header as its first line. Beside testscript's
// own commands and extra, a scenario has:
//
//	sermo ARGS...              exec sermo
//	exits CODE CMD...          exec, and expect this exit code
//	as USER CODE CMD...        the same, as another user
//	await [!] REGEXP CMD...    exec until its output matches, or no longer does
//	daemon start [ARGS...]     also: stop, kill, hup; ! daemon start prints why not
//	pid VAR SERVICE|FILE       set VAR to a service's pid, or wait for a pidfile
//	capture VAR REGEXP         set VAR to the first group matched in stdout
//	[!] alive PID              a process runs
//	gone PID                   wait for it to end
//	signal NAME PID
//	damaged                    the log need not verify at the end
func RunScripts(t *testing.T, dir string, extra Commands, wrap ...string) {
	t.Parallel()
	commands := Commands{
		"sermo": sermo, "exits": exits, "as": as, "await": await, "daemon": daemon, "pid": pid,
		"capture": capture, "alive": alive, "gone": gone, "signal": signal,
		"damaged": func(ts *testscript.TestScript, _ bool, _ []string) { Of(ts).Damaged = true },
	}
	maps.Copy(commands, extra)
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join(Root, "testdata", "script", dir), Cmds: commands, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error { return setUp(env, wrap) },
	})
}

type hostKey struct{}

// Of returns a scenario's host.
func Of(ts *testscript.TestScript) *Host { return ts.Value(hostKey{}).(*Host) }

func setUp(env *testscript.Env, wrap []string) error {
	h := At(env.WorkDir)
	h.Wrap, env.Values[hostKey{}] = wrap, h
	env.Defer(func() {
		if err := h.Close(); err != nil {
			env.T().Fatal(err)
		}
	})
	variables := []string{"$WORK", h.Dir, "$FIXTURE", Bin + "/fixture"}
	for _, name := range []string{"$PORT1", "$PORT2", "$PORT3"} {
		port, err := FreePort()
		if err != nil {
			return err
		}
		variables = append(variables, name, port)
	}
	env.Vars = append(env.Vars, append(h.Env, "ROOT="+Root)...)
	for i := 0; i < len(variables); i += 2 {
		env.Setenv(variables[i][1:], variables[i+1])
	}
	return errors.Join(os.Chmod(filepath.Dir(h.Dir), 0o755), filepath.WalkDir(h.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		if path == h.Dir+"/sermo.yml" {
			text = append([]byte(Header), text...)
		}
		return errors.Join(err, os.WriteFile(path, []byte(strings.NewReplacer(variables...).Replace(string(text))), 0o644))
	}))
}

func expect(ts *testscript.TestScript, neg bool, err error) {
	if neg && err == nil {
		ts.Fatalf("unexpected success")
	} else if !neg {
		ts.Check(err)
	}
}

func sermo(ts *testscript.TestScript, neg bool, args []string) {
	expect(ts, neg, ts.Exec("sermo", args...))
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

func as(ts *testscript.TestScript, _ bool, args []string) {
	exits(ts, false, append([]string{args[1], "setpriv", "--reuid", args[0], "--regid", "65534", "--clear-groups"}, args[2:]...))
}

func await(ts *testscript.TestScript, _ bool, args []string) {
	want := args[0] != "!"
	if !want {
		args = args[1:]
	}
	pattern := regexp.MustCompile("(?m)" + args[0])
	var out []byte
	ts.Check(Eventually(func() error {
		if out, _ = Of(ts).Command(args[1], args[2:]...).CombinedOutput(); pattern.Match(out) != want {
			return fmt.Errorf("still waiting, and the output is:\n%s", out)
		}
		return nil
	}))
	_, _ = ts.Stdout().Write(out)
}

func daemon(ts *testscript.TestScript, neg bool, args []string) {
	switch h := Of(ts); args[0] {
	case "start":
		err := h.Start(args[1:]...)
		if err != nil {
			fmt.Fprintln(ts.Stderr(), err)
		}
		expect(ts, neg, err)
	case "stop":
		ts.Check(h.End(syscall.SIGTERM))
	case "kill":
		ts.Check(h.End(syscall.SIGKILL))
	case "hup":
		running, err := h.Daemon()
		ts.Check(err)
		ts.Check(running.Signal(syscall.SIGHUP))
	default:
		ts.Fatalf("usage: daemon start|stop|kill|hup")
	}
}

func pid(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(Eventually(func() (err error) {
		var status projector.Status
		if strings.HasSuffix(args[1], ".pid") {
			text, _ := os.ReadFile(ts.MkAbs(args[1]))
			status.PID, err = strconv.Atoi(string(bytes.TrimSpace(text)))
		} else if err = Of(ts).Client().Get(context.Background(), "/v1/status/"+args[1], &status); status.PID == 0 {
			err = errors.Join(err, errors.New("it has no pid"))
		}
		ts.Setenv(args[0], strconv.Itoa(status.PID))
		return err
	}))
}

func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %s in stdout", args[1])
	}
	ts.Setenv(args[0], match[1])
}

func stat(ts *testscript.TestScript, text string) (proc.Info, error) {
	pid, err := strconv.Atoi(text)
	ts.Check(err)
	return proc.Stat(pid)
}

func alive(ts *testscript.TestScript, neg bool, args []string) {
	_, err := stat(ts, args[0])
	expect(ts, neg, err)
}

func gone(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(Eventually(func() error {
		if _, err := stat(ts, args[0]); err == nil {
			return errors.New("it still runs")
		}
		return nil
	}))
}

func signal(ts *testscript.TestScript, _ bool, args []string) {
	info, err := stat(ts, args[1])
	ts.Check(err)
	h, err := proc.Open(info.Process, nil)
	ts.Check(err)
	defer h.Close()
	ts.Check(h.Signal(unix.SignalNum("SIG" + args[0])))
}
