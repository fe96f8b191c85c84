package bench

import (
	"errors"
	"os"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sys/unix"

	"sermo/cmd/internal/hosttest"
)

// BenchmarkMCP is a client's whole wait for a sandboxed read, recorded and signed.
// Its floor is one process start, and a synced write for each of the three events.
func BenchmarkMCP(b *testing.B) {
	h := hosttest.New(b, "")
	h.MustStart(b)
	session, err := sdk.NewClient(&sdk.Implementation{Name: "bench"}, nil).Connect(b.Context(), &sdk.CommandTransport{Command: h.Command("sermo", "mcp")}, nil)
	must(b, err)
	defer session.Close()
	read := func(capability string) func() {
		return func() {
			result, err := session.CallTool(b.Context(), &sdk.CallToolParams{Name: "investigate", Arguments: map[string]string{"capability": capability}})
			if must(b, err); result.IsError {
				b.Fatal(result.Content[0])
			}
		}
	}
	file, err := os.Create(h.Dir + "/floor")
	must(b, err)
	defer file.Close()
	floor := func() {
		must(b, h.Command("true").Run())
		for range 3 {
			_, err := file.Write(make([]byte, 512))
			must(b, errors.Join(err, unix.Fdatasync(int(file.Fd()))))
		}
	}
	times := race(101, timed(read("system_metrics")), timed(read("disk_usage")), timed(read("process_list")), timed(floor))
	for i, name := range []string{"metrics-ms", "disk-ms", "processes-ms", "floor-ms"} {
		b.ReportMetric(ms(times[i]), name)
	}
	b.ReportMetric(float64(times[0])/float64(times[3]), "x-floor")
	b.ReportMetric(0, "ns/op")
}
