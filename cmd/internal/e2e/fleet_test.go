package e2e

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/fleet/hub"
	"sermo/cmd/internal/hosttest"
	"sermo/events"
	"sermo/signer"
	"sermo/signer/approval"
	"sermo/signer/journal"
)

const fleetService = `access: {approvers: operators}
services:
  web:
    command: [$FIXTURE, -starts, $WORK/starts, -pidfile, $WORK/ready, -linger, $WORK/linger]
    preflight: {config: {command: [/usr/bin/test, "!", -e, $WORK/broken]}}
    postflight: {ready: {command: [/bin/sh, -c, 'kill -0 $(cat $WORK/ready)']}}
`

type testFleet struct {
	*hosttest.Fleet
	t *testing.T
}

func newTestFleet(t *testing.T, nodes int, hosts ...string) testFleet {
	t.Parallel()
	f := testFleet{hosttest.NewFleet(t, nodes), t}
	f.Add(fleetService, hosts...)
	f.Must("request", "start", "web", "--all", "--unstaged")
	return f
}

func (f testFleet) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f testFleet) says(text string, patterns ...string) {
	f.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			f.t.Fatalf("no %q in:\n%s", pattern, text)
		}
	}
}

// fails runs a command that must fail, and returns what it printed.
func (f testFleet) fails(args string, patterns ...string) string {
	f.t.Helper()
	out, err := f.Run(strings.Fields(args)...)
	if err == nil {
		f.t.Fatalf("sermo fleet %s succeeded:\n%s", args, out)
	}
	f.says(out, patterns...)
	return out
}

func (f testFleet) touch(host, name string) {
	f.ok(os.WriteFile(f.Hosts[host].Dir+"/"+name, nil, 0o644))
}

// started checks how often the service has been started on h1, h2 and so on.
func (f testFleet) started(want ...int) {
	f.t.Helper()
	for i, n := range want {
		text, _ := os.ReadFile(f.Hosts[fmt.Sprint("h", i+1)].Dir + "/starts")
		if got := bytes.Count(text, []byte("\n")); got != n {
			f.t.Fatalf("h%d was started %d times, not %d", i+1, got, n)
		}
	}
}

func (f testFleet) await(h *hosttest.Host, args, pattern string) {
	f.t.Helper()
	f.ok(hosttest.Eventually(func() error {
		if out, _ := h.Command("sermo", strings.Fields(args)...).CombinedOutput(); !regexp.MustCompile(pattern).Match(out) {
			return fmt.Errorf("no %q in:\n%s\n%s", pattern, out, h.Said())
		}
		return nil
	}))
}

// copied waits until the hub's copy of a log is the journal, byte for byte.
func (f testFleet) copied(host string) {
	f.t.Helper()
	f.ok(hosttest.Eventually(func() error {
		out, err := f.Run("events", "--json", "--host", host)
		out = strings.ReplaceAll(out, `,"enrolled_as":"`+host+`"}`, "}")
		if want := f.Hosts[host].Journal(f.t); err == nil && out != string(want) {
			err = fmt.Errorf("the hub has %d bytes of %s's %d\n%s", len(out), host, len(want), f.Hosts[host].Said())
		}
		return err
	}))
}

func (f testFleet) client() (client *hub.Client) {
	folder, err := hub.Open(f.Dir + "/fleet")
	f.ok(err)
	f.ok(f.Dial(func() (err error) { client, err = folder.Dial(); return err }))
	f.t.Cleanup(client.Conn.Close)
	return client
}

