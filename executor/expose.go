package executor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sermo/config"
	"sermo/executor/capability"
	"sermo/executor/proc"
)

// capabilityHost is what capabilities may know of the daemon.
func (x *Executor) capabilityHost() capability.Host {
	cfg := x.Config()
	return capability.Host{
		Paths: cfg.Paths, Config: cfg.File, AllowUnconfined: cfg.Sandbox.AllowUnconfined,
		Status: func(service string) (any, error) { return x.Status(service) },
		Logs:   x.lastLines,
		Services: func() (all []capability.Service) {
			for _, name := range x.Services() {
				all = append(all, x.describe(name))
			}
			return all
		},
	}
}

// lastLines returns the end of what a service has printed, without its secrets.
func (x *Executor) lastLines(service string, n int) (string, error) {
	const margin, most = 200, 256 << 10 // lines before them, in which a key may begin; bytes in all
	ctx, cancel := context.WithTimeout(context.Background(), lookTimeout)
	defer cancel()
	var text strings.Builder
	var err error
	if spec, _ := x.Config().Service(service); spec != nil && spec.Unit != "" {
		var result proc.Result
		argv := config.Argv{"journalctl", "--no-pager", "--quiet", "--unit=" + spec.Unit, fmt.Sprint("--lines=", n+margin)}
		result, err = proc.Command{Argv: argv, Family: x.host.Probes()}.Run(ctx)
		text.WriteString(result.Output)
	} else {
		log := x.Logs().Log(service)
		err = log.Copy(ctx, &text, max(log.Back(n+margin), log.End()-most), false)
	}
	lines := slices.Collect(strings.Lines(strip(x.current(service), text.String())))
	return strings.Join(lines[max(0, len(lines)-n):], ""), err
}

// describe covers a service whose configuration is broken too. Its processes are
// still its own, and the gate refuses whatever touches them.
func (x *Executor) describe(name string) capability.Service {
	s := capability.Service{Name: name, Main: x.History(name).Main}
	spec, _ := x.Config().Service(name)
	if s.Broken = spec == nil; s.Broken {
		spec = &config.Service{Name: name}
	} else {
		s.Unit, s.Stop, s.Protected, s.Exes = spec.Unit+spec.OpenRC, spec.Stop, spec.Protected(), spec.Programs()
	}
	s.Members = func() []proc.Info {
		ctx, cancel := context.WithTimeout(context.Background(), lookTimeout)
		defer cancel()
		members, _ := x.backend(spec).Members(ctx)
		return members
	}
	return s
}
