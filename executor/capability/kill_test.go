package capability

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/executor/proc"
)

// sleeper starts a copy of sleep under another name.
func sleeper(t *testing.T, name string, uid uint32) (exe string, p events.Process) {
	t.Helper()
	dir := t.TempDir()
	exe = filepath.Join(dir, name)
	must(t, os.Chmod(filepath.Dir(dir), 0o755), exec.Command("cp", "/bin/sleep", exe).Run())
	return exe, launch(t, uid, exe, "600")
}

func launch(t *testing.T, uid uint32, argv ...string) events.Process {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid}}
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	var info proc.Info
	eventually(t, "it sleeps", func() bool {
		info, _ = proc.Stat(cmd.Process.Pid)
		return info.State == 'S'
	})
	return info.Process
}

func killing(t *testing.T, host Host, pid int, exe string, more ...string) invocation {
	return invoke(t, host, "process_kill", append([]string{fmt.Sprint("pid=", pid), "exe=" + exe, "user=root"}, more...)...)
}

func TestKillNeedsProgramAndUser(t *testing.T) {
	host := newHost(t)
	exe, p := sleeper(t, "worker", 65534)
	lookalike, _ := sleeper(t, "worker", 65534)
	_, err := killing(t, host, p.PID, exe).try()
	refused(t, err, "as uid 65534")
	_, err = killing(t, host, p.PID, lookalike, "user=nobody").try()
	refused(t, err, "it runs")

	must(t, os.Symlink(exe, exe+".link"))
	i := killing(t, host, p.PID, exe+".link", "user=65534")
	prepared := i.prepare()
	if prepared.Resolved["exe"] != exe || prepared.Resolved["user"] != "nobody" || prepared.Preview.Count != 1 || prepared.Protected != "" || !proc.Alive(p) {
		t.Fatalf("%+v", prepared)
	}
	recycled := strings.Replace(string(prepared.Manifest), fmt.Sprint(`"start_ticks":`, p.StartTicks), fmt.Sprint(`"start_ticks":`, p.StartTicks-1), 1)
	_, err = i.execute(&Prepared{Manifest: []byte(recycled)})
	refused(t, err, "another process now")
	_, err = killing(t, host, p.PID, exe, "user=nobody", "signal=KILL").execute(prepared)
	refused(t, err, "no longer the approved one")

	result, err := i.execute(prepared)
	if must(t, err); proc.Alive(p) || result.Sandbox.Landlock == 0 {
		t.Errorf("%+v", result)
	}
}

func TestKillOfAServiceNeedsForceKill(t *testing.T) {
	exe, p := sleeper(t, "db", 0)
	with := func(stop config.Stop) invocation {
		members := func() []proc.Info { return []proc.Info{{Process: p}} }
		return killing(t, newHost(t, Service{Name: "other"}, Service{Name: "db", Members: members, Stop: stop}), p.PID, exe, "signal=KILL")
	}
	only := func(user config.User) *config.KillOnlyIf {
		return &config.KillOnlyIf{ExeAny: []config.Exe{config.Exe(exe)}, Users: []config.User{user}}
	}
	allowed := with(config.Stop{ForceKill: true, KillOnlyIf: only("root")})
	prepared := allowed.prepare()
	_, err := with(config.Stop{KillOnlyIf: only("root")}).execute(prepared)
	refused(t, err, "force_kill is off")
	_, err = with(config.Stop{ForceKill: true, KillOnlyIf: only("nobody")}).try()
	refused(t, err, "kill_only_if")
	if !proc.Alive(p) || !slices.Equal(prepared.Services, []string{"db"}) {
		t.Fatalf("%+v", prepared)
	}
	if _, err := allowed.execute(prepared); err != nil || proc.Alive(p) {
		t.Errorf("it lives: %v", err)
	}
}

func TestKillReportsASurvivor(t *testing.T) {
	p := launch(t, 0, "env", "--ignore-signal=TERM", "/bin/sleep", "600")
	i := killing(t, newHost(t), p.PID, "/bin/sleep", "wait_seconds=1")
	result, err := i.execute(i.prepare())
	if refused(t, err, "still runs"); !proc.Alive(p) || !result.Sandbox.Seccomp {
		t.Errorf("%+v", result)
	}

	i.args["wait_seconds"] = "300"
	prepared := i.prepare()
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := i.Run(ctx, i.host, i.args, prepared.Manifest); !errors.Is(err, context.DeadlineExceeded) || !proc.Alive(p) {
		t.Errorf("at its deadline: %v", err)
	}
}

func TestKillOfAReplacedProgram(t *testing.T) {
	exe, p := sleeper(t, "old", 0)
	must(t, os.Remove(exe))
	write(t, exe, "new")
	_, err := killing(t, newHost(t), p.PID, exe).try()
	refused(t, err, "(deleted)")
	if killing(t, newHost(t, Service{Name: "old", Main: p}), p.PID, exe).do(new(struct{})); proc.Alive(p) {
		t.Error("a service's main process was not signalled")
	}
}

func TestProtectedProcesses(t *testing.T) {
	for _, name := range []string{"sshd", "containerd-shim-runc-v2", "dpkg", "sermod", "gateway"} {
		exe, p := sleeper(t, name, 0)
		host := newHost(t)
		if name == "gateway" {
			host = newHost(t, Service{Name: name, Main: p, Protected: true})
		}
		must(t, os.Symlink(exe, exe+".harmless"))
		i := killing(t, host, p.PID, exe+".harmless")
		prepared := i.prepare()
		if prepared.Protected == "" {
			t.Errorf("%s is not protected", name)
		}
		if _, err := i.execute(prepared); (err != nil) != (name == "sermod") || proc.Alive(p) != (name == "sermod") {
			t.Errorf("an operator signals %s: %v", name, err)
		}
	}
	if p := killing(t, newHost(t), os.Getpid(), "/proc/self/exe").prepare(); !strings.Contains(p.Protected, "sermo itself") {
		t.Errorf("%+v", p)
	}
	for _, info := range []proc.Info{{PID: 1}, {PID: 1 << 23, Kernel: true}} {
		if neverSignalled(info) == "" {
			t.Errorf("%+v may be signalled", info)
		}
	}
}
