package executor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/executor/capability"
	"sermo/executor/gate"
	"sermo/executor/policy"
	"sermo/projector"
)

// ReadPolicy reads the policy that goes with cfg. file may be empty.
func ReadPolicy(cfg *config.Config, file string) (*policy.Policy, error) {
	arguments := map[string][]string{}
	for _, action := range events.Actions {
		arguments["service_"+string(action)] = []string{"service"}
	}
	for _, c := range capability.All() {
		arguments[c.Name] = c.Arguments()
	}
	permissions, err := cfg.ReadPermissions(file, arguments, capability.Spell)
	if err != nil {
		return nil, err
	}
	name, err := os.Hostname()
	return policy.New(permissions, policy.Host{Name: name, Resolve: func(argument, value string) string {
		if argument == "service" {
			if spec, _ := cfg.Service(value); spec != nil {
				return spec.Name
			}
		}
		literal, _, wild := strings.Cut(value, "*")
		if wild {
			literal = literal[:max(0, strings.LastIndexByte(literal, '/'))]
		}
		if resolved, err := filepath.EvalSymlinks(literal); err == nil && filepath.IsAbs(literal) {
			return resolved + value[len(literal):]
		}
		return value
	}}), err
}

// Policy returns the policy in force.
func (x *Executor) Policy() *policy.Policy { return x.settings.Load().policy }

// authority asks policy about a request whose arguments resolve to args.
func (x *Executor) authority(request *events.Event, args events.Args) gate.Authority {
	name, _ := request.Capability()
	p, tier := x.Policy(), events.TierMedium // pause and resume are not offered as capabilities
	if c := capabilityNamed(name); c != nil {
		tier = c.Tier
	}
	q := policy.Question{Capability: name, Args: args, Tier: tier, Source: request.Source, Actor: request.Actor, Time: time.Now()}
	if request.Fleet != nil {
		q.Executor = request.Fleet.Executor
	}
	a := gate.Authority{PolicyDigest: p.Digest, Ruling: p.Decide(q)}
	if request.Source == events.Plan {
		x.View(func(s *projector.State) {
			plan := s.Plans[request.Plan]
			a.Approved = plan.State == events.Executing && plan.Approval != nil
		})
	}
	return a
}

func capabilityNamed(name string) *capability.Capability {
	all := capability.All()
	if i := slices.IndexFunc(all, func(c *capability.Capability) bool { return c.Name == name }); i >= 0 {
		return all[i]
	}
	return nil
}

// guarded reports whether the built-in guards stand between the request and what
// keeps the host reachable. An operator's own request is trusted with that.
func guarded(request *events.Event) bool {
	return request.Source == events.Plan || request.Actor != nil && request.Actor.Agent
}

// serviceAuthority is authority for an action on a service. spec is nil if it is broken.
func (x *Executor) serviceAuthority(request *events.Event, spec *config.Service) gate.Authority {
	_, args := request.Capability()
	a := x.authority(request, args)
	a.Protected = protected(request, spec)
	return a
}

// protected says why a service is out of the request's reach, if it is.
func protected(request *events.Event, spec *config.Service) string {
	if spec == nil || !guarded(request) || !spec.Protected() {
		return ""
	}
	return spec.Name + " keeps this host reachable, so only an operator's own request may touch it"
}
