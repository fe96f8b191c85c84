package capability

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sermo/events"
)

func TestReads(t *testing.T) {
	host := newHost(t)
	var metrics struct {
		Total int64 `json:"memory_total_bytes"`
	}
	var info unix.Sysinfo_t
	must(t, unix.Sysinfo(&info))
	result := invoke(t, host, "system_metrics").do(&metrics)
	if s := result.Sandbox; metrics.Total != int64(info.Totalram)*int64(info.Unit) || s.Landlock == 0 || !s.Seccomp || !s.NoNewPrivs || s.Network || s.Writable != nil {
		t.Errorf("%s in %+v", result.Output, s)
	}

	dir := t.TempDir() + "/small disk"
	must(t, os.Mkdir(dir, 0o755), unix.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"))
	defer func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) }()
	write(t, dir+"/half", strings.Repeat("x", 512<<10))
	for _, args := range [][]string{nil, {"path=" + dir + "/half"}} {
		var disks page[disk]
		invoke(t, host, "disk_usage", args...).do(&disks)
		if !slices.ContainsFunc(disks.Items, func(d disk) bool { return d.Mount == dir && d.Percent == 50 }) || (disks.Total == 1) != (args != nil) {
			t.Errorf("%q: %+v", args, disks)
		}
	}

	exe, p := sleeper(t, "Listed-One", 65534)
	var processes page[process]
	invoke(t, host, "process_list", "name=listed-one").do(&processes)
	if !slices.ContainsFunc(processes.Items, func(got process) bool {
		return got.Process == p && got.Exe == exe && got.User == "nobody" && got.Parent == os.Getpid() && got.Memory > 0
	}) {
		t.Errorf("%+v", processes)
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	var sockets page[connection]
	invoke(t, host, "network_connections", "state=listen", fmt.Sprint("port=", listener.Addr().(*net.TCPAddr).Port)).do(&sockets)
	if !slices.Contains(sockets.Items, connection{Protocol: "tcp", State: "listen", Local: listener.Addr().String()}) {
		t.Errorf("%+v", sockets)
	}

	var links page[link]
	invoke(t, host, "network_interfaces").do(&links)
	if !slices.ContainsFunc(links.Items, func(l link) bool { return l.Name == "lo" && l.Up && slices.Contains(l.Addresses, "127.0.0.1/8") }) {
		t.Errorf("%+v", links)
	}
}

func TestServices(t *testing.T) {
	host := newHost(t, Service{Name: "web"}, Service{Name: "door", Protected: true})
	host.Status = func(string) (any, error) { return []string{`said "password=hunter2"`}, nil }
	host.Logs = func(_ string, lines int) (string, error) {
		return strings.Repeat(strings.Repeat("x", 100)+"\n", lines-4) +
			"-----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----\n\x1b[2Jlast\n", nil
	}
	var lines page[string]
	result := invoke(t, host, "service_logs", "service=door", "lines=1000").do(&lines)
	if end := lines.Items[len(lines.Items)-2:]; !lines.Truncated || len(result.Output) > MaxOutput || !slices.Equal(end, []string{"[redacted]", `\x1b[2Jlast`}) {
		t.Errorf("%d bytes, ending in %q", len(result.Output), end)
	}
	var status []string
	result = invoke(t, host, "service_status", "service=web").do(&status)
	if status[0] != `said "password=[redacted]"` || result.Sandbox.NoNewPrivs {
		t.Errorf("%q in %+v", status, result.Sandbox)
	}

}

func TestTheChildStartsAfterAnUpgradeRemovedTheProgram(t *testing.T) {
	if role() != "" {
		must(t, os.Remove(role()))
		invoke(t, newHost(t), "system_metrics").do(new(struct{}))
		return
	}
	copied := t.TempDir() + "/sermod"
	must(t, exec.Command("cp", fmt.Sprintf("/proc/%d/exe", os.Getpid()), copied).Run())
	cmd := again(t, copied)
	cmd.Path = copied
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s", out)
	}
}

func TestOutputIsCapped(t *testing.T) {
	big := slices.Repeat([]string{strings.Repeat("<", 500)}, 100)
	for _, output := range []json.RawMessage{listed("thing", big, 100).Output, marshal(big)} {
		var got struct{ Truncated bool }
		capped := report{Output: output}.result(events.Sandbox{}).Output
		if must(t, json.Unmarshal(capped, &got)); !got.Truncated || len(capped) > MaxOutput {
			t.Errorf("%d bytes, %+v", len(capped), got)
		}
	}
}
