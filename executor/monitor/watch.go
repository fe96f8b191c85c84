package monitor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/executor"
	"sermo/projector"
)

// keepRunning stands where a rule's name would in the requests of keep_running.
const keepRunning = "keep_running"

// retryEvery is how often a refusal is tried again when nothing will announce
// that it has lifted, as with a guard. Those tries are dry runs, and not recorded.
const retryEvery = 2 * time.Second

// watch looks after one service. It has a goroutine only while it has work.
type watch struct {
	x      *executor.Executor
	spec   *config.Service
	ctx    context.Context
	cancel context.CancelFunc

	notBefore time.Time // these two belong to step
	patience  time.Duration

	mu           sync.Mutex
	awake, again bool
	timer        *time.Timer
	tripped      map[string]trip // acting rules whose condition has held long enough
}

type trip struct {
	reason string
	at     events.Moment
}

func newWatch(ctx context.Context, x *executor.Executor, spec *config.Service) *watch {
	w := &watch{x: x, spec: spec, tripped: map[string]trip{}}
	w.ctx, w.cancel = context.WithCancel(ctx)
	for name, config := range spec.Rules {
		(&rule{watch: w, name: name, Rule: config}).start()
	}
	if spec.Script != nil || spec.OpenRC != "" {
		w.poll()
	}
	w.wake()
	return w
}

// poll notices a start that went round sermo, on back ends that announce none.
func (w *watch) poll() {
	time.AfterFunc(30*time.Second, func() {
		if w.ctx.Err() == nil {
			if !w.x.History(w.spec.Name).State.Up() {
				w.x.Look(w.spec.Name)
			}
			w.poll()
		}
	})
}

// wake has step run soon, once more if it is running now.
func (w *watch) wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.again = true; w.awake {
		return
	}
	w.awake = true
	go func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for w.again && w.ctx.Err() == nil {
			w.again = false
			w.mu.Unlock()
			wait := w.step()
			w.mu.Lock()
			if w.timer != nil {
				w.timer.Stop()
			}
			if w.timer = nil; wait > 0 {
				w.timer = time.AfterFunc(wait, w.wake)
			}
		}
		w.awake = false
	}()
}

// step makes the request that the service needs, if any. It returns when to look
// again if no event comes first, or 0.
func (w *watch) step() time.Duration {
	history := w.x.History(w.spec.Name)
	if history.Busy > 0 || history.Orphans != nil {
		return 0
	}
	request := w.wanted(history)
	if request == nil {
		return w.endAlerts(history)
	}
	if wait := time.Until(w.notBefore); wait > 0 {
		return wait
	}
	// What was refused once is not recorded again until it would pass.
	last := history.Last
	again := last.Result.Refused() && last.Source.Automatic() && last.Action == request.Action
	if again {
		verdict, err := w.x.DryRun(request)
		if err != nil {
			return retryEvery
		}
		if !verdict.IsApproved() {
			return w.heldBack(verdict.Checks)
		}
	}
	outcome, err := w.x.Do(request)
	if err != nil || again && outcome.Result.Refused() { // for a cause that no dry run can see
		w.patience = min(max(2*w.patience, retryEvery), 10*time.Minute)
		w.notBefore = time.Now().Add(w.patience)
	} else if !outcome.Result.Refused() {
		w.patience = 0
	}
	w.wake()
	return 0
}

// wanted returns the request that is due, or nil.
func (w *watch) wanted(history projector.Service) *events.Event {
	request := &events.Event{Service: w.spec.Name, Action: events.Start, Source: events.Rule, Rule: keepRunning}
	if w.spec.KeepRunning && history.State == events.Stopped && history.Hold.By == "" {
		if history.Booted != events.BootID() {
			request.Source, request.Rule = events.Boot, ""
		}
		if w.awaitsNeed() {
			return nil
		}
		return request
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(w.tripped)) {
		request.Action, request.Rule, request.Reason = events.Action(w.spec.Rules[name].Then), name, w.tripped[name].reason
		done := request.Action == events.Start && history.State.Up() || request.Action == events.Stop && !history.State.Up()
		if !done && !history.Changed.After(w.tripped[name].at) { // or it is about a process that has gone
			return request
		}
	}
	return nil
}

// awaitsNeed reports whether something that the service needs is on its way up.
// Its outcome will wake this watch.
func (w *watch) awaitsNeed() bool {
	return slices.ContainsFunc(w.spec.Needs, func(name string) bool {
		need, history := w.x.Config().Services[name], w.x.History(name)
		return history.Busy > 0 || need != nil && need.KeepRunning && !history.State.Up() && history.Hold.By == ""
	})
}

// heldBack returns when a refused request is worth trying again, and raises the
// alert for a spent budget.
func (w *watch) heldBack(checks []events.Check) time.Duration {
	wait := time.Duration(0)
	for _, check := range checks {
		switch {
		case !check.Fails(), check.Kind == events.CheckFreeze, check.Kind == events.CheckHold:
		case check.Kind == events.CheckMaxActions:
			_ = w.x.SetAlert(w.spec.Name, budgetAlert, true, check.Detail)
			fallthrough
		case check.Kind == events.CheckCooldown && check.LiftsIn > 0:
			wait = max(wait, check.LiftsIn)
		case wait == 0:
			wait = retryEvery
		}
	}
	return wait
}

const budgetAlert = string(events.CheckMaxActions)

// endAlerts ends the alert for a spent budget once a whole window has passed with
// no need for an action, so that a night of crashes is one alert.
func (w *watch) endAlerts(history projector.Service) time.Duration {
	if _, raised := history.Alerts[budgetAlert]; !raised || !history.State.Up() {
		return 0
	}
	if left := w.spec.Policy.Window.D() - events.Now().Since(history.Changed); left > 0 {
		return left
	}
	_ = w.x.SetAlert(w.spec.Name, budgetAlert, false, "it has stayed up for a whole window")
	return 0
}
