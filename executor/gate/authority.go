package gate

import (
	"slices"
	"strings"

	"sermo/config"
	"sermo/events"
	"sermo/executor/policy"
)

// Authority is the facts about whether a caller may ask for something at all.
type Authority struct {
	Ruling       policy.Ruling
	PolicyDigest string
	Approved     bool   // it is a step of a plan that an approver signed
	Protected    string // why its target is out of this caller's reach, if it is
}

// Checks returns the verdict's checks on authority.
func (a Authority) Checks() []events.Check {
	var problem string
	switch {
	case a.Ruling.Rule == policy.NoRule:
		problem = "no rule of the policy allows it; propose it in a plan, or see sermo policy"
	case a.Ruling.Effect == config.Deny:
		problem = `the policy's rule "` + a.Ruling.Rule + `" denies it`
	case a.Ruling.Effect == config.RequireApproval && !a.Approved:
		problem = `the policy's rule "` + a.Ruling.Rule + `" requires approval; propose it in a plan`
	}
	return append([]events.Check{check(events.CheckPolicy, a.Ruling.Rule, problem)}, a.protection()...)
}

func (a Authority) protection() []events.Check {
	if a.Protected == "" {
		return nil
	}
	return []events.Check{check(events.CheckProtected, "", a.Protected)}
}

// Refuses reports whether the request will be refused whatever the other facts
// are. Nothing should be run to gather those for a caller without authority.
func (a Authority) Refuses() bool { return slices.ContainsFunc(a.Checks(), events.Check.Fails) }

// Touch is another service that a request would act on indirectly.
type Touch struct {
	Facts                   // of which Service or Broken, Locks, Guards, Preflight and Authority.Protected count
	Actions []events.Action // what that would amount to
}

// named says whose checks these are.
func (t Touch) named(checks []events.Check) []events.Check {
	for i, c := range checks {
		checks[i].Name = strings.TrimSuffix(t.Service.Name+"/"+c.Name, "/")
	}
	return checks
}

// touched holds a request to the locks and guards of what it touches.
func (f Facts) touched() (checks []events.Check) {
	for _, t := range f.Touched {
		if t.Service == nil {
			checks = append(checks, check(events.CheckConfig, "", t.Broken.Error()))
			continue
		}
		checks = slices.Concat(checks, t.Authority.protection(), t.named(slices.Concat(t.locks(), t.guards(t.Actions...))))
	}
	return checks
}

// JudgeCall is Judge for a capability that is not an action on a service.
func JudgeCall(f Facts, changes bool) *events.Event {
	checks := append(f.Authority.Checks(), check(events.CheckState, "", f.Obstacle))
	if changes {
		checks = append(checks, f.freeze()...)
	}
	return f.verdict(append(checks, f.touched()...))
}