// dialAs connects to the hub as a plain client, with a member's credentials.
func (f testFleet) dialAs(file string) (conn *nats.Conn, err error) {
	id, err := hub.ReadIdentity(file)
	f.ok(err)
	err = f.Dial(func() (err error) {
		conn, err = nats.Connect("10.77.0.1:4000", nats.Secure(id.TLS()), nats.NoReconnect(), nats.Timeout(hosttest.Patience),
			nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
		return err
	})
	f.t.Cleanup(conn.Close)
	return conn, err
}

func rolloutID(out string) string {
	return regexp.MustCompile(`rollout (\w{26})`).FindStringSubmatch(out)[1]
}

func TestFleetRollout(t *testing.T) {
	f := newTestFleet(t, 1, "h1", "h2", "h3", "h4")
	f.fails("request restart web", "say which hosts")
	f.fails("request restart web --host h9", "unknown host")
	f.fails("request restart web --label role=db", "no host matches")
	f.fails("request restart web --host= --label role=web", "empty name")
	f.fails("request restart web --host h1 --label=", `cannot use the label ""`)
	f.fails("status nosuch", `none of these hosts has a service "nosuch"`)
	for _, verb := range []string{"init 10.77.0.1:5000 --fleet other", "enrol h9", "revoke h1", "reload"} {
		out, _ := f.Inside(strings.Fields("env SERMO_DRY_RUN=1 sermo fleet " + verb)...).CombinedOutput()
		f.says(string(out), "has no dry run")
	}
	f.says(f.Must("request", "restart", "web", "--all", "--dry-run"), `h4 +ok +would restart web`)
	const restart = "request restart web --label Role=WEB --parallel 2 --settle 20ms"
	out := f.Must(strings.Fields(restart)...)
	f.says(out, "canary: h1\nbatch: h2 h3\nbatch: h4\n", "4 of 4 ok")
	f.started(2, 2, 2, 2)
	f.says(f.Hosts["h2"].Sermo(t, "events", "--json", "--request", rolloutID(out)), `"type":"ordered".*fleet:alice.*SSH SIGNATURE`, `"type":"outcome".*"source":"fleet"`)

	f.touch("h2", "broken")
	id := rolloutID(f.fails(restart, `h2 +preflight_failed`, `h3 +ok`, `h4 +skipped`, "halted after the batch"))
	f.fails("resume "+id, `h4 +skipped`)
	f.fails("resume --max-failures 1 "+id, `h4 +ok`, "3 of 4 ok")
	f.started(3, 2, 3, 3)

	f.Hosts["h1"].Sermo(t, "lock", "web", "--ttl", "1h")
	f.fails(restart+" --max-failures 3", `h1 +blocked`, "halted after the canary", `resume \w+ .* --max-failures 1`)
	f.Hosts["h3"].Sermo(t, "freeze")
	f.ok(os.WriteFile(f.Hosts["h4"].Dir+"/policy.yml", []byte("rules:\n  local-only: {effect: deny, source: fleet}\n"), 0o644))
	f.Hosts["h4"].Sermo(t, "config", "reload")
	f.fails("request restart web --all --unstaged", `h1 +blocked .*lock`, `h3 +blocked .*fr`, `h4 +blocked .*local-only`, "0 of 4 ok")
	f.started(3, 2, 3, 3)
	f.says(f.Must("status"), `h3 +role=web +web running +\d+ +frozen`)

	// Past a canary that refuses, and then back to it.
	f.Hosts["h3"].Sermo(t, "unfreeze")
	id = rolloutID(f.fails("request restart web --host h1,h3 --settle 20ms", `h3 +skipped`))
	f.fails("resume "+id, `h1 +blocked`, `h3 +skipped`)
	f.fails("resume --max-failures 1 "+id, `h1 +blocked`, `h3 +ok`)
	f.Hosts["h1"].Sermo(t, "release", "web")
	file := f.Dir + "/fleet/rollouts/" + id + ".jsonl"
	earlier, err := os.ReadFile(file)
	f.ok(err)
	f.Must("resume", id)
	f.Must("resume", id)
	f.ok(os.WriteFile(file, earlier, 0o600)) // as after a power cut
	f.Must("resume", id)
	f.started(4, 2, 4, 3)

	f.Hosts["h1"].Configure(t, hosttest.FleetJoin+"services:\n  web: {command: [$FIXTURE, -crash, 700ms]}\n")
	f.Hosts["h1"].Sermo(t, "config", "reload")
	f.fails("request restart web --host h1,h2 --settle 2s", `h1 +(unhealthy|failed)`, `h2 +skipped`)
}

func TestFleetCapabilitiesAndPlans(t *testing.T) {
	f := newTestFleet(t, 1, "h1", "h2")
	f.says(f.Must("call", "service_status", "service=web", "--all"), `h2:\n.*"state":"running"`)
	f.fails("call no_such --all", `h1 +failed`)
	f.ok(os.WriteFile(f.Dir+"/plan.yml", []byte("goal: freshen\nsteps: [{capability: service_restart, args: {service: web}}]\n"), 0o644))
	out := f.Must("propose", "plan.yml", "--all")
	f.says(out, "(?s)h2:.*restart web, which.* is running")
	id := rolloutID(out)
	f.fails("execute "+id, `h1 +failed .*no approval.*sermo fleet approve `+id)
	f.fails("approve "+id, "nothing was approved")
	f.Must("approve", id, "--yes")
	f.started(1, 1)
	f.says(f.Must("execute", id, "--settle", "20ms"), "canary: h1", `h2 +ok +step 1 ok`)
	f.fails("execute "+id, "which is executed")
	f.started(2, 2)
	f.Must("verify")

	id = rolloutID(f.Must("propose", "plan.yml", "--all"))
	f.Must("approve", id, "--yes")
	h1, h2 := f.Hosts["h1"], f.Hosts["h2"]
	h1.Configure(t, hosttest.FleetJoin+"access: {approvers: operators}\nservices:\n  web: {command: [$FIXTURE, -crash, 700ms]}\n")
	h1.Sermo(t, "config", "reload")
	rollout := rolloutID(f.fails("execute --settle 2s "+id, `h1 +(unhealthy|failed +step 1)`, `h2 +skipped`))

	f.ok(os.WriteFile(h2.Dir+"/policy.yml", []byte("rules:\n  local-only: {effect: deny, source: fleet, caller: 'fleet:alice'}\n"), 0o644))
	h2.Sermo(t, "config", "reload")
	f.fails("propose plan.yml --host h2", `h2 +failed .*local-only`)
	f.fails("resume --max-failures 1 "+rollout, `h2 +blocked`)

	// Nor does it help that someone on the host proposed it.
	var local struct{ Plan string }
	f.ok(json.Unmarshal([]byte(h2.Sermo(t, "propose", "--json", f.Dir+"/plan.yml")), &local))
	h2.Sermo(t, "approve", local.Plan, "--yes", "--key", f.Dir+"/.ssh/id_ed25519")
	id = events.NewID()
	script := fmt.Sprintf(`{"rollout":%q,"hosts":["h2"],"task":{"plan":%q}}`+"\n", id, local.Plan)
	f.ok(os.WriteFile(f.Dir+"/fleet/rollouts/"+id+".jsonl", []byte(script), 0o600))
	f.fails("resume "+id, `h2 +blocked`)
	f.started(2, 2)
}

// The command is killed, and a node lost, while one host is in mid-restart.
func TestFleetRolloutOutlivesItsCommandAndANode(t *testing.T) {
	f := newTestFleet(t, 3, "h1", "h2", "h3")
	begin := func(args ...string) (*exec.Cmd, *bufio.Reader, string) {
		cmd := f.Inside(append([]string{"sermo", "fleet"}, args...)...)
		pipe, err := cmd.StdoutPipe()
		f.ok(err)
		f.Background(cmd)
		out := bufio.NewReader(pipe)
		first, _ := out.ReadString('\n')
		return cmd, out, rolloutID(first)
	}
	for file, admitted := range map[string]bool{f.Dir + "/fleet/hub/hub.pem": true, f.Hosts["h1"].Dir + "/host.pem": false} {
		id, err := hub.ReadIdentity(file)
		f.ok(err)
		if err := f.Dial(func() error {
			route, err := tls.Dial("tcp", "10.77.0.1:4002", id.TLS())
			if err == nil {
				defer route.Close()
				_, err = bufio.NewReader(route).ReadString('{')
			}
			return err
		}); (err == nil) != admitted {
			t.Errorf("joining the hub as a node with %s: %v", file, err)
		}
	}
	f.touch("h2", "linger")
	cmd, _, id := begin("request", "restart", "web", "--all", "--parallel", "1", "--settle", "10ms")
	f.await(f.Hosts["h2"], "events --request "+id, "verdict")
	f.fails("resume "+id, "still being run")
	_, _ = cmd.Process.Kill(), cmd.Wait()

	cmd, out, _ := begin("resume", id)
	for i := range f.Nodes { // the one that h2 has joined
		if log, _ := os.ReadFile(fmt.Sprintf("%s/node%d.log", f.Dir, i+1)); regexp.MustCompile(`10\.77\.1\.2:\d+ - lid`).Match(log) {
			f.KillNode(i)
			break
		} else if i == len(f.Nodes)-1 {
			t.Fatalf("h2 has joined no node:\n%s", log)
		}
	}
	f.ok(os.Remove(f.Hosts["h2"].Dir + "/linger"))
	rest, _ := out.ReadString(0)
	if f.says(rest, "3 of 3 ok"); cmd.Wait() != nil {
		t.Error(cmd.ProcessState)
	}
	f.started(2, 2, 2)
	f.copied("h2")
	f.Await("verify")
}

func TestFleetOrders(t *testing.T) {
	f := newTestFleet(t, 1, "h1", "h2")
	client := f.client()
	key, err := approval.FindKey(f.Dir+"/.ssh/id_ed25519", nil, nil)
	f.ok(err)
	report, err := client.Report(t.Context(), "h1", hub.Question{}, hosttest.Patience)
	f.ok(err)
	head, _ := signer.ParseCheckpoint(report.Checkpoint)
	sign := func(change func(*hub.Order)) hub.Question {
		o := hub.Order{
			ID: events.NewID(), Host: "h1", Origin: head.Origin, Expires: time.Now().Add(5 * time.Minute),
			Request: &api.Request{Service: "web", Action: events.Restart},
		}
		change(&o)
		signature, err := approval.Sign(key, o.Statement())
		f.ok(err)
		return hub.Question{Order: o.Statement(), Signature: signature}
	}
	send := func(host string, q hub.Question, want string) string {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), hosttest.Patience)
		defer cancel()
		for {
			answer, err := client.Ask(ctx, host, q)
			if f.ok(err); answer.Result != nil {
				got := fmt.Sprint(answer.Result.Result, ": ", answer.Result.Message, answer.Result.PID)
				f.says(got, want)
				return got
			}
		}
	}
	good := sign(func(*hub.Order) {})
	first := send("h1", good, "^ok")
	send("h1", good, "^"+first+"$")
	f.Hosts["h1"].Kill()
	f.Boot(f.Hosts["h1"])
	send("h1", good, "^"+first+"$")
	send("h2", good, `^declined.*is for the host "h1"`)
	send("h1", hub.Question{Order: bytes.Replace(good.Order, []byte("restart"), []byte("stop"), 1), Signature: good.Signature}, "^declined.*signature")
	send("h1", hub.Question{Order: good.Order}, "^declined.*signature")
	send("h1", sign(func(o *hub.Order) { o.Expires = time.Now().Add(-time.Second) }), "^declined.*expired")
	send("h1", sign(func(o *hub.Order) { o.Expires = time.Now().Add(time.Hour) }), "^declined.*the limit is 15m")
	send("h1", sign(func(o *hub.Order) { o.Origin += "x" }), "^declined.*another log")
	f.ok(f.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "stranger").Run())
	f.fails("request stop web --host h1 --key stranger", `h1 +declined .*not signed by a listed key`)
	f.started(2, 1)
	f.says(f.Hosts["h1"].Sermo(t, "events", "--type", "declined"), "expired")

	// The hub answers in the place of a host that is down.
	f.Hosts["h2"].Kill()
	_, err = client.Conn.Subscribe("ask.h2", func(m *nats.Msg) {
		_ = m.Respond(hub.Answer{Result: &hub.Result{Result: events.OK}}.Seal(make([]byte, 64), m.Data))
	})
	f.ok(errors.Join(err, client.Conn.Flush()))
	f.fails("request restart web --host h2", `h2 +no_answer .*not signed by the host`)
}

