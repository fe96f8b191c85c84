package backend

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/config/hostfile"
	"sermo/events"
	"sermo/executor/initscript"
	"sermo/executor/proc"
)

// openrc is the `openrc` back end. It acts through rc-service, but does not take
// its word for what runs: on Debian, a service that was killed is still "started".
type openrc struct {
	*Service
	name string
}

const openrcState = "/run/openrc"

func (o openrc) script() string { return filepath.Join(config.InitScripts, o.name) }

func (o openrc) marked(state string) bool {
	_, err := os.Lstat(filepath.Join(openrcState, state, o.name))
	return err == nil
}

// option returns what OpenRC recorded when it started the service.
func (o openrc) option(name string) string {
	text, _ := os.ReadFile(filepath.Join(openrcState, "options", o.name, name))
	return strings.TrimSpace(string(text))
}

// native is false for a plain script, of which OpenRC keeps no state.
func (o openrc) native() bool {
	text, _ := hostfile.Read(o.script()) // observe reports a failure
	return initscript.IsNative(text)
}

// local returns the service as a family of processes: in the cgroup that OpenRC
// made for it, if any. Sermo's own would also hold the services that it depends on.
func (o openrc) local() direct {
	s := *o.Service
	s.family = proc.Family{}
	for _, name := range []string{o.name, "openrc." + o.name} {
		if cgroup := proc.CgroupRoot().Child(name); o.native() && cgroup != "" && unix.Access(string(cgroup.Child("cgroup.procs")), unix.F_OK) == nil {
			s.family.Cgroup = cgroup
		}
	}
	return direct{&s}
}

// supervised reports whether supervise-daemon started the service. That records its
// child later than its settings, and forgets it sooner.
func (o openrc) supervised() bool { return o.option("respawn_delay")+o.option("child_pid") != "" }

// pidfile returns the file that names the main process, and whether OpenRC vouches for that.
func (o openrc) pidfile() (file config.Path, recorded bool) {
	if o.supervised() { // the pidfile is supervise-daemon's own
		return config.Path(filepath.Join(openrcState, "options", o.name, "child_pid")), true
	}
	file = config.Path(o.option("pidfile"))
	return cmp.Or(file, o.spec.Pidfile), file != ""
}

// named returns the process in a pidfile, unless it has only come by a stale pid.
// Its age alone cannot show that, since the clock may have been set meanwhile.
func (o openrc) named(pidfile config.Path) (events.Process, bool) {
	info, err := proc.Stat(readPidfile(pidfile))
	if err != nil || info.Kernel || info.PID == 1 {
		return events.Process{}, false
	}
	exe, _ := proc.Exe(info.PID)
	command, _ := filepath.EvalSymlinks(cmp.Or(o.option("command"), o.option("exec")))
	return info.Process, olderThan(info.Process, pidfile) || exe != "" && exe == command || proc.MatcherFor(o.spec.Identity).MatchesMain(info.PID)
}

// supervisor returns the supervise-daemon that looks after the service, if one does.
func (o openrc) supervisor() (events.Process, bool) {
	if !o.supervised() {
		return events.Process{}, false
	}
	return o.named(config.Path(o.option("pidfile")))
}

func (o openrc) observe(ctx context.Context) (Status, error) {
	if _, err := os.Stat(openrcState + "/softlevel"); err != nil {
		return Status{}, errors.New("OpenRC does not run this host; give the service a command or a script")
	}
	if _, err := hostfile.Read(o.script()); err != nil {
		return Status{}, err
	}
	if _, err := os.Stat(o.script()); err != nil {
		return Status{}, fmt.Errorf("OpenRC has no script %s; install it, or see rc-service --list", o.script())
	}
	if err := o.host.followOpenRC(); err != nil {
		return Status{}, err
	}
	local := o.local()
	pidfile, recorded := o.pidfile()
	if p, ok := o.named(pidfile); ok {
		if err := o.main.adopt(p, local.family); err != nil && !errors.Is(err, proc.ErrGone) {
			return Status{}, err
		}
	}
	status, _ := local.observe(ctx)
	_, err := os.Stat(string(pidfile))
	crashed := !status.State.Up() && (err == nil || recorded)
	if status.Pending = o.pending(crashed); status.Pending != "" {
		time.AfterFunc(250*time.Millisecond, o.main.changed) // OpenRC sends no word of most of these ending
	}
	switch {
	case status.State.Up(), status.Pending != "":
	case o.native() && !o.marked("started"):
		status.OnPurpose = !o.marked("failed")
	case crashed:
	case o.native():
		status.State = events.Running // with no process, as a firewall is
	default:
		return o.ask(ctx, status)
	}
	return status, nil
}

func (o openrc) pending(crashed bool) string {
	for _, state := range []string{"starting", "stopping", "inactive"} {
		if o.marked(state) {
			return "OpenRC has it " + state
		}
	}
	if _, supervised := o.supervisor(); crashed && supervised {
		return "supervise-daemon is about to restart it"
	}
	if crashed && !o.native() && o.scriptRuns() { // it has ended the process, and has yet to remove the pidfile
		return o.script() + " is running"
	}
	return ""
}

func (o openrc) scriptRuns() bool {
	table, _ := proc.Table()
	return slices.ContainsFunc(table, func(p proc.Info) bool {
		if line := proc.CommandLine(p.PID); !strings.Contains(line, o.script()+" stop ") && !strings.Contains(line, o.script()+" restart ") {
			return false
		}
		uid, err := proc.UID(p.PID)
		return err == nil && uid == 0
	})
}

