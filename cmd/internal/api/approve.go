package api

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"sermo/events"
	"sermo/projector"
	"sermo/signer/approval"
)

// Approver is a person at a client, about to sign.
type Approver struct {
	KeyFile    string // see approval.FindKey
	Passphrase approval.Passphrase
	TTL        time.Duration // how long the approval holds
}

// Sign returns an approval, for this client's host, of what statement says.
func (c *Client) Sign(ctx context.Context, who Approver, statement func(events.Approval) []byte) (events.Approval, error) {
	var approvers Approvers
	if err := c.Within(Quick).Get(ctx, "/v1/approvers", &approvers); err != nil {
		return events.Approval{}, err
	}
	key, err := approval.FindKey(who.KeyFile, approvers.Keys, who.Passphrase)
	if err != nil {
		return events.Approval{}, err
	}
	a := events.Approval{Origin: approvers.Origin, Expires: time.Now().Add(who.TTL).UTC().Round(0)}
	a.Signature, err = approval.Sign(key, statement(a))
	return a, err
}

// Approve signs the plan that the approver was shown. The hash is worked out
// here, from that very plan.
func (c *Client) Approve(ctx context.Context, who Approver, shown *projector.Plan) (*projector.Plan, error) {
	a, err := c.Sign(ctx, who, func(a events.Approval) []byte { return a.OfPlan(shown.ID, shown.Proposal) })
	if err != nil {
		return nil, err
	}
	approved := new(projector.Plan)
	return approved, c.Within(Quick).Post(ctx, "/v1/plans/"+shown.ID+"/approve", a, approved)
}

// Plans is the answer of GET /v1/plans, oldest first.
type Plans struct {
	Plans []projector.Plan `json:"plans"`
}

// DescribePlan shows a plan whole: exact arguments, previews, and what cannot be
// undone. Outside text in it cannot act on a terminal or pass for a step.
func DescribePlan(p *projector.Plan) string {
	var b strings.Builder
	line := func(indent, text string) {
		b.WriteString(indent + strings.ReplaceAll(text, "\n", "\n"+indent+"| ") + "\n")
	}
	line("", strings.Join(strings.Fields(fmt.Sprintf("plan %s: %s %s", cmp.Or(p.ID, "(dry run)"), p.State, p.Result)), " "))
	line("  ", "goal: "+p.Goal)
	if p.By != nil {
		line("  ", "proposed by "+p.By.String())
	}
	if p.Run != "" {
		line("  ", "in run "+p.Run)
	}
	if a := p.Approval; a != nil {
		line("  ", fmt.Sprintf("approved by %s %s, until %s", a.Approver, a.Key, a.Expires.Local().Format(time.DateTime)))
	}
	for i, step := range p.Steps {
		line("  ", fmt.Sprintf("%d. %s %s  [%s]", i+1, step.Capability, step.Args, step.Tier))
		b.WriteString(DescribePreview("     ", step.Tier, step.Preview))
		if i < len(p.Progress) && p.Progress[i].Result != "" {
			line("     ", strings.TrimSuffix(fmt.Sprintf("=> %s: %s", p.Progress[i].Result, p.Progress[i].Message), ": "))
		}
		if i < len(p.Progress) && p.Progress[i].Undo != "" {
			line("     ", "=> undo "+string(p.Progress[i].Undo))
		}
	}
	if p.Message != "" {
		line("  ", p.Message)
	}
	if p.Flagged != "" && p.Waiting() {
		line("", "WARNING: this plan comes after a passage that may have misled the model; check that it serves your goal\n"+p.Flagged)
	}
	return events.Printable(b.String())
}

// DescribePreview shows what a call would do.
func DescribePreview(indent string, tier events.Tier, p events.Preview) string {
	lines := []string{p.Summary}
	for _, item := range p.Items {
		lines = append(lines, "  "+item)
	}
	if more := p.Count - len(p.Items); more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	switch {
	case tier == events.TierRead:
	case p.Undo == "":
		lines = append(lines, "NO UNDO: this cannot be undone")
	default:
		lines = append(lines, "undo: "+p.Undo)
	}
	var b strings.Builder
	for _, line := range lines {
		if line != "" {
			b.WriteString(indent + strings.ReplaceAll(line, "\n", `\n`) + "\n")
		}
	}
	return b.String()
}