func TestFleetMembersAreKeptApart(t *testing.T) {
	f := newTestFleet(t, 1, "h1", "h2")
	f.Must("enrol", "--reader", "siem")
	f.Must("reload")
	f.Must("verify")
	client := f.client()
	host, err := f.dialAs(f.Hosts["h1"].Dir + "/host.pem")
	f.ok(err)
	reader, err := f.dialAs(f.Dir + "/fleet/members/siem.pem")
	f.ok(err)
	for _, subject := range []string{client.Subject("h2"), "ask.h2", "$JS.API.STREAM.DELETE.FLEET", "$JS.API.CONSUMER.DELETE.FLEET.siem"} {
		f.ok(errors.Join(
			host.Publish(subject, nil), host.PublishRequest(hub.LastSubject, subject, nil), host.Flush(),
			reader.Publish(subject, nil), reader.PublishRequest(hub.APIPrefix+".CONSUMER.INFO.FLEET.siem", subject, nil), reader.Flush()))
	}
	// From the hub, and from the host's own account there, the host's stream is out of reach.
	for _, conn := range []*nats.Conn{client.Conn, host} {
		f.ok(conn.Publish("sermo.requested.web", []byte("{}")))
		if m, err := conn.Request("$JS.API.STREAM.DELETE.SERMO", nil, time.Second); err == nil && bytes.Contains(m.Data, []byte("success")) {
			t.Errorf("deleting the stream gave %s", m.Data)
		}
	}
	f.Must("request", "restart", "web", "--all", "--unstaged")
	f.copied("h2")
	if said := f.Hosts["h1"].Said(); strings.Contains(said, "rebuilding") {
		t.Error(said)
	}

	js, _ := jetstream.NewWithAPIPrefix(reader, hub.APIPrefix)
	consumer, err := js.Consumer(t.Context(), hub.Stream, "siem")
	f.ok(err)
	got := map[string][]byte{}
	for _, name := range []string{"h1", "h2"} {
		for subject := client.Subject(name); !bytes.Equal(got[subject], f.Hosts[name].Journal(f.t)); {
			m, err := consumer.Next()
			f.ok(err)
			f.ok(m.DoubleAck(t.Context()))
			got[m.Subject()] = append(got[m.Subject()], m.Data()...)
		}
	}

	f.ok(hosttest.Eventually(func() error {
		info, err := consumer.Info(t.Context())
		if err == nil && info.NumAckPending > 0 {
			err = errors.New("the reader's acknowledgements were lost")
		}
		return err
	}))
	f.Hosts["h2"].Sermo(t, "freeze")
	const stock = " -s 10.77.0.1:4000 --tlsca fleet/hub/ca.crt --tlscert fleet/members/siem.pem --tlskey fleet/members/siem.pem --js-api-prefix FLEET.API"
	out, _ := f.Inside(strings.Fields(hosttest.NatsTool("nats") + stock + " consumer next FLEET siem --raw")...).CombinedOutput()
	f.says(string(out), `"type":"frozen"`)

	subject := client.Subject("h1")
	stored := func() string {
		stream, err := client.Prepare(t.Context())
		f.ok(err)
		m, err := stream.GetLastMsgForSubject(t.Context(), subject)
		f.ok(err)
		return m.Header.Get(hub.LastHeader)
	}
	before := stored()
	f.Must("revoke", "h1")
	f.fails("status --host h1", "unknown host")
	f.says(f.Must("events", "--host", "h1", "--json"), `"type":"outcome".*"enrolled_as":"h1@\w{16}"}`)
	f.Must("enrol", "h1") // which must not revive the old credentials
	f.Must("reload")
	if _, err := f.dialAs(f.Hosts["h1"].Dir + "/host.pem"); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("a revoked host: %v", err)
	}
	f.Hosts["h1"].Sermo(t, "request", "restart", "web")
	f.fails("status --host h1 --wait 500ms", "no answer")
	if after := stored(); after != before {
		t.Errorf("a revoked host's copy grew from %s to %s", before, after)
	}
	f.ok(os.Rename(f.Dir+"/fleet/members/h1.pem", f.Hosts["h1"].Dir+"/host.pem"))
	f.Hosts["h1"].Sermo(t, "config", "reload")
	f.copied("h1")
}

