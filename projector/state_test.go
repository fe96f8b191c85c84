package projector

import (
	"bytes"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sermo/config"
	"sermo/events"
)

var epoch = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func at(uptime time.Duration) events.Moment {
	return events.Moment{Time: epoch.Add(uptime), Boot: "first", Uptime: uptime}
}

func actedAt(times ...time.Duration) (s Service) {
	for _, t := range times {
		s.approve(&Request{Action: events.Restart, Source: events.Rule}, at(t))
	}
	return s
}

func TestCooldownBackoffAndBudget(t *testing.T) {
	const s, m = time.Second, time.Minute
	policy := config.Policy{
		Cooldown: config.Duration(10 * s), MaxActions: 3, Window: config.Duration(60 * m),
		Backoff: config.Backoff{Factor: 2, Max: config.Duration(m)},
	}
	for _, c := range []struct {
		acted            []time.Duration
		now              time.Duration
		cooldown, budget time.Duration
	}{
		{nil, 0, 0, 0},
		{[]time.Duration{0}, 4 * s, 6 * s, 0},
		{[]time.Duration{0, 10 * s}, 10 * s, 20 * s, 0},
		{[]time.Duration{0, 10 * s, 30 * s}, 30 * s, 40 * s, 60*m - 30*s},
		{[]time.Duration{0, 10 * s, 30 * s, 70 * s}, 70 * s, m, 59 * m}, // capped
		{[]time.Duration{0, 10 * s, 30 * m}, 30 * m, 10 * s, 30 * m},    // a calm spell ends the backoff, not the budget
		{[]time.Duration{0, 10 * s, 30 * m}, 60 * m, 0, 0},
	} {
		service := actedAt(c.acted...)
		if cooldown, budget := service.Cooldown(policy, at(c.now)), service.Budget(policy, at(c.now)); cooldown != c.cooldown || budget != c.budget {
			t.Errorf("after %v, at %v: cooldown %v and budget %v, want %v and %v", c.acted, c.now, cooldown, budget, c.cooldown, c.budget)
		}
	}
}

func TestAClockStepChangesNoCooldownOrTTL(t *testing.T) {
	policy, lock := config.Policy{Cooldown: config.Duration(time.Minute)}, Lock{TTL: time.Minute, Since: at(0)}
	for _, step := range []time.Duration{-1000 * time.Hour, 1000 * time.Hour} {
		now := at(20 * time.Second)
		now.Time = now.Time.Add(step)
		if cooldown, left := actedAt(0).Cooldown(policy, now), lock.Left(now); cooldown != 40*time.Second || left != 40*time.Second {
			t.Errorf("after a step of %v: cooldown %v, lock %v", step, cooldown, left)
		}
	}
}

func TestARebootForgetsProcessesAndKeepsLocks(t *testing.T) {
	s, main := New(), events.Process{PID: 812, StartTicks: 5}
	for _, e := range []*events.Event{
		{Type: events.Locked, Lock: &events.Lock{Name: "backup", TTL: time.Hour}},
		{Type: events.Requested, Request: "A", Action: events.Stop, Source: events.Manual},
		{Type: events.Verdict, Request: "A", Approved: new(true)},
		{Type: events.Outcome, Request: "A", State: events.Running, Process: main, Orphans: []events.Orphan{{Process: main}}},
	} {
		e.Service, e.Moment = "db", at(0)
		s.Apply(e)
	}
	if before := s.Service("db").In("first"); before.Main != main || len(before.Orphans) != 1 {
		t.Errorf("in the same boot: %+v", before)
	}
	after, now := s.Service("db").In("second"), events.Moment{Time: epoch.Add(10 * time.Minute), Boot: "second", Uptime: time.Minute}
	if after.Main.PID != 0 || after.Orphans != nil || after.Hold.By != events.Manual || after.Locks["backup"].Left(now) != 50*time.Minute {
		t.Errorf("in the next: %+v", after)
	}
}

// Going through a snapshot at any point of any run of events changes nothing.
func TestSnapshotsChangeNoAnswer(t *testing.T) {
	name := rapid.SampledFrom([]string{"", "a", "b"})
	event := rapid.Custom(func(t *rapid.T) *events.Event {
		e := &events.Event{
			Type: rapid.SampledFrom(events.Types).Draw(t, "type"), Request: name.Draw(t, "request"), Service: name.Draw(t, "service"),
			Action: rapid.SampledFrom(events.Actions).Draw(t, "action"), Source: rapid.SampledFrom(config.Sources).Draw(t, "source"),
			Approved: new(rapid.Bool().Draw(t, "approved")), Rule: name.Draw(t, "rule"),
			Result: rapid.SampledFrom([]events.Result{events.OK, events.Blocked, events.Interrupted}).Draw(t, "result"),
			State:  rapid.SampledFrom([]events.State{events.Running, events.Stopped}).Draw(t, "state"),
		}
		if e.Plan, e.Step = name.Draw(t, "plan"), rapid.IntRange(0, 2).Draw(t, "step"); e.Type == events.Proposed {
			e.Proposal = &events.Proposal{Goal: "g", Steps: []events.Step{{Capability: "c"}}}
		}
		if e.Type == events.Locked || e.Type == events.Renewed || e.Type == events.Released {
			e.Lock = &events.Lock{Name: name.Draw(t, "lock"), TTL: time.Hour}
		}
		return e
	})
	rapid.Check(t, func(t *rapid.T) {
		live, restored := New(), New()
		for i, e := range rapid.SliceOfN(event, 20, 200).Draw(t, "events") {
			e.Seq, e.Moment = uint64(i+1), at(time.Duration(i)*time.Second)
			live.Apply(e)
			restored.Apply(e)
			var err error
			if restored, err = Restore(restored.Snapshot()); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.Equal(live.Snapshot(), restored.Snapshot()) {
			t.Fatalf("live %s\nrestored %s", live.Snapshot(), restored.Snapshot())
		}
	})
}
