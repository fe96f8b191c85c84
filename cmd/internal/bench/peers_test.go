package bench

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"sermo/cmd/internal/hosttest"
	"sermo/executor/proc"
)

// A supervisor is sermo or one of its peers, keeping n trivial services running.
type supervisor struct {
	*hosttest.Host
	b               *testing.B
	name            string
	started         *os.File // each new service process writes its pid here
	pid             int      // of the daemon
	services        []int    // pids
	restart, status []string // commands
}

func newSupervisor(b *testing.B, name string) *supervisor {
	s := &supervisor{Host: hosttest.New(b, ""), b: b, name: name}
	must(b, syscall.Mkfifo(s.Dir+"/started", 0o600))
	var err error
	s.started, err = os.OpenFile(s.Dir+"/started", os.O_RDWR, 0)
	must(b, err)
	b.Cleanup(func() { _ = s.started.Close() })
	s.run("gcc", "-O2", "-static", `-DSTARTED="`+s.Dir+`/started"`, "-o", "trivial", "-xc", hosttest.Root+"/testdata/fixture/trivial.c.txt")
	return s
}

func (s *supervisor) run(argv ...string) {
	if out, err := s.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		s.b.Fatalf("%s: %v\n%s", argv, err, out)
	}
}

// write writes a file of head and then n copies of each, in which %[1]d is the number.
func (s *supervisor) write(file, head, each string, n int) {
	var text strings.Builder
	text.WriteString(head)
	for i := range n {
		fmt.Fprintf(&text, each, i)
	}
	must(s.b, os.WriteFile(s.Dir+"/"+file, []byte(strings.ReplaceAll(text.String(), "$WORK", s.Dir)), 0o600))
}

// daemon starts a peer, which is killed before the host's processes are.
func (s *supervisor) daemon(argv ...string) {
	cmd := s.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(s.b, cmd.Start())
	s.pid = cmd.Process.Pid
	s.b.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

// next waits for a service to start.
func (s *supervisor) next() int {
	var pid int32
	must(s.b, s.started.SetReadDeadline(time.Now().Add(5*time.Minute)))
	must(s.b, binary.Read(s.started, binary.NativeEndian, &pid))
	return int(pid)
}

func (s *supervisor) await(n int) *supervisor {
	s.services = nil
	for range n {
		s.services = append(s.services, s.next())
	}
	must(s.b, hosttest.Eventually(func() error { return s.Command(s.status[0], s.status[1:]...).Run() }))
	return s
}

func (s *supervisor) kill(pid int) {
	info, err := proc.Stat(pid)
	must(s.b, err)
	h, err := proc.Open(info.Process, nil)
	must(s.b, err)
	must(s.b, h.Signal(syscall.SIGKILL))
	h.Close()
}

// timeRestart is from starting the CLI until the new process runs.
func (s *supervisor) timeRestart() time.Duration {
	cli, start := s.Command(s.restart[0], s.restart[1:]...), time.Now()
	must(s.b, cli.Start())
	s.next()
	took := time.Since(start)
	must(s.b, cli.Wait())
	return took
}

func (s *supervisor) timeStatus() time.Duration {
	cli := s.Command(s.status[0], s.status[1:]...)
	return timed(func() { must(s.b, cli.Run()) })()
}

func startSermo(b *testing.B, n int) *supervisor { return newSupervisor(b, "sermo").runSermo(n) }

func (s *supervisor) runSermo(n int) *supervisor {
	s.write("sermo.yml", hosttest.Header+"defaults: {policy: {cooldown: 1ms}}\nservices:\n",
		"  s%[1]d:\n    command: [$WORK/trivial]\n    keep_running: true\n", n)
	s.MustStart(s.b)
	daemon, err := s.Daemon()
	must(s.b, err)
	s.pid, s.restart, s.status = daemon.PID, []string{"sermo", "request", "restart", "s0"}, []string{"sermo", "status"}
	return s.await(n)
}

func startRunit(b *testing.B, n int) *supervisor {
	s := newSupervisor(b, "runit")
	s.restart, s.status = []string{"sv", "term", s.Dir + "/s0"}, []string{"sv", "status"} // sv restart polls
	for i := range n {
		dir := fmt.Sprint(s.Dir, "/s", i)
		must(b, os.Mkdir(dir, 0o755))
		must(b, os.Symlink(s.Dir+"/trivial", dir+"/run"))
		s.daemon("runsv", dir)
		s.status = append(s.status, dir)
	}
	return s.await(n)
}

func startMonit(b *testing.B, n int) *supervisor {
	s := newSupervisor(b, "monit")
	s.write("monitrc", "set daemon 1\nset pidfile $WORK/monit.pid\nset idfile $WORK/id\nset statefile $WORK/monit.state\n"+
		"set httpd unixsocket $WORK/monit.sock allow bench:bench\n",
		"check process s%[1]d with pidfile $WORK/s%[1]d.pid\n  start program = \"$WORK/trivial start $WORK/s%[1]d.pid\"\n"+
			"  stop program = \"$WORK/trivial stop $WORK/s%[1]d.pid\"\n  restart program = \"$WORK/trivial restart $WORK/s%[1]d.pid\"\n", n)
	for i := range n { // it takes about a minute for each hundred that it starts itself
		must(b, s.Command(s.Dir+"/trivial", "start", fmt.Sprint(s.Dir, "/s", i, ".pid")).Run())
	}
	s.daemon("monit", "-I", "-c", s.Dir+"/monitrc")
	s.restart, s.status = []string{"monit", "-c", s.Dir + "/monitrc", "restart", "s0"}, []string{"monit", "-c", s.Dir + "/monitrc", "-B", "summary"}
	return s.await(n)
}

func startSupervisord(b *testing.B, n int) *supervisor {
	s := newSupervisor(b, "supervisord")
	s.write("supervisord.conf", "[supervisord]\nnodaemon=true\nminfds=10000\nlogfile=$WORK/log\npidfile=$WORK/pid\n"+
		"[unix_http_server]\nfile=$WORK/s.sock\n[supervisorctl]\nserverurl=unix://$WORK/s.sock\n"+
		"[rpcinterface:supervisor]\nsupervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n",
		"[program:s%[1]d]\ncommand=$WORK/trivial\nstartsecs=0\nautorestart=true\nstdout_logfile=NONE\nredirect_stderr=true\n", n)
	s.daemon("supervisord", "-c", s.Dir+"/supervisord.conf")
	s.restart, s.status = []string{"supervisorctl", "restart", "s0"}, []string{"supervisorctl", "status"}
	return s.await(n)
}

func startAll(b *testing.B, n int) []*supervisor {
	return []*supervisor{startSermo(b, n), startRunit(b, n), startMonit(b, n), startSupervisord(b, n)}
}
