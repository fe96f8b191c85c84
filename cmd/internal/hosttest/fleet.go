package hosttest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// NatsTool returns the path of a stock NATS program: nats or nats-server.
func NatsTool(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), os.Getenv("HOME")+"/.cache"), "sermo-test", "nats", name)
}

// Fleet is a hub of stock servers and some hosts, on a network of their own: the
// hub and the operator share one namespace, and each host has another.
type Fleet struct {
	*Host // the operator's; its folder holds the fleet's, and the SSH key id_ed25519
	Hosts map[string]*Host
	Nodes []*exec.Cmd

	t        testing.TB
	networks map[*Host]string // the file of each one's namespace
}

// FleetJoin is the configuration with which a host joins.
const FleetJoin = "fleet: {join: host.pem, operators: operators}\n"

// NewFleet makes the fleet and starts its hub.
func NewFleet(t testing.TB, nodes int) *Fleet {
	f := &Fleet{Host: New(t, ""), Hosts: map[string]*Host{}, Nodes: make([]*exec.Cmd, nodes), t: t, networks: map[*Host]string{}}
	f.Env = append(f.Env, "SERMO_FLEET="+f.Dir+"/fleet")
	f.isolate(f.Host)
	f.ip(f.Host, "link set lo up\nlink add hub type bridge\naddr add 10.77.0.1/16 dev hub\nlink set hub address 02:00:00:00:00:01 up")
	f.check(os.Mkdir(f.Dir+"/.ssh", 0o700))
	f.check(f.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "alice", "-f", ".ssh/id_ed25519").Run())
	addresses := []string{"init"}
	for i := range nodes {
		addresses = append(addresses, fmt.Sprint("10.77.0.1:", 4000+10*i))
	}
	f.Must(addresses...)
	for i := range nodes {
		f.StartNode(i)
	}
	return f
}

func (f *Fleet) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// Background starts a process that ends with the test.
func (f *Fleet) Background(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	f.check(cmd.Start())
	f.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd
}

// isolate gives a host a new network namespace.
func (f *Fleet) isolate(h *Host) {
	holder := exec.Command("sleep", "infinity")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	f.networks[h] = fmt.Sprintf("/proc/%d/ns/net", f.Background(holder).Process.Pid)
}

func (f *Fleet) ip(h *Host, script string) {
	cmd := f.on(h, "ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(script + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// Inside prepares a program to run in the hub's namespace.
func (f *Fleet) Inside(args ...string) *exec.Cmd { return f.on(f.Host, args...) }

// on prepares a program to run in a host's namespace.
func (f *Fleet) on(h *Host, args ...string) *exec.Cmd {
	return h.Command("nsenter", append([]string{"--net=" + f.networks[h]}, args...)...)
}

// Dial calls dial so that the sockets that it opens are in the hub's namespace.
func (f *Fleet) Dial(dial func() error) error { return f.within(f.Host, dial) }

// Boot starts a host's daemon, or the operator's. The socket on which that says it
// is ready has to be in its namespace.
func (f *Fleet) Boot(h *Host) {
	f.t.Helper()
	f.check(f.within(h, func() error { return h.Start() }))
}

func (f *Fleet) within(h *Host, do func() error) error {
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	f.check(err)
	defer home.Close()
	there, err := os.Open(f.networks[h])
	f.check(err)
	defer there.Close()
	f.check(unix.Setns(int(there.Fd()), unix.CLONE_NEWNET))
	err = do()
	f.check(unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
	runtime.UnlockOSThread()
	return err
}

// Run runs sermo fleet, and returns what it printed.
func (f *Fleet) Run(args ...string) (string, error) {
	out, err := f.Inside(append([]string{"sermo", "fleet"}, args...)...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("sermo fleet %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return string(out), err
}

// Must is Run for a command that has to succeed.
func (f *Fleet) Must(args ...string) string {
	f.t.Helper()
	out, err := f.Run(args...)
	f.check(err)
	return out
}

// Await is Must for a command that has to succeed in the end.
func (f *Fleet) Await(args ...string) {
	f.t.Helper()
	f.check(Eventually(func() error { _, err := f.Run(args...); return err }))
}

// StartNode starts a node of the hub, and waits until it listens.
func (f *Fleet) StartNode(i int) {
	log := fmt.Sprintf("%s/node%d.log", f.Dir, i+1)
	_ = os.Remove(log)
	f.Nodes[i] = f.Background(f.Inside(NatsTool("nats-server"), "-c", fmt.Sprintf("fleet/hub/node%d.conf", i+1), "-l", log))
	f.check(Eventually(func() error {
		if text, _ := os.ReadFile(log); !strings.Contains(string(text), "Server is ready") {
			return fmt.Errorf("the hub has only said:\n%s", text)
		}
		return nil
	}))
}

// KillNode is kill -9 of a node.
func (f *Fleet) KillNode(i int) {
	_, _ = f.Nodes[i].Process.Kill(), f.Nodes[i].Wait()
}

// Add enrols hosts with the label role=web, and starts them with the given
// configuration after FleetJoin.
func (f *Fleet) Add(configuration string, names ...string) {
	f.Must(append([]string{"enrol", "--label", "role=web"}, names...)...)
	f.Must("reload")
	key, err := os.ReadFile(f.Dir + "/.ssh/id_ed25519.pub")
	f.check(err)
	for _, name := range names {
		h := New(f.t, FleetJoin+configuration)
		f.Hosts[name] = h
		f.isolate(h)
		f.ip(f.Host, fmt.Sprintf("link add name %s type veth peer name eth0 netns %s\nlink set dev %[1]s master hub up", name, strings.Split(f.networks[h], "/")[2]))
		f.ip(h, fmt.Sprintf("addr add 10.77.1.%d/16 dev eth0\nlink set eth0 up", len(f.Hosts)))
		f.check(errors.Join(os.Rename(f.Dir+"/fleet/members/"+name+".pem", h.Dir+"/host.pem"), os.WriteFile(h.Dir+"/operators", key, 0o644)))
		f.Boot(h)
	}
	f.Await("status", "--wait", "1s")
}

// Cut drops every packet to and from a host, and tells neither end.
func (f *Fleet) Cut(name string) { f.ip(f.Host, "link set dev "+name+" nomaster") }

// Heal undoes Cut.
func (f *Fleet) Heal(name string) { f.ip(f.Host, "link set dev "+name+" master hub") }
