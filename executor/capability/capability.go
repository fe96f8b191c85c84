// Package capability holds the typed operations that an agent or a plan can ask for.
//
// A call goes through four steps. Check puts its arguments in their one spelling.
// Prepare looks at the host and writes a manifest, the exact list of what would be
// touched, whose hash an approval covers. Recheck judges that manifest again when
// its turn comes. Run carries it out in a sandbox, and touches nothing beyond it.
package capability

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"sermo/config"
	"sermo/events"
	"sermo/executor/proc"
	"sermo/executor/sandbox"
)

// Capability is one operation.
type Capability struct {
	Name, Description string
	Tier              events.Tier
	Schema            json.RawMessage // JSON Schema of the arguments
	Action            events.Action   // set if it is an ordinary request on a service

	params []param
	// aim finds the target and judges it. It is nil if there is none to find.
	aim func(*call) error
	// list completes the manifest and the preview, after aim. It is nil for a read.
	list func(*call) error
	// run does the work, from the daemon. If it is nil, child does it all.
	run func(*call) (report, error)
	// child is the part that runs in the sandbox.
	child func(*call) (report, error)
}

// Host is what capabilities need from the daemon.
type Host struct {
	Paths           config.Paths
	Config          string // the configuration file
	AllowUnconfined bool   // change things even where the kernel cannot enforce the sandbox
	Services        func() []Service
	Status          func(service string) (any, error)
	Logs            func(service string, lines int) (string, error)
	// Installing, if set, is told of the package manager, which may outlast its call.
	Installing func(events.Process)
}

// Service is a managed service, as far as a capability could touch it.
type Service struct {
	Name      string
	Unit      string // or init script
	Main      events.Process
	Members   func() []proc.Info
	Exes      []string
	Stop      config.Stop
	Protected bool
	Broken    bool // its configuration is, so any package could be part of it
}

// Prepared is a call that has been judged and has changed nothing.
type Prepared struct {
	Preview   events.Preview
	Manifest  []byte      // empty for a read and for an Action
	Resolved  events.Args // with paths and users resolved
	Services  []string    // those that it touches, whose locks and guards apply
	Protected string      // why agents and plans may not touch the target, if so
}

// Result is what a call did.
type Result struct {
	Summary string
	Output  json.RawMessage // at most MaxOutput bytes, and free of secrets
	Sandbox events.Sandbox  // zero if no child was started
}

// call is the state of one step of one call.
type call struct {
	Prepared
	ctx        context.Context
	capability *Capability
	host       Host
	target     manifest  // what aim and list found
	approved   *manifest // nil while preparing
	barred     bool      // the target is protected from operators too
	enforced   events.Sandbox
}

// All returns every capability, reads first.
func All() []*Capability { return slices.Clone(table()) }

// Find returns the capability of that name.
func Find(name string) (*Capability, error) {
	var names []string
	for _, c := range table() {
		if c.Name == name {
			return c, nil
		}
		names = append(names, c.Name)
	}
	return nil, config.OneOf("capability", name, names)
}

// Prepare works out what the call would touch, and changes nothing.
func (c *Capability) Prepare(ctx context.Context, host Host, args events.Args) (*Prepared, error) {
	k, err := c.judge(ctx, host, args, nil)
	if err != nil {
		return nil, err
	}
	if c.list == nil {
		return &k.Prepared, nil
	}
	if k.barred {
		k.Preview.Summary = "nothing, for any caller: " + k.Protected
	} else if err := k.within(c.list); err != nil {
		return nil, err
	}
	k.target.Capability, k.target.Args = c.Name, k.Resolved
	k.show(&k.target, k.target.encode())
	return &k.Prepared, nil
}

// Recheck judges an approved manifest as Prepare would now, without listing anew.
// It fails if the arguments no longer lead to the approved target.
func (c *Capability) Recheck(ctx context.Context, host Host, args events.Args, manifest []byte) (*Prepared, error) {
	k, err := c.recheck(ctx, host, args, manifest)
	if err != nil {
		return nil, err
	}
	return &k.Prepared, nil
}

