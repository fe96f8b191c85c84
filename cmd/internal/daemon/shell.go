package daemon

import (
	"golang.org/x/sys/unix"

	"sermo/cmd/internal/api"
	"sermo/executor/guard"
	"sermo/projector"
	"sermo/signer/journal"
)

func (d *daemon) eval(c *call) error {
	var body api.Eval
	if err := c.decode(&body); err != nil {
		return err
	}
	if d.journal.Low() { // the reserve is for service actions and plans
		return journal.ErrFull
	}
	decision, err := d.guard.Decide(guard.Question{
		Command: body.Command, Cwd: body.Cwd, Home: body.Home, Packs: body.Packs,
		Hook: body.Hook, Unlock: body.Unlock[:min(len(body.Unlock), 16)], DryRun: body.DryRun, By: &c.Actor,
		GID: c.Context().Value(peerKey{}).(*unix.Ucred).Gid,
	})
	if err != nil {
		return err
	}
	return c.reply(decision)
}

func (d *daemon) issueUnlock(c *call) error {
	var body api.IssueUnlock
	if err := c.decode(&body); err != nil {
		return err
	}
	e, err := d.guard.Issue(body.Unlock, body.Approval, body.Reason, &c.Actor)
	if err != nil {
		return err
	}
	return c.reply(e)
}

func (d *daemon) listUnlocks(c *call) error {
	return c.reply(api.Unlocks{Unlocks: append([]projector.Unlock{}, d.guard.Unlocks()...)})
}

func (d *daemon) revokeUnlock(c *call) error {
	e, err := d.guard.Revoke(c.PathValue("id"), &c.Actor)
	if err != nil {
		return err
	}
	return c.reply(e)
}
