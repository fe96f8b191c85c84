// Package daemon assembles sermod: journal, stream, executor and monitor, and the
// socket through which callers reach them.
package daemon

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"sermo/config"
	"sermo/events/stream/embedded"
	"sermo/executor"
	"sermo/executor/guard"
	"sermo/executor/monitor"
	"sermo/executor/output"
	"sermo/executor/plan"
	"sermo/signer/journal"
)

// Options are sermod's flags.
type Options struct {
	Config   string
	Policy   string
	OnDemand bool
}

type daemon struct {
	Options
	journal    *journal.Journal
	executor   *executor.Executor
	plans      *plan.Desk
	guard      *guard.Guard
	allowances *allowances
	monitor    *monitor.Monitor // nil on demand
	delivery   delivery
	nats       nats
	logFile    *os.File // on demand

	// The daemon ends in two steps: it stops taking work, and once the requests
	// under way have their outcomes, it stops what carries their events.
	serving, running context.Context
	quit             context.CancelFunc      // ends serving
	fail             context.CancelCauseFunc // ends both
	parts            sync.WaitGroup

	reloading sync.Mutex
	stamp     string // of the files as last read, on demand
	snapshots snapshots
}

// Run is the daemon's whole life.
func Run(o Options) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	syscall.Umask(0o022)
	embedded.StopSampling()
	site, _ := config.Locate(o.Config) // read reports what is wrong with it
	stamp := stampFiles(site)
	files, err := read(o)
	if err != nil {
		return err
	}
	cfg := files.config
	d := &daemon{Options: o, stamp: stamp}
	d.running, d.fail = context.WithCancelCause(context.Background())
	d.serving, d.quit = context.WithCancel(d.running)
	release, err := d.claim(cfg)
	if err != nil {
		return err
	}
	defer release()
	if d.journal, err = journal.Open(journal.Options{Paths: cfg.Paths, Key: cfg.Audit.Key}); err != nil {
		return err
	}
	defer d.journal.Close()

	// A failed journal or stream leaves work waiting for events that will never
	// come. The process just ends then, and the next daemon recovers.
	done := make(chan error, 1)
	go func() { done <- d.run(files) }()
	for {
		select {
		case err := <-done:
			return err
		case err := <-d.journal.Failed():
			return err
		case <-d.running.Done():
			if err := context.Cause(d.running); !errors.Is(err, context.Canceled) {
				return err
			}
			return <-done
		case sig := <-signals:
			switch {
			case sig == syscall.SIGHUP:
				go d.reloadOnSignal()
			case d.serving.Err() != nil:
				return errors.New("told twice to stop; the next daemon will close open requests as interrupted")
			default:
				d.quit()
			}
		}
	}
}

func (d *daemon) run(files Files) error {
	d.reloading.Lock() // no reload until there is something to reload
	cfg, err := files.config, d.start(files)
	var server *server
	if err == nil {
		server, err = d.listen(cfg)
	}
	if err != nil {
		return err
	}
	d.reloading.Unlock()
	d.announce(cfg)

	<-d.serving.Done()
	server.stop()
	d.plans.Close()
	if err := d.executor.Close(d.running); err != nil {
		return err
	}
	server.wait()
	d.catchUp()
	d.saveSnapshot()
	d.fail(nil)
	d.parts.Wait()
	return nil
}

// start brings the state up to date with the log, and the log with the host.
func (d *daemon) start(files Files) error {
	cfg := files.config
	state, err := d.replay(cfg.Paths)
	if err != nil {
		return err
	}
	if err := d.openStream(cfg, state.Seq); err != nil {
		return err
	}
	if d.executor, err = executor.New(cfg, files.policy, d.journal, state); err != nil {
		return err
	}
	d.allowances = newAllowances(d.journal.Free)
	d.plans, d.guard = plan.NewDesk(d.executor, d.journal.Origin(), d.allowances), guard.New(d.executor, d.journal.Origin())
	d.executor.Listen(d.allowances.meter())
	d.executor.Listen(d.countForSnapshot)
	d.executor.Listen(releaseMemoryWhenQuiet())
	d.part(d.runStream)

	// With the disk full past the reserve, status must still answer.
	if err := errors.Join(d.executor.Configure(cfg, nil), d.executor.Recover(), d.plans.Recover()); errors.Is(err, journal.ErrFull) {
		slog.Error("cannot record the start", "cause", err)
	} else if err != nil {
		return err
	}
	d.part(d.watchDisk)
	d.part(d.watchFloods)
	d.part(d.tendLogs)
	if !d.OnDemand {
		d.monitor = monitor.New(d.executor)
		d.monitor.Watch(d.serving, cfg)
	}
	defer d.part(d.keepSnapshots) // it prunes, so it has to know who is still owed events
	return errors.Join(d.configureStream(cfg), d.deliver(cfg))
}

// part runs something that lasts as long as the daemon, and takes it down if it fails.
func (d *daemon) part(run func(context.Context) error) {
	d.parts.Go(func() {
		if err := run(d.running); err != nil && d.running.Err() == nil {
			d.fail(err)
		}
	})
}

func (d *daemon) tendLogs(ctx context.Context) error {
	return d.executor.Logs().Tend(ctx, func(service string) config.Log {
		cfg := d.executor.Config()
		if spec := cfg.Services[service]; spec != nil {
			return spec.Log
		} else if cfg.Broken[service] != nil { // its own limits are not known, and any others might delete what it keeps
			return output.Unlimited
		}
		return cfg.Defaults.Log
	})
}
