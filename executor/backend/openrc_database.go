package backend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"sermo/config"
	"sermo/executor/proc"
)

// killRisk says why stopping the database could end in a SIGKILL, or returns "".
// Its script's stop is never run, so sermo has to know which process to signal.
func (o openrc) killRisk() string {
	if main := o.main.running(); main == nil || !o.identified(main) {
		return "its script might kill it, and no process is known to match its identity; set pidfile, and identity with exe and user"
	}
	schedule := o.option("retry") // as supervise-daemon was started with it
	kills := slices.ContainsFunc(strings.Split(strings.ToUpper(schedule), "/"), func(item string) bool {
		number, _ := strconv.Atoi(item) // without a minus it is a number of seconds
		return strings.HasSuffix(item, "KILL") || number == -int(syscall.SIGKILL)
	})
	if _, supervised := o.supervisor(); supervised && kills {
		return fmt.Sprintf("supervise-daemon would kill it by its retry of %s; take the KILL out, and restart it once with rc-service", schedule)
	}
	return ""
}

// endDatabase does what the script's stop would, but for the SIGKILL.
func (o openrc) endDatabase(ctx context.Context, main *proc.Handle) error {
	for _, dependent := range o.affected {
		if err := (openrc{o.Service, dependent}).do(ctx, "stop"); err != nil {
			return err
		}
	}
	awaited := []*proc.Handle{main}
	if p, supervised := o.supervisor(); supervised { // it would start the database again
		supervisor, err := proc.Open(p, nil)
		if err != nil {
			return err
		}
		defer supervisor.Close()
		program, _ := proc.LookPath("supervise-daemon", proc.DefaultPath)
		if !proc.NewMatcher([]config.Exe{config.Exe(program)}, []config.User{"0"}).MatchesMain(p.PID) {
			return fmt.Errorf("pid %d is not supervise-daemon, although %s names it", p.PID, o.option("pidfile"))
		}
		if err := supervisor.Signal(syscall.SIGTERM); err != nil {
			return err
		}
		supervisor.Settle(time.Second) // it reaps only a child that ends after it has taken the signal
		awaited = append(awaited, supervisor)
	}
	if err := o.local().stop(ctx); err != nil {
		return err
	}
	if o.outlast(ctx, fmt.Sprint("pid ", main.PID), awaited...) {
		return o.do(ctx, "zap")
	}
	if main.Exited() {
		return errors.New("it has ended, but its supervise-daemon has yet to")
	}
	return o.orphans(ctx, fmt.Sprintf("pid %d did not exit in time, and a database is never killed", main.PID), o.mainAlone())
}
