package e2e

import (
	"bufio"
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sermo/cmd/internal/hosttest"
	"sermo/events"
)

// streamHost is a daemon with two subscribers, siem and other.
type streamHost struct {
	*testing.T
	*hosttest.Host
	address string
}

const (
	streamService = "services:\n  web: {command: [$FIXTURE]}\n"
	streamUsers   = "users: {siem: {password_file: siem.pass}, other: {password_file: other.pass}}"
)

func newStreamHost(t *testing.T) *streamHost {
	t.Parallel()
	h := &streamHost{T: t, Host: hosttest.New(t, "")}
	port, err := hosttest.FreePort()
	h.ok(err)
	h.address = "127.0.0.1:" + port
	h.write("siem.pass", "\uFEFFsiem-secret\r\n\r\n")
	h.write("other.pass", "other-secret")
	h.subscribers(streamUsers)
	h.MustStart(t)
	h.Sermo(t, "request", "start", "web")
	return h
}

func (h *streamHost) ok(err error) {
	h.Helper()
	if err != nil {
		h.Fatalf("%v\n%s", err, h.Said())
	}
}

func (h *streamHost) write(name, text string) {
	h.ok(os.WriteFile(filepath.Join(h.Dir, name), []byte(text), 0o600))
}

func (h *streamHost) subscribers(settings string) {
	h.Configure(h, fmt.Sprintf("%ssubscribers: {listen: %q, %s}\n", streamService, h.address, settings))
}

func (h *streamHost) dial(user, password string, options ...nats.Option) (*nats.Conn, error) {
	conn, err := nats.Connect(h.address, append(options, nats.UserInfo(user, password), nats.NoReconnect(), nats.Timeout(hosttest.Patience))...)
	if err == nil {
		h.Cleanup(conn.Close)
	}
	return conn, err
}

func (h *streamHost) connect(user string, options ...nats.Option) *nats.Conn {
	h.Helper()
	conn, err := h.dial(user, user+"-secret", options...)
	h.ok(err)
	return conn
}

func (h *streamHost) lines() [][]byte {
	return bytes.Split(bytes.TrimSpace(h.Journal(h.T)), []byte("\n"))
}

// drain checks that the user gets exactly the journal's lines from the given seq
// on, and returns the seq that comes next.
func (h *streamHost) drain(user string, from int, options ...nats.Option) int {
	h.Helper()
	conn := h.connect(user, options...)
	defer conn.Close()
	js, _ := jetstream.New(conn)
	consumer, err := js.Consumer(h.Context(), "SERMO", user)
	h.ok(err)
	lines := h.lines()
	for i, line := range lines[from-1:] {
		m, err := consumer.Next()
		h.ok(err)
		meta, err := m.Metadata()
		h.ok(errors.Join(err, m.DoubleAck(h.Context())))
		if !bytes.Equal(m.Data(), line) || int(meta.Sequence.Stream) != from+i {
			h.Fatalf("got %s as message %d in place of %s", m.Data(), meta.Sequence.Stream, line)
		}
	}
	return len(lines) + 1
}

func (h *streamHost) awaitSaved(next int) {
	h.ok(hosttest.Eventually(func() error {
		if text, _ := os.ReadFile(h.Paths.State.Join("subscribers", "siem")); !bytes.HasPrefix(text, fmt.Appendf(nil, "%020d", next-1)) {
			return fmt.Errorf("the position is %q", text)
		}
		return nil
	}))
}

