package hosttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"sermo/cmd/internal/api"
	"sermo/config"
	"sermo/events"
	"sermo/executor/backend"
	"sermo/executor/proc"
	"sermo/signer"
	"sermo/signer/verify"
)

// Patience is how long a test waits for something that should happen.
const Patience = 40 * time.Second

// Host is a scratch host. Its configuration is Dir/sermo.yml.
type Host struct {
	Dir   string
	Paths config.Paths
	Env   []string
	// Wrap is a command that runs the daemon, such as unshare. It must exec it.
	Wrap []string
	// Damaged excuses the log from having to verify when the test ends.
	Damaged bool

	daemon *exec.Cmd
	exited chan struct{}
}

// Header is what every scratch host's configuration starts with.
const Header = "paths: {runtime: run, state: state}\n"

// At returns the host in dir. Close it when the test ends.
func At(dir string) *Host {
	return &Host{
		Dir: dir, Paths: config.Paths{Runtime: config.Path(dir + "/run"), State: config.Path(dir + "/state")},
		Env: []string{
			"SERMO_CONFIG=" + dir + "/sermo.yml", "HOME=" + dir, "PATH=" + Bin + ":" + proc.DefaultPath,
			"GORACE=atexit_sleep_ms=0",
		},
	}
}

// New returns a host with the given configuration after Header, in which $WORK is
// the host's folder and $FIXTURE the fixture service.
func New(t testing.TB, configuration string) *Host {
	t.Helper()
	dir, err := os.MkdirTemp("", "sermo-") // t.TempDir can be too long for a socket
	if err == nil {
		err = os.Chmod(dir, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	h := At(dir)
	t.Cleanup(func() {
		if err := errors.Join(h.Close(), os.RemoveAll(dir)); err != nil {
			t.Error(err)
		}
	})
	h.Configure(t, configuration)
	return h
}

// Configure replaces the configuration file.
func (h *Host) Configure(t testing.TB, configuration string) {
	t.Helper()
	text := strings.NewReplacer("$WORK", h.Dir, "$FIXTURE", Bin+"/fixture").Replace(Header + configuration)
	if err := os.WriteFile(h.Dir+"/sermo.yml", []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// Command prepares one of the built programs, or any other, to run on the host.
func (h *Host) Command(program string, args ...string) *exec.Cmd {
	if path, err := proc.LookPath(program, Bin+":"+proc.DefaultPath); err == nil {
		program = path
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = h.Dir, slices.Clone(h.Env)
	return cmd
}

// Sermo runs sermo, which must succeed, and returns what it printed.
func (h *Host) Sermo(t testing.TB, args ...string) string {
	t.Helper()
	out, err := h.Command("sermo", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("sermo %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// Client returns a client of the host's daemon, which starts none.
func (h *Host) Client() *api.Client { return &api.Client{Site: config.Site{Paths: h.Paths}} }

// Start starts a full daemon and waits until it serves. If it does not, the error
// has what it said.
func (h *Host) Start(args ...string) error {
	log, err := os.OpenFile(h.Dir+"/sermod.out", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	address := &net.UnixAddr{Name: "@sermo-test-" + events.NewID()}
	notices, err := net.ListenUnixgram("unixgram", address)
	if err != nil {
		return err
	}
	defer notices.Close()
	argv := slices.Concat(h.Wrap, []string{Bin + "/sermod"}, args)
	daemon, exited := h.Command(argv[0], argv[1:]...), make(chan struct{})
	daemon.Env, daemon.Stdout, daemon.Stderr = append(daemon.Env, "NOTIFY_SOCKET="+address.Name), log, log
	daemon.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := daemon.Start(); err != nil {
		return err
	}
	h.daemon, h.exited = daemon, exited
	go func() {
		_ = daemon.Wait()
		close(exited)
		_ = notices.Close()
	}()
	_ = notices.SetReadDeadline(time.Now().Add(5 * Patience))
	if _, err := notices.Read(make([]byte, 64)); err != nil {
		h.Kill()
		return fmt.Errorf("sermod did not start (%s):\n%s", daemon.ProcessState, h.Said())
	}
	return nil
}

// MustStart is Start for a daemon that has to start.
func (h *Host) MustStart(t testing.TB, args ...string) {
	t.Helper()
	if err := h.Start(args...); err != nil {
		t.Fatal(err)
	}
}

// Said returns what the host's daemons have logged.
func (h *Host) Said() string {
	full, _ := os.ReadFile(h.Dir + "/sermod.out")
	onDemand, _ := os.ReadFile(h.Paths.State.Join("sermod.log"))
	return string(full) + string(onDemand)
}

// Daemon returns the daemon that has the host's folders, however it was started.
func (h *Host) Daemon() (*proc.Handle, error) {
	text, _ := os.ReadFile(h.Paths.Runtime.Join("sermod.pid"))
	pid, _ := strconv.Atoi(string(bytes.TrimSpace(text)))
	info, err := proc.Stat(pid)
	if exe, _ := proc.Exe(pid); err != nil || filepath.Dir(exe) != Bin || !signer.Writing(h.Paths.Journal()) {
		return nil, errors.New("no daemon is running")
	}
	return proc.Open(info.Process, nil)
}

// End sends the daemon a signal and waits for it to exit.
func (h *Host) End(sig syscall.Signal) error {
	daemon, err := h.Daemon()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	if err := daemon.Signal(sig); err != nil || !daemon.Wait(ctx) {
		return errors.Join(errors.New("the daemon did not exit"), err)
	}
	return nil
}

// Kill is kill -9 of the daemon, if there is one.
func (h *Host) Kill() {
	if h.daemon != nil {
		_ = h.daemon.Process.Kill()
		<-h.exited
	}
	_ = h.End(syscall.SIGKILL)
}

// Journal returns the text of all the files of the host's log, in order.
func (h *Host) Journal(t testing.TB) (all []byte) {
	t.Helper()
	files, _ := filepath.Glob(h.Paths.Journal() + "/*" + signer.LinesExt)
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, text...)
	}
	return all
}

// Verify verifies the host's log against its own public key.
func (h *Host) Verify() (*verify.Report, error) {
	text, err := os.ReadFile(h.Paths.PublicKey())
	if err != nil {
		return nil, err
	}
	key, err := signer.ParsePublicKey(text)
	if err != nil {
		return nil, err
	}
	return verify.Log(h.Paths.Journal(), verify.Options{Key: key})
}

// Close ends the daemon and every process that it started. It fails if the log
// does not verify, or the daemon saw a race or a panic.
func (h *Host) Close() (err error) {
	if _, statErr := os.Stat(h.Paths.PublicKey()); statErr == nil && !h.Damaged {
		_, err = h.Verify()
	}
	h.Kill()
	if said := h.Said(); strings.Contains(said, "DATA RACE") || strings.Contains(said, "panic") {
		err = errors.Join(err, errors.New(said))
	}
	family := backend.RootFamily(h.Paths)
	defer family.Cgroup.Remove()
	return errors.Join(err, Eventually(func() error {
		members, _ := family.Cgroup.Members()
		table, _ := proc.Table()
		for _, info := range table {
			exe, _ := proc.Exe(info.PID)
			output, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/1", info.PID)) // for one that has no cgroup and has lost its mark
			if strings.HasPrefix(proc.Mark(info.Process), family.Mark+"/") || strings.HasPrefix(exe, h.Dir+"/") || strings.HasPrefix(output, h.Paths.Logs()+"/") {
				members = append(members, info)
			}
		}
		for _, member := range members {
			if p, err := proc.Open(member.Process, nil); err == nil {
				_ = p.Signal(syscall.SIGKILL)
			}
		}
		if len(members) > 0 {
			return fmt.Errorf("%d processes outlive the test", len(members))
		}
		return nil
	}))
}

// Eventually calls try until it succeeds, and returns its last error if it never does.
func Eventually(try func() error) error {
	deadline := time.Now().Add(Patience)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
		<-time.After(pause)
	}
}

// FreePort returns a loopback port on which nothing listens.
func FreePort() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port), l.Close()
}
