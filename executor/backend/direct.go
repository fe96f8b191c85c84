package backend

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/executor/proc"
)

// direct is the `command` back end: sermo starts the process itself.
type direct struct{ *Service }

// settleLimit is the longest that a start waits to see its process come to rest.
const settleLimit = 100 * time.Millisecond

// starting bounds the threads that are busy with a fork, or watching one settle.
var starting = make(chan struct{}, 16)

func (d direct) observe(context.Context) (Status, error) {
	main := d.main.running()
	switch {
	case main == nil:
		return Status{State: events.Stopped, Ending: d.main.ending()}, nil
	case d.paused(main):
		return Status{State: events.Paused, Main: main.Process}, nil
	}
	return Status{State: events.Running, Main: main.Process}, nil
}

// paused asks the kernel, so it is right even if the daemon died in mid-pause.
func (d direct) paused(main *proc.Handle) bool {
	if d.main.inCgroup() {
		return d.family.Cgroup.Frozen()
	}
	info, _ := proc.Stat(main.PID)
	return info.State == 'T'
}

func (d direct) members(context.Context) ([]proc.Info, error) { return d.main.members(d.family) }

func (d direct) start(ctx context.Context) error {
	starting <- struct{}{}
	defer func() { <-starting }()
	c := d.command(d.spec.Command)
	out, err := d.openOutput(ctx, c)
	if err != nil {
		return err
	}
	printed := d.Printed()
	main, err := d.main.spawn(c, out)
	_ = out.Close()
	if err != nil {
		return err
	}
	if main.Settle(settleLimit); main.Exited() {
		what := fmt.Sprintf("%s %s at once", d.spec.Command[0], main.Ending())
		if status, _ := main.Status(); status == 0 {
			if err := d.orphans(ctx, what+", and left these; it has to stay in the foreground, or else be a script", nil); err != nil {
				return err
			}
		}
		return Explained(what, printed())
	}
	return nil
}

func (d direct) stop(context.Context) error {
	if main := d.main.running(); main != nil {
		return main.Signal(signalOf(d.spec.Stop.Signal))
	}
	return nil
}

func (direct) canReload(context.Context) bool { return false }

func (direct) reload(context.Context) error { return errors.ErrUnsupported }

// freeze uses the cgroup's freezer, which sends no signal. Without one it stops
// the main process, and those of the rest that may be signalled: copies of it,
// and those that match kill_only_if.
func (d direct) freeze(ctx context.Context, frozen bool) error {
	if d.main.inCgroup() {
		return d.family.Cgroup.Freeze(ctx, frozen)
	}
	main := d.main.running()
	if main == nil {
		return errors.New("it has no main process")
	}
	signal := syscall.SIGCONT
	if frozen {
		signal = syscall.SIGSTOP
	}
	if err := main.Signal(signal); err != nil {
		return err
	}
	members, err := d.members(ctx)
	self := proc.Describe(main.Process)
	copies := proc.NewMatcher([]config.Exe{config.Exe(self.Exe)}, []config.User{config.User(fmt.Sprint(self.UID))})
	killable := d.killable()
	for _, member := range members {
		if h, gone := proc.Open(member.Process, nil); gone == nil {
			if copies.Matches(h.PID) || killable.Matches(h.PID) {
				err = errors.Join(err, h.Signal(signal))
			}
			h.Close()
		}
	}
	return errors.Join(err, until(ctx, func() bool { return main.Exited() || d.paused(main) == frozen }))
}

// until asks done at growing intervals, for the few things of which the kernel
// sends no word.
func until(ctx context.Context, done func() bool) error {
	for step := time.Millisecond; !done(); step = min(step+step/4, 100*time.Millisecond) {
		select {
		case <-time.After(step):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