func TestSubscriberKeepsItsPlace(t *testing.T) {
	h := newStreamHost(t)
	next := h.drain("siem", 1)
	for _, upset := range []func(){
		func() { h.ok(h.End(syscall.SIGTERM)) },
		func() { h.awaitSaved(next); h.Kill() },
		func() { h.awaitSaved(next); h.Kill(); h.ok(os.RemoveAll(h.Paths.State.Join("stream"))) },
	} {
		h.Sermo(t, "request", "restart", "web")
		upset()
		h.MustStart(t)
		h.Sermo(t, "request", "restart", "web")
		next = h.drain("siem", next)
	}

	// What a client took and did not acknowledge comes first when it returns.
	h.Sermo(t, "request", "restart", "web")
	conn := h.connect("siem")
	_, err := conn.Request("$JS.API.CONSUMER.MSG.NEXT.SERMO.siem", nil, hosttest.Patience)
	h.ok(errors.Join(err, conn.Drain()))
	h.ok(hosttest.Eventually(func() error {
		conn := h.connect("siem")
		defer conn.Close()
		if m, err := conn.Request("$JS.API.CONSUMER.MSG.NEXT.SERMO.siem", nil, time.Second); err != nil || !bytes.Equal(m.Data, h.lines()[next-1]) {
			return errors.Join(errors.New("it did not come again"), err)
		}
		return nil
	}))
	h.drain("other", 1)

	// A position that is damaged, or belongs to another log, starts from the beginning.
	h.Sermo(t, "request", "stop", "web")
	h.ok(h.End(syscall.SIGTERM))
	position, err := os.ReadFile(h.Paths.State.Join("subscribers", "other"))
	h.ok(err)
	position[19] ^= 1
	h.write("state/subscribers/other", string(position))
	h.MustStart(t)
	h.drain("other", 1)
	h.Sermo(t, "freeze")
	h.ok(h.End(syscall.SIGTERM))
	h.ok(os.Rename(string(h.Paths.State), h.Dir+"/old"))
	h.ok(os.RemoveAll(string(h.Paths.Runtime)))
	h.ok(os.Mkdir(string(h.Paths.State), 0o700))
	for _, kept := range []string{"subscribers", "stream"} {
		h.ok(os.Rename(h.Dir+"/old/"+kept, h.Paths.State.Join(kept)))
	}
	h.MustStart(t)
	for len(h.lines()) <= next {
		h.Sermo(t, "request", "restart", "web")
	}
	h.drain("siem", 1)
}

