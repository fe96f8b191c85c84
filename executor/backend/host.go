// Package backend starts, stops and observes services, whoever runs them: sermo
// itself, a control script or the init system.
//
// A driver knows one of those ways. Service wraps it in what is the same for
// all: finding leftovers, and the rules on who may be signalled.
package backend

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"sync"
	"syscall"

	"github.com/godbus/dbus/v5"

	"sermo/config"
	"sermo/events"
	"sermo/executor/output"
	"sermo/executor/proc"
)

// Host holds what outlasts a request: the main process of each service.
type Host struct {
	Logs *output.Folder

	records string      // folder of the trackers' records
	family  proc.Family // the families of all services and probes are below it
	changed func(service string)

	bus    *bus
	hangUp context.CancelFunc // on the init system

	mu       sync.Mutex
	trackers map[string]*tracker
	services map[string]*config.Service // by unit or init script
	notified bool                       // of OpenRC's starts and stops
}

// NewHost prepares the folders of a daemon's services. It calls changed, which
// must not block, whenever a service may have changed by itself.
func NewHost(paths config.Paths, changed func(service string)) (*Host, error) {
	h := &Host{records: paths.Runtime.Join("main"), family: RootFamily(paths), changed: changed, trackers: map[string]*tracker{}}
	h.services = map[string]*config.Service{}
	h.bus = &bus{dialing: make(chan struct{}, 1), units: map[dbus.ObjectPath]*news{}}
	h.bus.life, h.hangUp = context.WithCancel(context.Background())
	if !h.family.Cgroup.Make() {
		h.family.Cgroup = ""
	}
	var err error
	if h.Logs, err = output.OpenFolder(paths.Logs()); err != nil {
		return nil, err
	}
	return h, os.MkdirAll(h.records, 0o700)
}

// RootFamily names the family below which a daemon starts all its processes. Its
// cgroup is outside the daemon's own, so that stopping that touches no service.
func RootFamily(paths config.Paths) proc.Family {
	instance := fmt.Sprintf("%.6x", sha256.Sum256([]byte(paths.State)))
	return proc.Family{Mark: instance, Cgroup: proc.CgroupRoot().Child("sermo-" + instance)}
}

// Probes returns the family under which sermo's own commands run.
func (h *Host) Probes() proc.Family { return h.family }

// Close removes the cgroups that are empty. Services run on.
func (h *Host) Close() {
	h.hangUp()
	h.family.Cgroup.Remove()
}

// OldBinary reports whether the program of a service's main process has been
// replaced or removed since it started.
func (h *Host) OldBinary(service string, main events.Process) bool {
	h.mu.Lock()
	t := h.trackers[service]
	h.mu.Unlock()
	if t != nil {
		if handle := t.newest(); handle != nil && handle.Process == main {
			return handle.OldBinary()
		}
	}
	_, deleted := proc.Exe(main.PID)
	return deleted
}

// Known is what the log says of a service's processes in this boot.
type Known struct {
	Main    events.Process
	Orphans []events.Orphan
}

// Service returns the means to act on a service as it is configured now.
func (h *Host) Service(spec *config.Service, known Known) *Service {
	s := &Service{
		spec: spec, known: known, host: h, log: h.Logs.Log(spec.Name), Waiting: func(string) {},
		family: proc.Family{Mark: h.family.Mark + "/" + spec.Name, Cgroup: h.family.Cgroup.Child("service-" + spec.Name)},
	}
	h.mu.Lock()
	if s.main = h.trackers[spec.Name]; s.main == nil {
		s.main = &tracker{record: h.records + "/" + spec.Name, changed: func() { h.changed(spec.Name) }}
		h.trackers[spec.Name] = s.main
	}
	if job := spec.Unit + spec.OpenRC; job != "" {
		h.services[job] = spec
	}
	h.mu.Unlock()
	switch {
	case spec.Unit != "":
		h.bus.follow(spec.Unit, s.main.changed)
		s.driver = systemd{s, h.bus, spec.Unit}
	case spec.OpenRC != "":
		o := openrc{s, spec.OpenRC}
		s.driver, s.family = o, o.local().family
	case spec.Script != nil:
		s.driver = script{direct{s}}
	default:
		s.driver = direct{s}
	}
	s.main.restore(known.Main, s.family)
	return s
}

// A driver is one way of running services. Its methods return when their work is
// done, or when ctx ends.
type driver interface {
	// observe also hands the main process that it finds to the tracker.
	observe(ctx context.Context) (Status, error)
	// members lists the service's processes, and once it has stopped, its leftovers.
	members(ctx context.Context) ([]proc.Info, error)
	// start returns once there is a main process.
	start(ctx context.Context) error
	// stop asks the main process to end. Service.stop sees to it that it does.
	stop(ctx context.Context) error
	canReload(ctx context.Context) bool
	reload(ctx context.Context) error
	freeze(ctx context.Context, frozen bool) error
}

// An initSystem is a driver for services that have dependents, and that others
// may act on too.
type initSystem interface {
	obstacle(ctx context.Context, action events.Action, status Status) string
	restart(ctx context.Context, before Status) error
	// trace lists the running dependents that a stop or restart is passed on to.
	trace(ctx context.Context, action events.Action) ([]string, error)
}

// Status is a service as it is now.
type Status struct {
	State     events.State
	Main      events.Process
	Pending   string // the init system is in the middle of this; take no action
	OnPurpose bool   // it is stopped because somebody asked the init system
	Finished  bool   // it is stopped because it is a one-shot job, and that succeeded
	Ending    string // how the last main process ended, if that is known
}

func signalOf(s config.Signal) syscall.Signal { return syscall.Signal(s) }