func (f testFleet) startWitness() {
	f.Configure(f.t, "fleet: {witness: fleet, silence: 1s}\n")
	f.Boot(f.Host)
}

// witnessed waits until the witness has accepted a host's newest checkpoint.
func (f testFleet) witnessed(host string) {
	f.t.Helper()
	note, _ := json.Marshal(f.Hosts[host].Sermo(f.t, "audit-checkpoint"))
	f.ok(hosttest.Eventually(func() error {
		if book, _ := os.ReadFile(f.Dir + "/fleet/witness.json"); !bytes.Contains(book, append([]byte(`"accepted":`), note...)) {
			return fmt.Errorf("the witness has %s\n%s", book, f.Said())
		}
		return nil
	}))
}

func TestFleetPartition(t *testing.T) {
	f := newTestFleet(t, 1, "h1", "h2")
	f.startWitness()
	f.witnessed("h1")
	f.Cut("h1")
	for range 5 {
		f.Hosts["h1"].Sermo(t, "request", "restart", "web")
	}
	f.Hosts["h1"].Sermo(t, "audit-rotate")
	id := rolloutID(f.fails("request restart web --all --unstaged --wait 1s", `h1 +no_answer`, `h2 +ok`))
	f.await(f.Host, "status", "h1 has not answered")
	f.Heal("h1")
	f.Must("resume", id)
	f.started(7, 2)
	f.copied("h1")
	f.witnessed("h1")
	f.await(f.Host, "events --type recovered", "fleet:h1:silent")

	// The hub loses everything, and the hosts fill it again.
	f.KillNode(0)
	f.ok(os.RemoveAll(f.Dir + "/fleet/store"))
	f.StartNode(0)
	f.Await("status")
	f.Must("verify", "--wait", "20s") // though the hosts have nothing new to send
	f.Must("request", "restart", "web", "--all", "--unstaged")
	f.copied("h1")
	f.witnessed("h1")
	f.says(f.Must("verify"), `h1 +verified +events 1 to \d+, 8 requests\n`)
	if alerts := f.Sermo(t, "events", "--type", "alert"); strings.Contains(alerts, ":log") {
		t.Error(alerts)
	}
}