func TestSubscriberIsReadOnly(t *testing.T) {
	h := newStreamHost(t)
	watcher, err := h.connect("other").SubscribeSync(">")
	h.ok(err)
	conn := h.connect("siem", nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	seen, err := conn.SubscribeSync(">")
	h.ok(err)
	before := len(h.lines())

	forbidden := []string{
		"sermo.requested.web", "$JS.API.STREAM.DELETE.SERMO", "$JS.API.STREAM.PURGE.SERMO", "$JS.API.STREAM.UPDATE.SERMO",
		"$JS.API.STREAM.CREATE.MINE", "$JS.API.STREAM.MSG.DELETE.SERMO", "$JS.API.CONSUMER.CREATE.SERMO.mine",
		"$JS.API.CONSUMER.DELETE.SERMO.siem", "$JS.API.CONSUMER.DELETE.SERMO.other", "$JS.API.CONSUMER.INFO.SERMO.other",
		"$JS.API.CONSUMER.MSG.NEXT.SERMO.other", "$SYS.REQ.SERVER.PING",
	}
	for _, subject := range forbidden {
		h.ok(errors.Join(conn.PublishRequest(subject, "answer", []byte(`{"seq":1}`)), conn.Flush()))
		if err := conn.LastError(); err == nil || !strings.Contains(err.Error(), subject) {
			t.Errorf("publishing to %s gave %v", subject, err)
		}
		// The server answers where it is told to, with more rights than the client's.
		h.ok(conn.PublishRequest("$JS.API.STREAM.INFO.SERMO", subject, nil))
		h.ok(conn.PublishRequest("$JS.API.CONSUMER.MSG.NEXT.SERMO.siem", subject, []byte(`{"batch":1,"no_wait":true}`)))
	}
	h.ok(errors.Join(conn.Publish("$JS.ACK.SERMO.other.1.1.1.1.0", nil), conn.Flush()))
	names, err := conn.Request("$JS.API.CONSUMER.NAMES.SERMO", nil, hosttest.Patience)
	if h.ok(err); !bytes.Contains(names.Data, []byte(`["siem"]`)) {
		t.Errorf("the consumers are %s", names.Data)
	}

	// The other user's first sight of anything is the next real event.
	h.Sermo(t, "freeze")
	m, err := watcher.NextMsg(hosttest.Patience)
	if h.ok(err); m.Subject != "sermo.frozen._" || !bytes.Equal(m.Data, h.lines()[before]) {
		t.Errorf("the other user saw %s on %s", m.Data, m.Subject)
	}
	h.drain("other", 1)
	h.Sermo(t, "unfreeze")
	for m.Subject != "sermo.unfrozen._" {
		m, err = seen.NextMsg(hosttest.Patience)
		if h.ok(err); strings.Contains(m.Reply, "other") {
			t.Errorf("siem saw the other user's message %s", m.Reply)
		}
	}
	conn.Close()
	h.write("other.pass", "changed") // which ends every connection
	h.Sermo(t, "config", "reload")
	h.drain("siem", 1)
}

func TestSubscribersFollowReload(t *testing.T) {
	h := newStreamHost(t)
	refused := func(user, password string) {
		t.Helper()
		if _, err := h.dial(user, password); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("%q with %q: %v", user, password, err)
		}
	}
	refused("", "")
	refused("nobody", "")
	refused("siem", "other-secret")
	next, conn := h.drain("siem", 1), h.connect("siem")
	h.Sermo(t, "config", "reload")
	h.ok(conn.Flush())

	busy, err := net.Listen("tcp", "127.0.0.1:0")
	h.ok(err)
	defer busy.Close()
	h.write("empty.pass", "\n")
	for settings, want := range map[string]string{
		`listen: "0.0.0.0:4222", ` + streamUsers:                                        "is not loopback",
		`listen: ":4222", ` + streamUsers:                                               "is not loopback",
		`listen: "` + busy.Addr().String() + `", ` + streamUsers:                        "address already in use",
		`listen: "127.0.0.1:1"`:                                                         "needs 1 to 64 users",
		`listen: "127.0.0.1:1", users: {a: {password_file: gone}}`:                      "no such file",
		`listen: "127.0.0.1:1", users: {a: {password_file: empty.pass}}`:                "has to hold one line",
		`listen: "127.0.0.1:1", users: {a.b: {password_file: siem.pass}}`:               "cannot hold a dot",
		`listen: "127.0.0.1:1", tls: {cert: siem.pass, key: siem.pass}, ` + streamUsers: "cannot use subscribers.tls",
	} {
		h.Configure(t, streamService+"subscribers: {"+settings+"}\n")
		if out, err := h.Command("sermo", "config", "reload").CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: %v\n%s", settings, err, out)
		}
	}
	h.ok(conn.Flush())

	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	key, err := x509.MarshalPKCS8PrivateKey(web.TLS.Certificates[0].PrivateKey)
	h.ok(err)
	h.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	h.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})))
	h.subscribers("tls: {cert: cert.pem, key: key.pem}, users: {siem: {password_file: siem.pass}}")
	h.Sermo(t, "config", "reload")
	trust := nats.RootCAs(h.Dir + "/cert.pem")
	h.drain("siem", next, trust)
	if _, err := h.dial("other", "other-secret", trust); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("a user who was removed: %v", err)
	}
	plain, err := net.Dial("tcp", h.address)
	h.ok(err)
	defer plain.Close()
	fmt.Fprint(plain, "CONNECT {\"user\":\"siem\",\"pass\":\"siem-secret\"}\r\nPING\r\n")
	for answers := bufio.NewScanner(plain); answers.Scan(); {
		if answers.Text() == "PONG" {
			t.Fatal("a client was let in without TLS")
		}
	}

	h.Configure(t, streamService)
	h.Sermo(t, "config", "reload")
	if _, err := h.dial("siem", "siem-secret", trust); !errors.Is(err, nats.ErrNoServers) {
		t.Errorf("with no subscribers configured: %v", err)
	}
}

