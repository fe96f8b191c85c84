package policy

import (
	"testing"
	"time"

	"sermo/config"
	"sermo/events"
)

var testHost = Host{Name: "DB-1", Resolve: func(_, value string) string {
	if value == "sshd" {
		return "ssh"
	}
	return value
}}

func vacuum(dir string) Question {
	return Question{
		Capability: "log_vacuum", Args: events.Args{"log_dir": dir, "service": "ssh"}, Tier: events.TierHigh, Source: events.Manual,
		Actor: &events.Actor{UID: 0}, Time: time.Date(2027, 1, 1, 23, 30, 0, 0, time.UTC),
	}
}

func TestDefaults(t *testing.T) {
	p := New(&config.Permissions{Mode: config.Tighten}, testHost)
	for _, c := range []struct {
		tier   events.Tier
		source events.Source
		agent  bool
		want   config.Effect
	}{
		{events.TierRead, events.Manual, true, config.Allow},
		{events.TierRead, events.Plan, true, config.Allow},
		{events.TierLow, events.Manual, true, config.Deny},
		{events.TierHigh, events.Manual, false, config.Allow},
		{events.TierLow, events.Plan, false, config.RequireApproval},
		{events.TierHigh, events.Fleet, true, config.Deny},
		{events.TierMedium, events.Rule, false, config.Allow},
	} {
		if got := p.Decide(Question{Tier: c.tier, Source: c.source, Actor: &events.Actor{Agent: c.agent}}); got.Effect != c.want {
			t.Errorf("%+v: %+v", c, got)
		}
	}
}

func TestConditions(t *testing.T) {
	hours := func(text string) *config.Hours {
		h := new(config.Hours)
		if err := h.UnmarshalText([]byte(text)); err != nil {
			t.Fatal(err)
		}
		return h
	}
	arg := func(name, value string) config.Permission {
		return config.Permission{Args: map[string]config.AnyOf{name: {value}}}
	}
	for want, rules := range map[bool][]config.Permission{
		true: {
			{}, {Capability: config.AnyOf{"cache_prune", "log_vacuum"}}, {Tier: config.AnyOf{"high"}}, {Caller: config.AnyOf{"root"}},
			{Role: config.AnyOf{"operator"}}, {Host: config.AnyOf{"db-*"}}, {Time: hours("22:00-06:00")}, {Time: hours("23:30-24:00")},
			arg("service", "sshd"), arg("log_dir", "/var/log/app"), arg("log_dir", "/var/log/"), arg("log_dir", "/"),
			arg("log_dir", "/var/*/app"), arg("log_dir", "/*/log"), arg("log_dir", "/var/log/*/keep"), arg("log_dir", "/var/log/app/audit"),
		},
		false: {
			{Capability: config.AnyOf{"cache_prune"}}, {Tier: config.AnyOf{"low"}}, {Caller: config.AnyOf{"nobody"}},
			{Role: config.AnyOf{"agent"}}, {Source: config.AnyOf{"plan"}}, {Host: config.AnyOf{"db"}}, {Time: hours("09:00-23:30")},
			arg("pid", "*"), arg("log_dir", "/var/log/ap"), arg("log_dir", "/var/log/apple"), arg("log_dir", "/srv/*"), arg("log_dir", "/var/*/other"),
		},
	} {
		for _, rule := range rules {
			rule.Effect = config.Deny
			got := New(&config.Permissions{Rules: map[string]config.Permission{"r": rule}}, testHost).Decide(vacuum("/var/log/app"))
			if (got == Ruling{config.Deny, "r"}) != want {
				t.Errorf("%+v: %+v", rule, got)
			}
		}
	}

	// To forbid a folder is to forbid its parent, but to allow one is not to allow that.
	allow := arg("log_dir", "/var/log/app")
	allow.Effect = config.Allow
	p := New(&config.Permissions{Mode: config.Replace, Rules: map[string]config.Permission{"r": allow}}, testHost)
	if p.Decide(vacuum("/var/log/app/old")).Effect != config.Allow || p.Decide(vacuum("/var/log")).Rule != NoRule {
		t.Error("an allowed folder covers the wrong ones")
	}
}

func TestPlansAnswerToRulesOnTheFleet(t *testing.T) {
	local, alice, bob := &events.Actor{User: "fleet:bob"}, events.FleetActor("alice"), events.FleetActor("bob")
	p := New(&config.Permissions{Rules: map[string]config.Permission{
		"r": {Effect: config.Deny, Source: config.AnyOf{"fleet"}, Caller: config.AnyOf{"fleet:Bob"}},
	}}, testHost)
	for _, proposer := range []*events.Actor{local, alice, bob} {
		for _, executor := range []*events.Actor{nil, alice, bob} {
			want := config.RequireApproval
			if proposer == bob || executor == bob {
				want = config.Deny
			}
			if got := p.Decide(Question{Tier: events.TierLow, Source: events.Plan, Actor: proposer, Executor: executor}); got.Effect != want {
				t.Errorf("proposed by %v, executed by %v: %+v", proposer, executor, got)
			}
		}
	}
}
