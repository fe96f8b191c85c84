// Package policy decides who may call what: at once, with an approval, or not at
// all. The strictest rule that matches wins, and what no rule covers is denied.
//
// Policy can only narrow what the gate lets through. It lifts no guard or lock.
package policy

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"sermo/config"
	"sermo/events"
)

// Policy is the rules in force on a host.
type Policy struct {
	Mode   config.Mode `json:"mode"`
	File   string      `json:"file,omitempty"`
	Digest string      `json:"digest"`
	Rules  []Rule      `json:"rules"`

	// grants say what is covered at all, and limits can only make that stricter.
	grants, limits *index
}

// Rule is a named permission.
type Rule struct {
	Name string `json:"name"`
	config.Permission
}

// NoRule stands for the rule that decided when none matched.
const NoRule = "default:deny"

var (
	// What sermo does of its own accord is allowed by the configuration that asks
	// for it, so this rule stays in either mode. A stricter one still wins.
	automatic = Rule{"default:automatic", config.Permission{Effect: config.Allow, Role: config.AnyOf{"sermo"}}}

	defaults = []Rule{
		{"default:reads", config.Permission{Effect: config.Allow, Tier: config.AnyOf{"read"}}},
		{"default:operators", config.Permission{Effect: config.Allow, Role: config.AnyOf{"operator"}, Source: config.AnyOf{"manual", "fleet"}}},
		{"default:plans", config.Permission{Effect: config.RequireApproval, Source: config.AnyOf{"plan"}, Tier: config.AnyOf{"low", "medium", "high"}}},
		automatic,
	}
)

// Host is what a policy has to know of where it applies.
type Host struct {
	Name string
	// Resolve returns the spelling in which a request would bear a rule's argument:
	// a service's own name for an alias, a path with its symlinks followed.
	Resolve func(argument, value string) string
}

// New puts a policy file in force.
func New(file *config.Permissions, host Host) *Policy {
	var own []Rule
	for _, name := range slices.Sorted(maps.Keys(file.Rules)) {
		own = append(own, Rule{name, file.Rules[name]})
	}
	p := &Policy{Mode: file.Mode, Rules: slices.Concat(defaults, own), grants: newIndex(defaults, host), limits: newIndex(own, host)}
	if file.Mode == config.Replace {
		p.Rules = slices.Concat(own, []Rule{automatic})
		p.grants, p.limits = newIndex(p.Rules, host), newIndex(nil, host)
	}
	text, _ := json.Marshal(p) // it holds only text
	p.File, p.Digest = file.File, events.Digest(string(text))
	return p
}

// Ruling is policy's answer, and the rule that gave it.
type Ruling struct {
	Effect config.Effect
	Rule   string
}

// Question is a request as policy sees it.
type Question struct {
	Capability string
	Args       events.Args // resolved
	Tier       events.Tier
	Source     events.Source
	Actor      *events.Actor
	Executor   *events.Actor // of a plan, if that is a fleet's operator
	Time       time.Time     // in the host's zone
}

// Decide answers a question. What a rule denies to a fleet's operator, it also
// denies to a plan that they propose or execute.
func (p *Policy) Decide(q Question) Ruling {
	if q.Source == events.Plan {
		for _, by := range [...]*events.Actor{q.Actor, q.Executor} {
			if !by.InFleet() {
				continue
			}
			direct := q
			direct.Source, direct.Actor = events.Fleet, by
			if r := p.decide(&direct); r.Effect == config.Deny && r.Rule != NoRule {
				return r
			}
		}
	}
	return p.decide(&q)
}

func (p *Policy) decide(q *Question) Ruling {
	role := "operator"
	if q.Source.Automatic() {
		role = "sermo"
	} else if q.Actor == nil || q.Actor.Agent {
		role = "agent"
	}
	a := asked{
		Question: *q, uid: -1, minute: 60*q.Time.Hour() + q.Time.Minute(),
		traits: bit(tiers, string(q.Tier), 0) | bit(config.Roles, role, 8) | bit(sources, string(q.Source), 16),
	}
	for name, value := range q.Args {
		a.args = append(a.args, argument{name, value})
	}
	if q.Actor != nil {
		a.uid = int64(q.Actor.UID)
	}
	grant := p.grants.first(&a)
	if grant == nil {
		return Ruling{config.Deny, NoRule}
	}
	if limit := p.limits.first(&a); limit != nil && limit.strictness > grant.strictness {
		return limit.Ruling
	}
	return grant.Ruling
}