// Root on a host has its key, and can make any log that verifies by itself.
func TestFleetWitness(t *testing.T) {
	f := newTestFleet(t, 1, "h1", "h2", "h3", "h4")
	f.startWitness()
	for name, h := range f.Hosts {
		f.ok(exec.Command("cp", "-a", string(h.Paths.State), h.Dir+"/earlier").Run())
		for range 3 {
			h.Sermo(t, "request", "restart", "web")
		}
		f.witnessed(name)
	}
	f.ok(f.End(syscall.SIGTERM)) // what it has accepted outlives it
	for name, more := range map[string]int{"h1": 0, "h2": 100, "h3": -1} {
		h := f.Hosts[name]
		h.Sermo(t, "request", "stop", "web")
		h.Kill()
		f.ok(errors.Join(os.RemoveAll(string(h.Paths.State)), os.RemoveAll(string(h.Paths.Runtime))))
		if more >= 0 {
			f.ok(os.Rename(h.Dir+"/earlier", string(h.Paths.State)))
			extendJournal(t, journal.Options{Paths: h.Paths}, more, nil)
		}
		f.Boot(h)
		_, err := h.Verify()
		f.ok(err)
	}
	f.Boot(f.Host)
	for _, alert := range []string{"h1 cut its log back", "h2 rewrote its log", "h3 replaced its log"} {
		f.await(f.Host, "status", alert)
	}
	f.fails("verify", `h1 +FAILED`, `h2 +FAILED`, `h3 +FAILED`, `h4 +verified`)

	f.Must("revoke", "h1", "h4")
	f.await(f.Host, "events --type recovered", "fleet:h1:log")
	f.fails("verify --host h1,h4", `h1@\w+ +FAILED .*cut its log back`, `h4@\w+ +verified`)
}

