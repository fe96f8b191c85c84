// Package gate decides whether a request may run.
//
// It is pure: facts go in, and a verdict listing every check comes out. Real
// requests and dry runs, whatever their source, all call Judge.
package gate

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/executor/probe"
	"sermo/projector"
)

// Facts are all that a verdict depends on.
type Facts struct {
	Request      *events.Event
	Now          events.Moment
	Late         bool // the checks took all of its time
	ConfigDigest string
	Authority    Authority

	Service *config.Service
	Broken  error // why Service is nil

	History projector.Service
	Frozen  *projector.Freeze
	Locks   []projector.LockStatus

	State    events.State
	Obstacle string // why the back end cannot take the action now, if it cannot

	Touched   []Touch
	Needs     []Need
	Preflight map[string]probe.Answer // a probe with no answer here cannot be evaluated
	Guards    map[string]probe.Answer
}

// Need is a service that this one needs.
type Need struct {
	Service string
	Problem string // why it is not ready, if it is not
}

// Judge returns the verdict on f.Request, an action on a service.
func Judge(f Facts) *events.Event {
	switch action := f.Request.Action; {
	case f.Authority.Refuses():
		return f.verdict(f.Authority.Checks())
	case f.Service == nil:
		return f.verdict(append(f.Authority.Checks(), check(events.CheckConfig, "", f.Broken.Error())))
	default:
		return f.verdict(slices.Concat(f.Authority.Checks(), f.state(), f.freeze(), f.locks(), f.automatic(), f.needs(), f.guards(action), f.touched(), f.preflight(), f.deadline()))
	}
}

func (f Facts) verdict(checks []events.Check) *events.Event {
	verdict := f.Request.Reply(events.Verdict)
	verdict.Checks, verdict.Approved = checks, new(!slices.ContainsFunc(checks, events.Check.Fails))
	verdict.ConfigDigest, verdict.PolicyDigest, verdict.State = f.ConfigDigest, f.Authority.PolicyDigest, f.State
	return verdict
}

// Refusal returns the result of a refused request and its first cause, in a
// phrase. The result is preflight_failed only if nothing else stood in the way.
func Refusal(verdict *events.Event) (result events.Result, cause string) {
	switch first := verdict.Checks[slices.IndexFunc(verdict.Checks, events.Check.Fails)]; first.Kind {
	case events.CheckPreflight:
		return events.PreflightFailed, first.Title() + " failed"
	case events.CheckGuard:
		return events.Blocked, first.Title() + " blocks it"
	case events.CheckLock:
		return events.Blocked, first.Title() + " is held"
	case events.CheckNeeds:
		return events.Blocked, "it " + first.Title()
	case events.CheckConfig:
		return events.Blocked, "its configuration is broken"
	default:
		cause, _, _ = strings.Cut(first.Detail, "\n")
		return events.Blocked, cause
	}
}

// check passes unless there is a problem.
func check(kind events.CheckKind, name, problem string) events.Check {
	return events.Check{Kind: kind, Name: name, Passed: problem == "", Detail: problem}
}

func (f Facts) state() []events.Check {
	problem := f.Obstacle
	switch action := f.Request.Action; {
	case problem != "", action == events.Start, action == events.Stop, action == events.Restart:
	case !f.State.Up():
		problem = "it is not running; start it first"
	case action == events.Reload && f.State == events.Paused:
		problem = "it is paused; resume it first"
	}
	return []events.Check{check(events.CheckState, "", problem)}
}

func (f Facts) deadline() []events.Check {
	if !f.Late {
		return nil
	}
	return []events.Check{check(events.CheckState, "", "the checks left no time for the action; give it a longer timeout")}
}

func (f Facts) freeze() []events.Check {
	if f.Frozen == nil {
		return nil
	}
	c := check(events.CheckFreeze, "", "the host is frozen"+events.ByWhom(f.Frozen.By, f.Frozen.Reason)+"; only an operator's own requests pass until sermo unfreeze")
	c.Passed = f.Request.Source == events.Manual && (f.Request.Actor == nil || !f.Request.Actor.Agent)
	return []events.Check{c}
}

