package events

import (
	"cmp"
	"fmt"
	"strings"
)

// Summary tells the event in a phrase, without its time, type or service. The
// text may come from outside: pass it through Printable before showing it.
func (e *Event) Summary() string {
	var by string
	if e.Actor != nil {
		by = "by " + e.Actor.String()
	}
	if e.Step > 0 {
		by += fmt.Sprintf(" for step %d of plan %s", e.Step, e.Plan)
	}
	var pid string
	if e.PID != 0 {
		pid = fmt.Sprintf("(pid %d)", e.PID)
	}
	var subject string
	switch {
	case e.Type == Requested && e.Actor == nil:
		subject = words(string(e.Action), "by", string(e.Source), e.Rule)
	case e.Type == Requested && len(e.Args) > 0:
		subject = fmt.Sprint(e.Action, " ", e.Args, " ", by)
	case e.Judgement != nil:
		subject = words(e.Decision, e.rules(), by) + ": " + e.Command
	case e.Unlock != nil:
		subject = words(fmt.Sprintf("key %.12s", e.Unlock.ID), e.Unlock.Rule, e.Approval.signedBy(), by)
	case e.Model != nil:
		subject = fmt.Sprintf("%s %s, %d tokens in and %d out, %s", e.Model.Provider, e.Model.Name, e.Model.InputTokens, e.Model.OutputTokens, Span(e.Model.Took))
	case e.Proposal != nil:
		subject = fmt.Sprintf("plan %s (%s, for %q) %s", e.Plan, Count(len(e.Proposal.Steps), "step"), e.Proposal.Goal, by)
	case e.Type == RunEnded:
		subject = words(e.Run, string(e.Result), by)
	case e.Request == "" && e.Run+e.Plan != "":
		subject = words(cmp.Or(e.Plan, e.Run), string(e.Result), e.Approval.signedBy(), by)
	case e.Type == Verdict && e.IsApproved():
		subject = words(string(e.Action), "approved")
	case e.Type == Verdict:
		subject = words(string(e.Action), "refused")
	case e.Type == Outcome:
		subject = words(string(e.Action), string(e.Result), pid)
	case e.Type == Observed:
		subject = words(string(e.State), pid)
	case e.Type == Checkpoint:
		subject = fmt.Sprintf("signs lines 1 to %d", e.Seq-1)
	case e.Lock != nil:
		subject = words(fmt.Sprintf("lock %q (ttl %s)", e.Lock.Name, Span(e.Lock.TTL)), by)
	default:
		subject = words(string(e.Action), e.Rule, e.ConfigDigest, by)
	}
	text := cmp.Or(e.Message, e.Reason)
	if subject == "" || text == "" {
		return subject + text
	}
	return subject + ": " + text
}

func (j *Judgement) rules() (ids string) {
	for _, objection := range j.Reasons {
		ids += " " + objection.RuleID
	}
	return ids
}

func (a *Approval) signedBy() string {
	if a == nil {
		return ""
	}
	return "signed by " + cmp.Or(a.Approver, a.Key) + ", sent"
}

func (a *Actor) String() string {
	if a.InFleet() { // it has no uid or pid on this host
		return a.User
	}
	if a.Agent {
		return "the agent " + (&Actor{UID: a.UID, User: a.User, PID: a.PID}).String()
	}
	if a.User == "" {
		return fmt.Sprintf("uid %d (pid %d)", a.UID, a.PID)
	}
	return fmt.Sprintf("%s (uid %d, pid %d)", a.User, a.UID, a.PID)
}

func words(parts ...string) string {
	return strings.Join(strings.Fields(strings.Join(parts, " ")), " ")
}

// ByWhom returns " by USER (REASON)", or as much of that as is known.
func ByWhom(by *Actor, reason string) (text string) {
	if by != nil {
		text = " by " + cmp.Or(by.User, fmt.Sprint("uid ", by.UID))
	}
	if reason != "" {
		text += " (" + reason + ")"
	}
	return text
}