func TestFleetCopyWithLinesThatTheHostDidNotSend(t *testing.T) {
	f := newTestFleet(t, 1, "h1", "h2", "h3")
	f.Must("verify")
	client := f.client()
	line := []byte(`{"seq":1,"type":"frozen"}` + "\n")
	f.ok(errors.Join(client.Conn.Publish(client.Subject("h1"), line), client.Conn.Flush()))
	f.says(fmt.Sprint(client.Conn.LastError()), "(?i)permissions violation")

	head, _ := signer.ParseCheckpoint(f.Hosts["h2"].Sermo(t, "audit-checkpoint"))
	for host, header := range map[string]nats.Header{"h1": nil, "h2": {hub.OriginHeader: {head.Origin}}} {
		conn, err := f.dialAs(f.Hosts[host].Dir + "/host.pem")
		f.ok(err)
		_, err = conn.RequestMsg(&nats.Msg{Subject: hub.LogSubject, Header: header, Data: line}, hosttest.Patience)
		f.ok(err)
	}
	f.fails("verify", `h1 +FAILED .*not of the log`, `h2 +FAILED .*event 1 follows`, `h3 +verified`)
	f.startWitness()
	f.await(f.Host, "status", "h1 replaced its log or shares")
	f.await(f.Host, "status", "h2 rewrote its log.*a gap or a repeat")

	f.Hosts["h1"].Sermo(t, "freeze")
	f.await(f.Hosts["h1"], "status", "share credentials")
	if out := f.Must("events", "--json", "--host", "h1"); strings.Count(out, `{"seq":2,`) != 1 {
		t.Errorf("the log was sent again:\n%s", out)
	}
}

