package executor

import (
	"context"
	"errors"
	"time"

	"sermo/events"
	"sermo/executor/capability"
)

// upgrade names the capability, and the lock that its package manager owns.
const upgrade = "package_upgrade"

// upgrade runs package_upgrade, whose scripts stop and start services by themselves.
// So no database may be killed by them, and the services stay locked for as long as
// the package manager runs, which can be past the deadline or the daemon's end.
func (t *turn) upgrade(ctx context.Context) (capability.Result, error) {
	for _, name := range t.held {
		if spec, _ := t.Config().Service(name); spec != nil {
			if err := t.backend(spec).SpareDatabases(ctx); err != nil {
				return capability.Result{}, err
			}
		}
	}
	var unlocked error
	host := t.capabilityHost()
	host.Installing = func(apt events.Process) {
		for _, name := range t.held {
			unlocked = errors.Join(unlocked, t.grant(&events.Event{
				Service: name, Actor: t.request.Actor, Reason: "request " + t.request.Request + " is upgrading " + t.request.Args["package"],
				Lock: &events.Lock{Name: upgrade, TTL: time.Hour, OwnerPID: apt.PID, OwnerStartTicks: apt.StartTicks},
			}))
		}
	}
	result, err := t.call.Run(ctx, host, t.request.Args, t.call.prepared.Manifest)
	if ctx.Err() != nil { // otherwise the turns have held all the while
		err = errors.Join(err, unlocked)
	}
	return result, err
}
