package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/hosttest"
	"sermo/events"
	"sermo/signer/journal"
)

func TestSinkScenarios(t *testing.T) { hosttest.RunScripts(t, "sinks", nil) }

// sinkHost is a host with one service, whose requests are the load.
type sinkHost struct {
	*hosttest.Host
	*testing.T
}

const sinkService = "services: {app: {command: [sleep, '600'], guards: {calm: {when: {file: flag}, blocks: [stop]}}}}\n"

func newSinkHost(t *testing.T) sinkHost {
	t.Parallel()
	return sinkHost{hosttest.New(t, sinkService), t}
}

func (h sinkHost) ok(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h sinkHost) port() string {
	port, err := hosttest.FreePort()
	h.ok(err)
	return port
}

func (h sinkHost) file(name string) []byte {
	text, _ := os.ReadFile(filepath.Join(h.Dir, name))
	return text
}

func (h sinkHost) put(name, text string) {
	h.ok(os.WriteFile(filepath.Join(h.Dir, name), []byte(text), 0o600))
}

// load makes n requests, each of which has to be answered whatever the sinks do.
func (h sinkHost) load(n int) {
	h.Helper()
	for range n {
		h.Sermo(h.T, "request", "start", "app", "--reason", `a|b=c\ "d" <!channel> é`+"\n\x1b[2J<110>1 forged")
	}
}

// logLines returns the journal, in which line i has seq i+1.
func (h sinkHost) logLines() (lines []string) {
	for line := range events.Lines(h.Journal(h.T)) {
		lines = append(lines, string(line))
	}
	return lines
}

// awaitSinks waits until every sink's status is as wanted.
func (h sinkHost) awaitSinks(wanted func(api.Sink) bool) {
	h.Helper()
	h.ok(hosttest.Eventually(func() error {
		var status api.Status
		err := h.Client().Get(context.Background(), "/v1/status", &status)
		for _, s := range status.Sinks {
			if !wanted(s) {
				return fmt.Errorf("sinks: %+v", status.Sinks)
			}
		}
		return err
	}))
}

func sinkCaughtUp(s api.Sink) bool { return s.Lag == 0 && s.Problem == "" }

// sinkReceiver is a server that can be stalled, killed and started again.
type sinkReceiver struct {
	start, stall, kill func()
}

// program is a receiver that serves once the given address can be dialled.
func (h sinkHost) program(network, address string, argv ...string) sinkReceiver {
	var cmd *exec.Cmd
	r := sinkReceiver{
		stall: func() { h.ok(cmd.Process.Signal(syscall.SIGSTOP)) },
		kill: func() {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		},
		start: func() {
			cmd = h.Command(argv[0], argv[1:]...)
			cmd.Stderr, cmd.SysProcAttr = h.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			h.ok(cmd.Start())
			h.ok(hosttest.Eventually(func() error {
				conn, err := net.Dial(network, address)
				if err == nil {
					err = conn.Close()
				}
				return err
			}))
		},
	}
	r.start()
	h.Cleanup(r.kill)
	return r
}

// ordeal runs the sinks through a stall, the death of a receiver with unread
// events in its sockets, and the death of the daemon.
func (h sinkHost) ordeal(r sinkReceiver, sinks string) {
	h.Helper()
	h.Configure(h.T, sinkService+sinks)
	h.MustStart(h.T)
	h.load(3)
	h.awaitSinks(sinkCaughtUp)

	r.stall()
	h.load(20)
	h.awaitSinks(func(s api.Sink) bool { return s.Lag >= 60 && strings.Contains(s.Problem, "has not answered") })
	r.kill()
	h.load(3)
	h.awaitSinks(func(s api.Sink) bool { return s.Lag >= 69 && strings.Contains(s.Problem, "cannot") })
	r.start()
	h.awaitSinks(sinkCaughtUp)

	r.stall()
	h.load(5)
	h.Kill()
	r.kill()
	h.ok(os.RemoveAll(h.Paths.State.Join("stream")))
	r.start()
	h.MustStart(h.T)
	h.load(3)
	h.ok(h.End(syscall.SIGTERM)) // which drains them
}

// wantLog checks that got is the journal, byte for byte and in order, once repeats
// are dropped.
func (h sinkHost) wantLog(name string, got []string) {
	h.Helper()
	want, next, seen := h.logLines(), 0, map[string]bool{}
	for _, line := range got {
		if seen[line] {
			continue
		}
		if next == len(want) || line != want[next] {
			h.Fatalf("%s: after event %d came %s", name, next, line)
		}
		seen[line], next = true, next+1
	}
	if next < len(want) {
		h.Fatalf("%s: got %d of %d events", name, next, len(want))
	}
}