func TestFleetWithASermodAsItsHub(t *testing.T) {
	f := newTestFleet(t, 1, "h1")
	h := f.Hosts["h1"]
	refuses := func(h *hosttest.Host, verb string, patterns ...string) {
		t.Helper()
		out, err := h.Command("sermo", "config", verb).CombinedOutput()
		if f.says(string(out), patterns...); err == nil {
			t.Errorf("config %s succeeded", verb)
		}
	}

	// No mistake keeps a daemon from starting.
	var taken net.Listener
	f.ok(f.Dial(func() (err error) { taken, err = net.Listen("tcp", "127.0.0.1:4500"); return err }))
	f.ok(os.WriteFile(f.Dir+"/siem.pass", []byte("secret"), 0o600))
	const subscribers = "subscribers: {listen: '127.0.0.1:4500', users: {siem: {password_file: siem.pass}}}\n"
	f.Configure(t, subscribers+"fleet: {hub: fleet/hub/node1.conf}\n")
	f.Boot(f.Host)
	f.says(f.Sermo(t, "status"), "cannot run the hub", "cannot serve subscribers")
	refuses(f.Host, "reload", "cannot run the hub", "cannot serve subscribers", "stays in force")
	f.KillNode(0)
	f.ok(taken.Close())
	f.Sermo(t, "config", "reload")
	f.says(f.Sermo(t, "events", "--type", "recovered"), "fleet_hub", "subscribers")

	h.Kill()
	h.Configure(t, subscribers+hosttest.FleetJoin+fleetService)
	f.ok(errors.Join(os.Chmod(h.Dir+"/host.pem", 0o644), os.Rename(h.Dir+"/operators", h.Dir+"/aside")))
	refuses(h, "check", "chmod 600", "fleet.operators", "siem.pass")
	f.ok(os.WriteFile(h.Dir+"/operators", []byte("ssh-ed25519 AAAA"), 0o644))
	f.Boot(h)
	f.says(h.Sermo(t, "status"), "web +running", "any user can read", "not a plain OpenSSH", "siem.pass")
	h.Configure(t, hosttest.FleetJoin+fleetService)
	f.ok(errors.Join(os.Chmod(h.Dir+"/host.pem", 0o600), os.Rename(h.Dir+"/aside", h.Dir+"/operators")))
	h.Sermo(t, "config", "reload")
	f.Await("status")

	f.Must("revoke", "h1")
	f.Must("enrol", "h1")
	f.Must("reload")
	f.await(h, "status", "the hub refuses this host")
	f.fails("status --wait 200ms", "no answer", "sermo fleet reload")
	f.ok(os.Rename(f.Dir+"/fleet/members/h1.pem", h.Dir+"/host.pem"))
	h.Sermo(t, "config", "reload")
	f.await(h, "events --type recovered", "fleet_link")
	f.copied("h1")
}