func (f Facts) locks() (checks []events.Check) {
	for _, l := range f.Locks {
		checks = append(checks, check(events.CheckLock, l.Name, l.Describe()))
	}
	if checks == nil {
		return []events.Check{check(events.CheckLock, "", "")}
	}
	return checks
}

// automatic holds back what sermo does of its own accord.
func (f Facts) automatic() []events.Check {
	source, history, policy := f.Request.Source, f.History, f.Service.Policy
	if !source.Automatic() {
		return nil
	}
	var hold string
	if f.State == events.Paused {
		hold = "it was paused on purpose; resume it"
	} else if history.Hold.By != "" && !history.Hold.By.Automatic() {
		hold = "it was stopped on purpose, which holds until someone starts it"
	}
	checks := []events.Check{check(events.CheckHold, "", hold)}
	switch {
	case source == events.Boot && history.Booted != f.Now.Boot, source == events.Recovery && history.Owed.Boot != "":
		return checks
	case source != events.Rule:
		return append(checks, check(events.CheckCooldown, "", fmt.Sprintf("its one %s start is spent", source)))
	case policy.Cooldown == 0:
		return append(checks, check(events.CheckCooldown, "", "it has no policy.cooldown"))
	}
	checks = append(checks, f.wait(events.CheckCooldown, "too soon after the last automatic action", history.Cooldown(policy, f.Now)))
	if policy.MaxActions > 0 {
		spent := fmt.Sprintf("it had %s in %s", events.Count(int(policy.MaxActions), "automatic action"), events.Span(policy.Window.D()))
		checks = append(checks, f.wait(events.CheckMaxActions, spent, history.Budget(policy, f.Now)))
	}
	return checks
}

func (f Facts) wait(kind events.CheckKind, why string, left time.Duration) events.Check {
	if left == 0 {
		return check(kind, "", "")
	}
	c := check(kind, "", fmt.Sprintf("%s; lifts in %s, at %s", why, events.Span(left), f.Now.Time.Add(left).Format(time.RFC3339)))
	c.LiftsIn = left
	return c
}

func (f Facts) needs() (checks []events.Check) {
	for _, need := range f.Needs {
		checks = append(checks, check(events.CheckNeeds, need.Service, need.Problem))
	}
	return checks
}

func (f Facts) guards(actions ...events.Action) (checks []events.Check) {
	for _, name := range slices.Sorted(maps.Keys(f.Service.Guards)) {
		guard, answer := f.Service.Guards[name], f.Guards[name]
		if !slices.ContainsFunc(actions, guard.Covers) {
			continue
		}
		c := events.Check{Kind: events.CheckGuard, Name: name, Detail: answer.Detail, Took: answer.Took}
		switch {
		case !answer.Known():
			c.Detail = strings.TrimSpace("cannot be evaluated: " + answer.Detail)
		case guard.Doubts(int(answer.Exit)):
			c.Detail = fmt.Sprintf("cannot be evaluated: %s\n%v may mean an error; if it means no, list it in the guard's no_on", answer.Detail, answer.Exit)
		default:
			c.Passed = !guard.Holds(answer.Verdict == probe.Passed)
		}
		checks = append(checks, c)
	}
	return checks
}

func (f Facts) preflight() []events.Check {
	if !f.Request.Action.Serves() {
		return nil
	}
	checks := Checks(events.CheckPreflight, f.Service.Preflight, f.Preflight)
	for _, t := range f.Touched {
		if t.Preflight != nil {
			checks = append(checks, t.named(Checks(events.CheckPreflight, t.Service.Preflight, t.Preflight))...)
		}
	}
	return checks
}

// Checks pairs preflight or postflight probes with their answers.
func Checks(kind events.CheckKind, probes map[string]config.Check, answers map[string]probe.Answer) (checks []events.Check) {
	for _, name := range slices.Sorted(maps.Keys(probes)) {
		answer := answers[name]
		checks = append(checks, events.Check{
			Kind: kind, Name: name, Passed: answer.Verdict == probe.Passed,
			Optional: probes[name].Optional, Detail: answer.Detail, Took: answer.Took,
		})
	}
	return checks
}