func TestSubscriberWithTheNatsCLI(t *testing.T) {
	h := newStreamHost(t)
	cli := func(args string) (string, error) {
		out, err := h.Command(hosttest.NatsTool("nats"), strings.Fields("-s "+h.address+" --user siem --password siem-secret "+args)...).CombinedOutput()
		return string(out), err
	}
	lines := h.lines()
	next := 1
	for _, part := range [][][]byte{lines[:3], lines[3:]} {
		out, err := cli(fmt.Sprint("consumer next SERMO siem --raw --count ", len(part)))
		if want := string(bytes.Join(part, []byte("\n"))) + "\n"; err != nil || out != want {
			t.Errorf("%v: got\n%s\nwant\n%s", err, out, want)
		}
		next += len(part)
		h.awaitSaved(next)
	}
	for args, want := range map[string]string{"stream info SERMO": "sermo.>", "consumer info SERMO siem": "Explicit", "consumer ls SERMO": "siem"} {
		if out, err := cli(args); err != nil || !strings.Contains(out, want) {
			t.Errorf("nats %s: %v\n%s", args, err, out)
		}
	}
	for _, args := range []string{"pub sermo.requested.web {}", "stream rm SERMO -f", "stream purge SERMO -f", "consumer rm SERMO siem -f", "consumer next SERMO other"} {
		if out, err := cli("--timeout 300ms " + args); err == nil {
			t.Errorf("nats %s went through:\n%s", args, out)
		}
	}
	h.Sermo(t, "request", "restart", "web")
	h.drain("siem", next)
}

func TestSubscriberExample(t *testing.T) {
	h := newStreamHost(t)
	build := exec.Command("go", "build", "-trimpath", "-o", h.Dir+"/follow", "./docs/follow")
	build.Dir, build.Env = hosttest.Root, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	key, err := os.ReadFile(h.Paths.PublicKey())
	h.ok(err)
	h.write("first.pub", string(key))
	example := func(ctx context.Context, user, key string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, h.Dir+"/follow", h.address, user, key, user+".json")
		cmd.Dir, cmd.Env = h.Dir, []string{"NATS_PASSWORD=" + user + "-secret"}
		return cmd
	}
	for from, round := 0, 0; round < 2; round++ {
		h.Sermo(t, "audit-rotate")
		h.Sermo(t, "request", "restart", "web")
		ctx, stop := context.WithTimeout(t.Context(), hosttest.Patience)
		cmd := example(ctx, "siem", "first.pub")
		cmd.Stderr = t.Output()
		out, err := cmd.StdoutPipe()
		h.ok(errors.Join(err, cmd.Start()))
		printed, lines := bufio.NewScanner(out), h.lines()
		for _, line := range lines[from:] {
			if printed.Scan(); !bytes.Equal(printed.Bytes(), line) {
				t.Fatalf("it printed %q in place of %s", printed.Text(), line)
			}
		}
		from = len(lines)
		h.awaitSaved(from + 1)
		stop()
		_ = cmd.Wait()
	}

	// The journal is changed under the daemon, which hands out what it finds there.
	files, _ := filepath.Glob(h.Paths.Journal() + "/*.jsonl")
	text, err := os.ReadFile(files[0])
	h.ok(errors.Join(err, os.WriteFile(files[0], bytes.Replace(text, []byte(events.Manual), []byte("manuel"), 1), 0o600)))
	h.Damaged = true
	h.write("siem.pass", "changed")
	h.Sermo(t, "config", "reload")
	ctx, stop := context.WithTimeout(t.Context(), hosttest.Patience)
	defer stop()
	if out, _ := example(ctx, "other", "first.pub").CombinedOutput(); !bytes.Contains(out, []byte("does not sign the events")) || bytes.Contains(out, []byte("manuel")) {
		t.Errorf("on a changed log it said:\n%s", out)
	}
}
