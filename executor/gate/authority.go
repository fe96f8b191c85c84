package gate

import (
	"slices"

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
	checks := []events.Check{check(events.CheckPolicy, a.Ruling.Rule, problem)}
	if a.Protected != "" {
		checks = append(checks, check(events.CheckProtected, "", a.Protected))
	}
	return checks
}

// Refuses reports whether the request will be refused whatever the other facts
// are. Nothing should be run to gather those for a caller without authority.
func (a Authority) Refuses() bool { return slices.ContainsFunc(a.Checks(), events.Check.Fails) }

// CallFacts are all that the verdict on a capability depends on, if that is not
// an action on a service.
type CallFacts struct {
	Facts           // of which Request, ConfigDigest, Authority, Frozen and Obstacle count
	Changes bool    // it does more than read
	Touched []Facts // of each service that it touches indirectly: Service or Broken, Locks and Guards
}

// Touches are the actions whose guards also stand against an indirect touch.
var Touches = []events.Action{events.Stop, events.Restart}

// JudgeCall is Judge for a capability.
func JudgeCall(f CallFacts) *events.Event {
	checks := append(f.Authority.Checks(), check(events.CheckState, "", f.Obstacle))
	if f.Changes {
		checks = append(checks, f.freeze()...)
	}
	for _, touched := range f.Touched {
		if touched.Service == nil {
			checks = append(checks, check(events.CheckConfig, "", touched.Broken.Error()))
			continue
		}
		for _, c := range slices.Concat(touched.locks(), touched.guards(Touches...)) {
			c.Name = touched.Service.Name + "/" + c.Name
			checks = append(checks, c)
		}
	}
	return f.verdict(checks)
}
