package tui

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	tea "charm.land/bubbletea/v2"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/signer"
	"sermo/signer/verify"
)

// verification is whether the log verified when it was last read.
type verification struct {
	key            *signer.PublicKey // from --pubkey
	verdict        row
	tried, running bool
}

// verifyOnce verifies the log when the tab is first seen, and again for each new daemon.
func (t *audit) verifyOnce() tea.Cmd {
	if t.tried || t.screen.tab != auditTab {
		return nil
	}
	return t.verify()
}

func (t *audit) verify() tea.Cmd {
	if t.running {
		return nil
	}
	t.tried, t.running, t.verdict = true, true, row{faint.of("verifying the log…")}
	return func() tea.Msg {
		verdict := t.describe(t.check())
		return then(func() tea.Cmd {
			t.running, t.verdict = false, verdict
			return t.verifyOnce()
		})
	}
}

// check reads the whole journal, which must extend the checkpoint that the daemon
// gives as its newest. The daemon's word is taken for nothing.
func (t *audit) check() (*verify.Report, error) {
	client, key := t.screen.client, t.key
	if key == nil {
		own, err := cli.ReadKey(client.Site.Paths.PublicKey())
		if err != nil {
			return nil, err
		}
		key = &own
	}
	var newest api.Checkpoint
	if err := client.Within(api.Quick).Get(t.screen.ctx, "/v1/audit/checkpoint", &newest); err != nil {
		return nil, err
	}
	held, err := signer.ParseCheckpoint(newest.Note)
	if err != nil {
		return nil, err
	}
	return verify.Log(client.Site.Paths.Journal(), verify.Options{Key: *key, Held: &held})
}

func (t *audit) describe(report *verify.Report, err error) row {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return row{warn.of("? not checked: "), plain.of("you may not read the journal; sudo sermo tui can")}
	case errors.Is(err, api.ErrNoDaemon):
		return row{warn.of("? not checked: "), plain.of(api.ErrNoDaemon.Error())}
	case err != nil:
		return row{bad.stressed().of("✗ NOT VERIFIED: "), plain.of(err.Error())}
	}
	key := "--pubkey"
	if t.key == nil {
		key = "the host's own signing.pub"
	}
	return row{good.of("✓ verified "), faint.of(fmt.Sprintf("to event %d at %s, by %s", report.Through, time.Now().Format(time.TimeOnly), key))}
}