// nativeIn returns the signed line that a message in any format carries.
func (h sinkHost) nativeIn(message string) string {
	if _, raw, ok := strings.Cut(message, " rawEvent="); ok && strings.HasPrefix(message, "CEF:0|") {
		return strings.NewReplacer(`\\`, `\`, `\=`, "=").Replace(raw)
	}
	var ocsf struct {
		Raw string `json:"raw_data"`
	}
	if h.ok(json.Unmarshal([]byte(message), &ocsf)); ocsf.Raw != "" {
		return ocsf.Raw
	}
	return message
}

// The queue is direct so that what rsyslog has read is not lost with its memory.
const rsyslogConf = `
global(workDirectory="$WORK" defaultNetstreamDriverCAFile="$WORK/cert.pem"
  defaultNetstreamDriverCertFile="$WORK/cert.pem" defaultNetstreamDriverKeyFile="$WORK/key.pem")
main_queue(queue.type="Direct")
module(load="imtcp")
module(load="imuxsock" SysSock.Use="off")
input(type="imuxsock" socket="$WORK/log.sock")
input(type="imtcp" name="tls" address="127.0.0.1" port="$TLS" streamDriver.name="gtls" streamDriver.mode="1" streamDriver.authMode="x509/certvalid")
input(type="imtcp" name="tcp" address="127.0.0.1" port="$TCP")
template(name="file" type="string" string="$WORK/%inputname%.out")
template(name="line" type="string" string="%syslogfacility% %programname% %structured-data%|%msg%\n")
if $programname != "rsyslogd" then action(type="omfile" dynaFile="file" template="line")
`

func TestSinkToRsyslog(t *testing.T) {
	h := newSinkHost(t)
	tcp, tls := h.port(), h.port()
	out, err := h.Command("openssl", strings.Fields("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem")...).CombinedOutput()
	if err != nil {
		t.Fatal(err, string(out))
	}
	fill := strings.NewReplacer("$WORK", h.Dir, "$TCP", tcp, "$TLS", tls).Replace
	h.put("rsyslog.conf", fill(rsyslogConf))
	rsyslog := h.program("tcp", "127.0.0.1:"+tcp, "rsyslogd", "-n", "-iNONE", "-f", h.Dir+"/rsyslog.conf")
	h.ordeal(rsyslog, fill(`sinks:
  plain: {syslog: "tcp://127.0.0.1:$TCP", format: cef}
  secure: {syslog: "tls://127.0.0.1:$TLS", format: ocsf, ca_file: cert.pem, cert_file: cert.pem, key_file: key.pem}
  local: {syslog: "unix://$WORK/log.sock"}
`))

	// One event too long for rsyslog, as JSON spells each < in six bytes.
	h.MustStart(t)
	h.Sermo(t, "request", "start", "app", "--reason", strings.Repeat("<", 2000))
	h.awaitSinks(sinkCaughtUp)

	header := regexp.MustCompile(`^13 sermo (-|\[sermo@32473 origin="sermo/\S+" seq="\d+" version="\S+"\])$`)
	for _, input := range []string{"tcp", "tls", "imuxsock"} {
		h.ok(hosttest.Eventually(func() error {
			if last := h.logLines(); !bytes.Contains(h.file(input+".out"), fmt.Appendf(nil, `:%d,`, len(last))) {
				return fmt.Errorf("rsyslog has not written the last event from %s", input)
			}
			return nil
		}))
		var got []string
		var pieces []byte
		for line := range events.Lines(h.file(input + ".out")) {
			head, message, _ := strings.Cut(string(line), "|")
			if !header.MatchString(head) {
				t.Fatalf("%s: rsyslog parsed %s", input, line)
			}
			native := h.nativeIn(strings.TrimSpace(message))
			var part struct {
				Part, Parts int
				Data        string
			}
			if h.ok(json.Unmarshal([]byte(native), &part)); part.Parts > 0 {
				pieces, err = base64.StdEncoding.AppendDecode(pieces, []byte(part.Data))
				if h.ok(err); part.Part < part.Parts {
					continue
				}
				native = string(pieces)
			}
			got = append(got, native)
		}
		if h.wantLog(input, got); pieces == nil {
			t.Errorf("%s: no event came in parts", input)
		}
	}
}

// collected is a log record or a span, as testdata/collector writes it.
type collected struct {
	Name, Body, Trace, Span, Parent, Status, Kind string
	Start, End                                    uint64
	Resource, Attributes                          map[string]any
}

func (h sinkHost) collector() (r sinkReceiver, url string) {
	cache, err := os.UserCacheDir()
	h.ok(err)
	address := "127.0.0.1:" + h.port()
	return h.program("tcp", address, cache+"/sermo-test/collector", address, "otlp.out"), "http://" + address
}

func (h sinkHost) collected() (logs []collected, spans map[string]collected) {
	spans = map[string]collected{}
	for line := range events.Lines(h.file("otlp.out")) {
		var c collected
		h.ok(json.Unmarshal(line, &c))
		if c.Attributes["sermo.origin"] != c.Resource["service.instance.id"] || c.Attributes["sermo.seq"] == nil || c.Attributes["sermo.version"] == nil {
			h.Fatalf("no origin, seq or version in %s", line)
		}
		if c.Body != "" {
			logs = append(logs, c)
		} else {
			spans[c.Span] = c
		}
	}
	return logs, spans
}

func TestSinkToTheCollector(t *testing.T) {
	h := newSinkHost(t)
	collector, url := h.collector()
	h.ordeal(collector, fmt.Sprintf("sinks: {otel: {otlp: %q}}\ntraces: {otlp: %[1]q}\n", url))
	h.put("flag", "")
	if err := h.Command("sermo", "request", "stop", "app").Run(); err == nil { // through a daemon on demand
		t.Fatal("the guard let it stop")
	}
	h.awaitSinks(sinkCaughtUp)

	logs, spans := h.collected()
	var got []string
	checks, began, wanted := map[string]int{}, map[string]*events.Event{}, 0
	for _, s := range spans {
		if parent := spans[s.Parent]; s.Parent != "" && (parent.Trace != s.Trace || s.End > parent.End) {
			t.Errorf("%+v is not within %+v", s, parent)
		}
		checks[s.Parent]++
	}
	for _, record := range logs {
		got = append(got, record.Body)
		e, err := events.Decode([]byte(record.Body))
		h.ok(err)
		s := spans[record.Span]
		switch e.Type {
		case events.Requested:
			began[e.Request] = e
		case events.Verdict:
			if checks[s.Span] != len(e.Checks) {
				t.Errorf("%d spans for %d checks", checks[s.Span], len(e.Checks))
			}
		case events.Outcome:
			wanted++
			if s.Name != string(e.Action)+" app" || s.Trace != record.Trace || s.End-s.Start != uint64(e.Since(began[e.Request].Moment)) || (s.Status == "Error") != (e.Result != events.OK) {
				t.Errorf("the span of %s is %+v", record.Body, s)
			}
		}
	}
	if h.wantLog("otlp", got); wanted < 35 {
		t.Errorf("only %d requests were traced", wanted)
	}
}

// A run that began before the daemon did is still one trace.
func TestSinkTracesAnAgentsRun(t *testing.T) {
	h := newSinkHost(t)
	_, url := h.collector()
	port := h.port()
	h.Configure(t, fmt.Sprintf("traces: {otlp: %q}\nmetrics: {listen: '127.0.0.1:%s'}\n", url, port))
	run := events.Lineage{Run: events.NewID()}
	call := &events.Event{Type: events.Requested, Request: events.NewID(), Action: "disk_usage", Source: events.Manual, Lineage: run}
	verdict, outcome := call.Reply(events.Verdict), call.Reply(events.Outcome)
	verdict.Approved, verdict.Checks, outcome.Result = new(true), []events.Check{{Kind: events.CheckPolicy, Name: "reads", Passed: true}}, events.OK
	model := &events.Model{Provider: "anthropic", Name: "m\"1\\", InputTokens: 120, OutputTokens: 7, Took: time.Second, Stop: "tool_use"}
	for _, recorded := range [][]*events.Event{
		{{Type: events.RunStarted, Lineage: run}, {Type: events.ModelCall, Lineage: run, Model: model}, call, verdict, outcome},
		{{Type: events.RunEnded, Lineage: run, Result: events.OK}, {Type: events.Decision, Judgement: &events.Judgement{Decision: "deny"}}},
	} {
		h.ok(os.MkdirAll(string(h.Paths.Runtime), 0o755))
		log, err := journal.Open(journal.Options{Paths: h.Paths})
		h.ok(err)
		h.ok(log.Append(recorded...))
		h.ok(log.Close())
		h.MustStart(t)
		h.awaitSinks(sinkCaughtUp)
		page, err := h.Command("curl", "-sS", "http://127.0.0.1:"+port+"/metrics").Output()
		h.ok(err)
		h.put("page", string(page))
		h.ok(h.End(syscall.SIGTERM))
	}

	_, spans := h.collected()
	named := map[string]collected{}
	for _, s := range spans {
		named[s.Name] = s
	}
	agent, chat, tool, check := named["invoke_agent sermo"], named["chat "+model.Name], named["execute_tool disk_usage"], named["policy reads"]
	if len(spans) != 4 || chat.Parent != agent.Span || tool.Parent != agent.Span || check.Parent != tool.Span || check.Trace != agent.Trace || agent.Start >= agent.End {
		t.Errorf("not one tree: %+v", named)
	}
	if a := chat.Attributes; chat.Kind != "Client" || chat.End-chat.Start != 1e9 ||
		fmt.Sprintln(a["gen_ai.operation.name"], a["gen_ai.provider.name"], a["gen_ai.usage.input_tokens"], a["gen_ai.response.finish_reasons"]) != "chat anthropic 120 [tool_use]\n" {
		t.Errorf("the model call is %+v", chat)
	}
	if out, err := h.Command("sh", "-c", "promtool check metrics <page").CombinedOutput(); err != nil {
		t.Errorf("promtool: %s", out)
	}
	for _, sample := range []string{`model="m\"1\\",direction="input"} 120`, `sermo_agent_runs_total{result="ok"} 1`, `sermo_shell_decisions_total{decision="deny"} 1`} {
		if !bytes.Contains(h.file("page"), []byte(sample+"\n")) {
			t.Errorf("the metrics lack %s", sample)
		}
	}
}

// web is a receiver that gives take the body of each call, unless it is stalled or dead.
func (h sinkHost) web(take http.HandlerFunc) (r sinkReceiver, url string) {
	var server *httptest.Server
	var mu sync.Mutex
	var stalled bool
	address := "127.0.0.1:" + h.port()
	r.stall = func() {
		mu.Lock()
		defer mu.Unlock()
		stalled = true
	}
	r.kill = func() {
		_ = server.Config.Close()
		server.Close()
	}
	r.start = func() {
		listener, err := net.Listen("tcp", address)
		h.ok(err)
		stalled, server = false, &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
			mu.Lock()
			if !stalled {
				defer mu.Unlock()
				take(w, call)
				return
			}
			mu.Unlock()
			_, _ = io.Copy(io.Discard, call.Body)
			<-call.Context().Done()
		})}}
		server.Start()
	}
	r.start()
	h.Cleanup(r.kill)
	return r, "http://" + address
}

func TestSinkToHECAndWebhook(t *testing.T) {
	h := newSinkHost(t)
	h.put("hec.token", "\uFEFFb7c1-secret\r\n")
	var indexed, posted []string
	receiver, url := h.web(func(w http.ResponseWriter, call *http.Request) {
		for decoder := json.NewDecoder(call.Body); decoder.More(); {
			var m struct {
				Time                  float64
				Event                 json.RawMessage
				Fields                map[string]string // Splunk takes no nesting here
				Text, Origin, Version string
			}
			if decoder.Decode(&m) != nil {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			switch e, _ := events.Decode([]byte(h.nativeIn(string(m.Event)))); {
			case call.URL.Path == "/hook" && m.Text != "" && !strings.ContainsAny(m.Text, "<>\x1b") && m.Origin != "" && m.Version != "":
				posted = append(posted, string(m.Event))
			case call.URL.Path == "/services/collector/event" && call.Header.Get("Authorization") == "Splunk b7c1-secret" &&
				m.Time > 1e9 && m.Time < 1e10 && m.Fields["sermo_seq"] == strconv.FormatUint(e.Seq, 10) && m.Fields["sermo_origin"] != "" && m.Fields["sermo_version"] != "":
				indexed = append(indexed, h.nativeIn(string(m.Event)))
			default:
				t.Errorf("%s was sent %+v", call.URL, m)
			}
		}
		_, _ = io.WriteString(w, `{"text":"Success","code":0}`)
	})
	h.put("hook.url", url+"/hook\n")
	h.ordeal(receiver, fmt.Sprintf(`sinks:
  splunk: {hec: %q, token_file: hec.token, format: ocsf}
  chat: {webhook_file: hook.url, filter: {min_severity: info}}
`, url))
	receiver.kill()
	h.wantLog("hec", indexed)
	h.wantLog("webhook", append(h.logLines()[:2:2], posted...)) // it begins where it was configured
}
