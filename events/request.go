package events

import "time"

// Action is what a request asks for.
type Action string

// The actions on a service.
const (
	Start   Action = "start"
	Stop    Action = "stop"
	Restart Action = "restart"
	Reload  Action = "reload"
	Pause   Action = "pause"
	Resume  Action = "resume"
)

// Actions lists every action on a service.
var Actions = []Action{Start, Stop, Restart, Reload, Pause, Resume}

// Serves reports whether the action should leave the service serving, which is
// when preflight and postflight apply.
func (a Action) Serves() bool { return a == Start || a == Restart || a == Reload || a == Resume }

// Source says where a request came from.
type Source string

// The sources of requests.
const (
	Manual   Source = "manual"
	Boot     Source = "boot"
	Rule     Source = "rule"
	Plan     Source = "plan"
	Fleet    Source = "fleet"
	Recovery Source = "recovery"
)

// Automatic reports whether sermo made the request of its own accord.
func (s Source) Automatic() bool { return s == Boot || s == Rule || s == Recovery }

// Result says how a request ended.
type Result string

// The results of a request.
const (
	OK               Result = "ok"
	Blocked          Result = "blocked"
	PreflightFailed  Result = "preflight_failed"
	PostflightFailed Result = "postflight_failed"
	Failed           Result = "failed"
	OrphanProcesses  Result = "orphan_processes"
	Interrupted      Result = "interrupted"
)

// Refused reports whether the gate turned the request down, so that nothing ran.
func (r Result) Refused() bool { return r == Blocked || r == PreflightFailed }

// Check is one question that was asked about a request, and its answer.
type Check struct {
	Kind     CheckKind     `json:"kind"`
	Name     string        `json:"name,omitempty"`
	Passed   bool          `json:"passed"`
	Optional bool          `json:"optional,omitempty"` // a failure only warns
	Detail   string        `json:"detail,omitempty"`
	Took     time.Duration `json:"took_ns,omitempty"`
	LiftsIn  time.Duration `json:"lifts_in_ns,omitempty"` // when time alone will make it pass
}

// Fails reports whether the check stands in the way of its request.
func (c Check) Fails() bool { return !c.Passed && !c.Optional }

// Title names the check for a person: lock, or guard "backup".
func (c Check) Title() string {
	if c.Name == "" {
		return string(c.Kind)
	}
	return string(c.Kind) + ` "` + c.Name + `"`
}

// CheckKind is the sort of question that a check asks.
type CheckKind string

// The kinds of check.
const (
	CheckConfig     CheckKind = "config"      // the service's configuration is valid
	CheckPolicy     CheckKind = "policy"      // named by the rule that decided
	CheckProtected  CheckKind = "protected"   // the target is not vital to the host
	CheckState      CheckKind = "state"       // the action makes sense now
	CheckFreeze     CheckKind = "freeze"      // the kill switch is off
	CheckLock       CheckKind = "lock"        // no lock is held
	CheckHold       CheckKind = "hold"        // nobody stopped or paused the service on purpose
	CheckCooldown   CheckKind = "cooldown"    // with backoff
	CheckMaxActions CheckKind = "max_actions" // the budget for the window
	CheckNeeds      CheckKind = "needs"
	CheckGuard      CheckKind = "guard"
	CheckPreflight  CheckKind = "preflight"
	CheckPostflight CheckKind = "postflight"
)

// State is what a service is doing.
type State string

// The states of a service.
const (
	Running State = "running"
	Paused  State = "paused"
	Stopped State = "stopped"
	Unknown State = "unknown" // the back end could not say
)

// Up reports whether the service has a live main process.
func (s State) Up() bool { return s == Running || s == Paused }

// Process names a process for the length of one boot. A pid alone does not,
// because the kernel reuses them.
type Process struct {
	PID        int    `json:"pid,omitempty"`
	StartTicks uint64 `json:"start_ticks,omitempty"`
}

// Orphan is a process that outlived its service's stop.
type Orphan struct {
	Process
	Exe string `json:"exe,omitempty"`
	UID uint32 `json:"uid"`
}