// extendJournal adds to a journal that no daemon has open.
func extendJournal(t *testing.T, o journal.Options, n int, then func(*journal.Journal) error) {
	if err := os.MkdirAll(string(o.Paths.Runtime), 0o755); err != nil {
		t.Fatal(err)
	}
	j, err := journal.Open(o)
	if err != nil {
		t.Fatal(err)
	}
	for range n {
		err = errors.Join(err, j.Append(&events.Event{Type: events.Unfrozen}))
	}
	if then != nil {
		err = errors.Join(err, then(j))
	}
	if err = errors.Join(err, j.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestFleetHostOverItsShareWaits(t *testing.T) {
	f := newTestFleet(t, 1, "h1", "h2")
	h := f.Hosts["h1"]
	share := func(mib uint32) {
		_, err := hub.Change(f.Dir+"/fleet", func(roster *hub.Fleet) error { roster.Share = mib; return nil })
		f.ok(err)
		f.Await("status")
	}
	share(1)
	h.Sermo(t, "request", "restart", "web")
	f.copied("h1")

	// The share outlasts the daemon, which finds 3 MiB more in its journal.
	f.ok(h.End(syscall.SIGTERM))
	extendJournal(t, journal.Options{Paths: h.Paths}, 0, func(j *journal.Journal) error {
		flood := make([]*events.Event, 1500)
		for i := range flood {
			flood[i] = &events.Event{Type: events.Unfrozen, Message: strings.Repeat("x", 2000)}
		}
		return j.Append(flood...)
	})
	f.Boot(h)
	f.await(h, "status", "used its share")
	f.Must("request", "restart", "web", "--all", "--unstaged")
	f.copied("h2")
	f.says(f.Must("status"), `h1 .*web running +\d{3,} +alert fleet_link`)
	if size := len(f.Must("events", "--json", "--host", "h1")); size < 1<<20-50<<10 || size > 1<<20+200<<10 {
		t.Errorf("the hub has %d bytes of h1's", size)
	}
	f.fails("verify --wait 1s", `h1 +FAILED +the hub's copy is incomplete`, `h2 +verified`)

	share(8)
	f.await(h, "events --type recovered", "fleet_link")
	f.copied("h1")
	f.says(f.Must("verify"), `h1 +verified`)
	if alerts := h.Sermo(t, "events", "--type", "alert"); strings.Count(alerts, "fleet_link") != 1 {
		t.Error(alerts)
	}
}

func TestFleetJoinedWithAPrunedLog(t *testing.T) {
	f := newTestFleet(t, 1, "h1")
	h := f.Hosts["h1"]
	f.ok(h.End(syscall.SIGTERM))
	snapshot, err := os.ReadFile(h.Paths.State.Join("snapshot"))
	f.ok(err)
	extendJournal(t, journal.Options{Paths: h.Paths, SegmentSize: 1}, 3, func(j *journal.Journal) error {
		_, state, _ := bytes.Cut(snapshot, []byte("\n"))
		var s struct{ Seq uint64 }
		return errors.Join(json.Unmarshal(state, &s), j.Prune(time.Now().Add(time.Hour), s.Seq, state))
	})
	f.Must("revoke", "h1")
	f.Must("enrol", "h1")
	f.Must("reload")
	f.ok(os.Rename(f.Dir+"/fleet/members/h1.pem", h.Dir+"/host.pem"))
	f.Boot(h)
	f.startWitness()
	f.witnessed("h1")
	f.says(f.Must("verify"), `h1 +verified +events \d\d+ to`)
}

func TestFleetDemo(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("unshare", "--net", "sh", "-c", `ip link set lo up && exec "$0" "$1"`, hosttest.Root+"/testdata/fleet-demo.sh", hosttest.Bin).CombinedOutput()
	if err != nil || bytes.Count(out, []byte("verified")) != 5 {
		t.Errorf("%v\n%s", err, out)
	}
}