// Run carries out a manifest, after judging it once more. The Result says what was
// done and what was enforced, even with an error.
func (c *Capability) Run(ctx context.Context, host Host, args events.Args, manifest []byte) (Result, error) {
	if c.Action != "" {
		return Result{}, fmt.Errorf("cannot run %s by itself: it is a request to %s a service", c.Name, c.Action)
	}
	k, err := c.recheck(ctx, host, args, manifest)
	if err != nil {
		return Result{}, err
	}
	if k.barred {
		return Result{}, fmt.Errorf("cannot run %s: %s", c.Name, k.Protected)
	}
	var done report
	if c.run != nil {
		done, err = c.run(k)
	} else {
		done, err = k.inChild(sandbox.Policy{})
	}
	if errors.Is(err, sandbox.ErrUnenforced) {
		err = fmt.Errorf("%w\nnothing was changed; use a kernel that has it, or set sandbox.allow_unconfined", err)
	}
	return done.result(k.enforced), err
}

func (c *Capability) recheck(ctx context.Context, host Host, args events.Args, encoded []byte) (*call, error) {
	if c.list == nil {
		return c.judge(ctx, host, args, nil)
	}
	approved, err := decode(encoded)
	if err != nil || approved.Capability != c.Name {
		return nil, fmt.Errorf("cannot run %s: the manifest is not one of its own", c.Name)
	}
	k, err := c.judge(ctx, host, args, approved)
	if err != nil {
		return nil, err
	}
	if !maps.Equal(k.Resolved, approved.Args) {
		return nil, stale("the arguments now mean %s, not %s", k.Resolved, approved.Args)
	}
	k.Preview.Summary = cmp.Or(k.Preview.Summary, c.Name+" as approved")
	k.show(approved, encoded)
	return k, nil
}

func (c *Capability) judge(ctx context.Context, host Host, args events.Args, approved *manifest) (*call, error) {
	args, err := c.Check(args)
	if err != nil {
		return nil, err
	}
	k := &call{Resolved: args, ctx: ctx, capability: c, host: host, approved: approved}
	if c.Tier == events.TierRead {
		k.Preview.Summary = "read only; it changes nothing"
	}
	if c.aim == nil {
		return k, nil
	}
	return k, k.within(c.aim)
}

// within holds a step to the call's deadline, even if it hangs on a dead mount.
// After an error the call is not to be used.
func (k *call) within(step func(*call) error) error {
	done := make(chan error, 1)
	go func() {
		defer func() {
			if p := recover(); p != nil { // out of reach of the caller's own recover
				done <- fmt.Errorf("cannot prepare %s: panic: %v", k.capability.Name, p)
			}
		}()
		done <- step(k)
	}()
	select {
	case err := <-done:
		return err
	case <-k.ctx.Done():
		return fmt.Errorf("cannot prepare %s: %w", k.capability.Name, k.ctx.Err())
	}
}

func stale(format string, args ...any) error {
	return fmt.Errorf("the target is no longer the approved one: %s\npropose it again", fmt.Sprintf(format, args...))
}

func (k *call) services() []Service {
	if k.host.Services == nil {
		return nil
	}
	return k.host.Services()
}

// touches records that the call reaches a service.
func (k *call) touches(s Service) {
	k.Services = append(k.Services, s.Name)
	if s.Protected {
		k.protect("the service %s keeps this host reachable", s.Name)
	}
}

// protect keeps the target from agents and plans. The first reason stands.
func (k *call) protect(format string, args ...any) {
	k.Protected = cmp.Or(k.Protected, fmt.Sprintf(format, args...))
}

// bar keeps the target from everyone.
func (k *call) bar(reason string) { k.Protected, k.barred = reason, true }
