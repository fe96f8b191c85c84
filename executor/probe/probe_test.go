package probe

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"sermo/config"
	"sermo/executor/proc"
)

func TestProbes(t *testing.T) {
	pages := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/sick":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "/moved":
			http.Redirect(w, r, "/sick", http.StatusFound)
		case "/hangs":
			<-r.Context().Done()
		}
		fmt.Fprint(w, "all well")
	})
	plain, secure, closed := httptest.NewServer(pages), httptest.NewTLSServer(pages), httptest.NewServer(pages)
	defer plain.Close()
	defer secure.Close()
	closed.Close()
	dir := config.Path(t.TempDir())
	ca, socket := config.Path(dir.Join("ca.pem")), config.Path(dir.Join("socket"))
	listener, err := net.Listen("unix", string(socket))
	if err == nil {
		defer listener.Close()
		err = os.WriteFile(string(ca), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	address := func(s *httptest.Server) config.Address { return config.Address(s.Listener.Addr().String()) }
	days := config.Count(time.Until(secure.Certificate().NotAfter).Hours() / 24)
	const brief = config.Duration(50 * time.Millisecond)

	for i, c := range []struct {
		probe  config.Probe
		want   Verdict
		detail string
	}{
		{config.Probe{Command: config.Argv{"echo", "fine"}, Expect: "fine"}, Passed, "fine"},
		{config.Probe{Command: config.Argv{"echo", "fine"}, Expect: "PONG"}, Failed, "lacks"},
		{config.Probe{Command: config.Argv{"false"}}, Failed, "status 1"},
		{config.Probe{Command: config.Argv{"sh", "-c", "kill -SEGV $$"}}, Unknown, "SIGSEGV"},
		{config.Probe{Command: config.Argv{"no-such-program"}}, Unknown, "whole path"},
		{config.Probe{Command: config.Argv{"yes"}, Timeout: 10 * brief}, TimedOut, "timed out"},
		{config.Probe{TCP: address(plain)}, Passed, "answers"},
		{config.Probe{TCP: address(plain), Send: "GET / HTTP/1.0\r\n\r\n", Expect: "all well"}, Passed, ""},
		{config.Probe{TCP: address(plain), Send: "GET / HTTP/1.0\r\n\r\n", Expect: "PONG"}, Failed, "PONG"},
		{config.Probe{TCP: address(plain), Expect: "220", Timeout: brief}, TimedOut, ""},
		{config.Probe{TCP: address(closed)}, Failed, "refused"},
		{config.Probe{Unix: socket}, Passed, ""},
		{config.Probe{Unix: socket + "2"}, Failed, "no such file"},
		{config.Probe{HTTP: config.URL(plain.URL), Expect: "well"}, Passed, "200"},
		{config.Probe{HTTP: config.URL(plain.URL + "/sick")}, Failed, "503"},
		{config.Probe{HTTP: config.URL(plain.URL + "/sick"), Status: 503}, Passed, "503"},
		{config.Probe{HTTP: config.URL(plain.URL + "/moved")}, Passed, "302"},
		{config.Probe{HTTP: config.URL(plain.URL + "/hangs"), Timeout: brief}, TimedOut, ""},
		{config.Probe{HTTP: config.URL(closed.URL + "/?token=hunter2")}, Failed, "refused"},
		{config.Probe{HTTP: config.URL(secure.URL), CA: ca}, Passed, "200"},
		{config.Probe{TLS: address(secure), CA: ca, MinDays: days - 1}, Passed, " days"},
		{config.Probe{TLS: address(secure), CA: ca, MinDays: days + 1}, Failed, " days"},
		{config.Probe{TLS: address(secure)}, Failed, "unknown authority"},
		{config.Probe{TLS: address(secure), CA: ca, ServerName: "another.test"}, Failed, "another.test"},
		{config.Probe{File: ca, MaxAge: config.Duration(time.Hour)}, Passed, "ago"},
		{config.Probe{File: "/bin/sh", MaxAge: brief}, Failed, "ago"},
		{config.Probe{File: ca + "2"}, Failed, "does not exist"},
	} {
		if c.probe.Timeout == 0 {
			c.probe.Timeout = config.Duration(time.Minute)
		}
		got := Subject{Family: proc.Family{Mark: "probe-test"}}.Run(t.Context(), &c.probe)
		if got.Verdict != c.want || !strings.Contains(got.Detail, c.detail) || strings.Contains(got.Detail, "hunter2") || len(got.Detail) > 100<<10 {
			t.Errorf("probe %d: verdict %d, %.200q; want %d, %q", i, got.Verdict, got.Detail, c.want, c.detail)
		}
	}
}