// ask has a plain script say whether it runs, by the exit codes of the LSB.
func (o openrc) ask(ctx context.Context, status Status) (Status, error) {
	result, err := proc.Command{Argv: o.rcService("status"), Family: o.host.Probes()}.Run(ctx)
	switch code := result.Status.ExitStatus(); {
	case err != nil:
		return status, fmt.Errorf("cannot ask %s: %w", o.script(), err)
	case code == 0:
		status.State = events.Running
	case code == 3:
		status.OnPurpose = true
	case code != 1 && code != 2:
		return status, Explained(o.script()+" status "+result.Ending, result.Output)
	}
	return status, nil
}

func (o openrc) rcService(verb string, options ...string) config.Argv {
	return slices.Concat([]string{"rc-service", "--nocolor"}, options, []string{"--", o.name, verb})
}

// do runs rc-service as the daemon's user, and outside the daemon's cgroup.
func (o openrc) do(ctx context.Context, verb string, options ...string) error {
	root := o.host.family
	return o.supervise(ctx, proc.Command{Argv: o.rcService(verb, options...), Family: proc.Family{Mark: root.Mark + "/", Cgroup: root.Cgroup.Child("openrc")}})
}

func (o openrc) members(ctx context.Context) ([]proc.Info, error) { return o.local().members(ctx) }

func (o openrc) start(ctx context.Context) error {
	if o.native() && o.marked("started") { // it crashed, and start would do nothing
		if err := o.do(ctx, "zap"); err != nil {
			return err
		}
	}
	printed := o.Printed()
	if err := o.do(ctx, "start"); err != nil {
		return err
	}
	// A program that detaches may write its pidfile after the script has ended.
	wait, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var status Status
	var err error
	_ = until(wait, func() bool {
		status, err = o.observe(ctx)
		pidfile, _ := o.pidfile()
		return err != nil || status.Main.PID != 0 || pidfile == "" && status.Pending == ""
	})
	if main := o.main.running(); main != nil {
		main.Settle(settleLimit)
	} else if err == nil && !status.State.Up() {
		return Explained("rc-service succeeded, but it is not running", printed())
	}
	return err
}

func (o openrc) stop(ctx context.Context) error {
	if dependents, _ := o.dependents(ctx, events.Stop); len(dependents) > 0 {
		o.note("OpenRC stops %s with it", strings.Join(dependents, ", "))
	}
	return o.halt(ctx)
}

func (o openrc) halt(ctx context.Context, options ...string) error {
	main := o.main.running()
	if main != nil && o.identified(main) {
		// A script may end a slow database with SIGKILL, and signals whatever a stale pidfile names.
		switch pidfile, _ := o.pidfile(); {
		case readPidfile(pidfile) != main.PID, o.spec.IsDatabase() && !o.native():
			return o.local().stop(ctx)
		case o.spec.IsDatabase():
			return o.endDatabase(ctx, main)
		}
	}
	if o.spec.IsDatabase() { // it has ended or changed since the verdict
		return errors.New("no process matches its identity any more, and its script might kill a database; try again")
	}
	err := o.do(ctx, "stop", options...)
	if err != nil && main != nil && (ctx.Err() != nil || strings.Contains(err.Error(), "refused to")) {
		err = nil // it has had its signal, and Service.stop takes it from there
	}
	return err
}

// restart leaves the services that depend on this one running. OpenRC's own
// restart would give sermo no moment in which to look for leftovers.
func (o openrc) restart(ctx context.Context, before Status) error {
	if err := o.stopBy(ctx, before, func(ctx context.Context) error { return o.halt(ctx, "--nodeps") }); err != nil {
		return err
	}
	return o.start(ctx)
}

func (o openrc) identified(main *proc.Handle) bool {
	return proc.MatcherFor(o.spec.Identity).MatchesMain(main.PID)
}

// obstacle refuses to signal a process that only a pidfile speaks for, or to leave
// a database to its script.
func (o openrc) obstacle(ctx context.Context, action events.Action, status Status) string {
	dependents, _ := o.dependents(ctx, action) // the gate hears of a failure from Reaches
	if i := slices.IndexFunc(dependents, o.host.isDatabase); i >= 0 {
		return fmt.Sprintf("the database %s needs it, and OpenRC might kill that; stop it first", dependents[i])
	}
	main := o.main.running()
	signals := action == events.Pause && !o.main.inCgroup() || action == events.Reload && o.spec.Reload != nil && o.spec.Reload.Signal != 0
	switch {
	case status.Main.PID == os.Getpid() && action != events.Start:
		return "it is sermod itself; use rc-service for that"
	case o.spec.IsDatabase() && (action == events.Stop || action == events.Restart):
		return o.killRisk()
	case signals && (main == nil || !o.identified(main)):
		return "that takes a signal, and no process is known to match its identity; set identity, with exe and user"
	}
	return ""
}

func (o openrc) canReload(context.Context) bool {
	text, _ := hostfile.Read(o.script())
	return bytes.Contains(text, []byte("reload"))
}

func (o openrc) reload(ctx context.Context) error { return o.do(ctx, "reload") }

func (o openrc) freeze(ctx context.Context, frozen bool) error { return o.local().freeze(ctx, frozen) }
