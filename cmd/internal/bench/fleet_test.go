package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"sermo/cmd/internal/fleet/hub"
	"sermo/cmd/internal/hosttest"
)

const fleetSize = 100

func hostNames(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("h", i+1))
	}
	return names
}

// hubUsage returns the memory, in KiB, and the processor time of all the hub's nodes.
func hubUsage(b *testing.B, f *hosttest.Fleet) (memory float64, cpu time.Duration) {
	for _, node := range f.Nodes {
		p, err := procfs.NewProc(node.Process.Pid)
		must(b, err)
		stat, err := p.Stat()
		must(b, err)
		memory, cpu = memory+float64(stat.ResidentMemory())/1024, cpu+time.Duration(stat.CPUTime()*float64(time.Second))
	}
	return memory, cpu
}

// BenchmarkFleet runs a hub of three nodes and 100 daemons, each in its own
// network namespace.
func BenchmarkFleet(b *testing.B) {
	f, names := hosttest.NewFleet(b, 3), hostNames(fleetSize)
	f.Await("events")
	empty, _ := hubUsage(b, f)
	f.Add("services:\n  web: {command: [sleep, infinity]}\n", names...)
	f.Must("request", "start", "web", "--all", "--unstaged")
	folder, err := hub.Open(f.Dir + "/fleet")
	must(b, err)
	var client *hub.Client
	must(b, f.Dial(func() (err error) { client, err = folder.Dial(); return err }))
	defer client.Conn.Close()
	stored := func() uint64 {
		f.Await("verify")
		stream, err := client.Prepare(b.Context())
		must(b, err)
		return stream.CachedInfo().State.Bytes
	}

	b.Run("restart", func(b *testing.B) {
		ssh := startSSH(b, f)
		medians := race(5, timed(func() { f.Must("request", "restart", "web", "--all", "--unstaged") }), timed(func() {
			var all errgroup.Group
			for _, h := range f.Hosts {
				all.Go(func() error { return ssh(hosttest.Bin + "/sermo request restart web --config " + h.Dir + "/sermo.yml") })
			}
			must(b, all.Wait())
		}))
		b.ReportMetric(ms(medians[0]), "ms/fleet")
		b.ReportMetric(ms(medians[1]), "ms/ssh")
		b.ReportMetric(float64(medians[1])/float64(medians[0]), "x-faster")
	})

	b.Run("hub", func(b *testing.B) {
		before := stored()
		_, cpuBefore := hubUsage(b, f)
		for range 5 {
			f.Must("request", "restart", "web", "--all", "--unstaged")
		}
		memory, cpu := hubUsage(b, f)
		b.ReportMetric(ms(cpu-cpuBefore)/5/fleetSize, "cpu-ms/restart")
		b.ReportMetric(float64(stored()-before)/5/fleetSize, "B/restart")
		b.ReportMetric((memory-empty)/fleetSize, "KiB/host")
	})

	b.Run("partition", func(b *testing.B) {
		f.Cut("h1")
		_, cpuBefore := hubUsage(b, f)
		f.Hosts["h1"].Sermo(b, "request", "restart", "web")
		<-time.After(time.Minute)
		_, cpu := hubUsage(b, f)
		copied, err := client.Conn.SubscribeSync(client.Subject("h1"))
		must(b, err)
		must(b, client.Conn.Flush())
		b.ReportMetric(timed(func() {
			f.Heal("h1")
			_, err = copied.NextMsg(time.Minute)
		})().Seconds(), "s-to-catch-up")
		must(b, err)
		b.ReportMetric(ms(cpu-cpuBefore)/60/fleetSize, "idle-hub-cpu-ms/s/host")
	})
}

// startSSH starts an OpenSSH server on the fleet's network, and returns what runs
// a command through it.
func startSSH(b *testing.B, f *hosttest.Fleet) func(command string) error {
	must(b, os.MkdirAll("/run/sshd", 0o755))
	key := f.Dir + "/.ssh/id_ed25519"
	f.Background(f.Inside("/usr/sbin/sshd", "-D", "-f", "/dev/null", "-h", key, "-oAuthorizedKeysFile="+key+".pub", "-oStrictModes=no",
		"-oMaxStartups=1000", "-oPidFile=none", "-oSetEnv=HOME="+f.Dir))
	ssh := func(command string) error {
		const options = "-F /dev/null -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -oBatchMode=yes"
		if out, err := f.Inside(append(strings.Fields("ssh "+options), "-i", key, "10.77.0.1", command)...).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}
	must(b, hosttest.Eventually(func() error { return ssh("true") }))
	return ssh
}

// BenchmarkFleetRoster measures what enrolled hosts cost one node before any connects.
func BenchmarkFleetRoster(b *testing.B) {
	const hosts = 2000
	f := hosttest.NewFleet(b, 1)
	empty, _ := hubUsage(b, f)
	f.Must(append([]string{"enrol"}, hostNames(hosts)...)...)
	b.ReportMetric(timed(func() { f.Must("reload") })().Seconds(), "s/reload")
	memory, _ := hubUsage(b, f)
	b.ReportMetric((memory-empty)/hosts, "KiB/host")
}
