package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"sermo/cmd/internal/cli"
	"sermo/config"
	"sermo/events"
	"sermo/signer"
	"sermo/signer/verify"
)

func verifyAudit(c *cli.Call) func([]string) error {
	pubkey := c.Flags.String("pubkey", "", "the public `KEY`, as a file or a literal, in note, OpenSSH or hex form (required)")
	held := c.Flags.StringArray("checkpoint", nil, "a `FILE` from audit-checkpoint, which the log must extend")
	return func(args []string) (err error) {
		var o verify.Options
		if o.Key, err = cli.ReadKey(*pubkey); err != nil {
			return err
		}
		if o.Held, err = readCheckpoint(*held); err != nil {
			return err
		}
		if len(args) == 0 {
			site, err := config.Locate(c.Config)
			if err != nil {
				return err
			}
			args = []string{site.Paths.Journal()}
		}
		if info, statErr := os.Stat(args[0]); statErr == nil && !info.IsDir() {
			err = verifyProof(c, args[0], o)
		} else {
			err = verifyLog(c, args[0], o)
		}
		if err != nil {
			c.PrintJSON(struct {
				Verified bool   `json:"verified"`
				Error    string `json:"error"`
			}{false, err.Error()})
			return fmt.Errorf("not verified: %w", err)
		}
		return nil
	}
}

func readCheckpoint(paths []string) (*signer.Checkpoint, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	path := paths[0]
	if path == "" || len(paths) > 1 { // such as a variable that was not set
		return nil, cli.Usagef("--checkpoint takes one file; verify once for each")
	}
	text, err := config.ReadInput(path)
	if err != nil {
		return nil, cli.Usagef("cannot use --checkpoint: %w", err)
	}
	note := signer.Tidy(text)
	if e, err := events.Decode([]byte(note)); err == nil { // a checkpoint event, or audit-checkpoint --json
		note = e.Note
	}
	held, err := signer.ParseCheckpoint(note)
	if err == nil && strings.Count(note, "\n— ") > 1 {
		err = errors.New("it holds more than one; keep each in a file of its own")
	}
	if err != nil {
		return nil, cli.Usagef("cannot use --checkpoint %s: %w\nsermo audit-checkpoint prints one", path, err)
	}
	return &held, nil
}

// longLog is the size in bytes from which a terminal gets a progress bar.
const longLog = 16 << 20

func verifyLog(c *cli.Call, dir string, o verify.Options) error {
	if inner := filepath.Join(dir, "audit"); signer.IsJournal(inner) && !signer.IsJournal(dir) {
		return fmt.Errorf("%s is a state folder; the journal is %s", dir, inner)
	}
	debug.SetGCPercent(50) // what stays is request ids, which cost the collector nothing to scan
	var line cli.StatusLine
	var next time.Time
	o.Progress = func(done, total int64) {
		if now := time.Now(); total >= longLog && now.After(next) {
			const width = 30
			filled := int(width * done / total)
			line.Show(fmt.Sprintf("verifying [%s%s] %d%% of %s", strings.Repeat("#", filled), strings.Repeat(".", width-filled), 100*done/total, config.Size(total)))
			next = now.Add(100 * time.Millisecond)
		}
	}
	r, err := verify.Log(dir, o)
	if line.Clear(); err != nil {
		return err
	}
	c.PrintJSON(struct {
		Verified bool `json:"verified"`
		*verify.Report
	}{true, r})
	closed := events.Count(r.Requests-uint64(len(r.Open)), "request")
	c.Printf("verified: %s, each with exactly one outcome, signed through event %d\n", closed, r.Through)
	c.Printf("  log %s, events %d to %d\n", r.Origin, r.First, r.Through)
	if r.First > 1 {
		c.Printf("  events 1 to %d were pruned, as a signed event records\n", r.First-1)
	}
	if r.Rotations > 0 {
		c.Printf("  followed %s\n", events.Count(r.Rotations, "key rotation"))
	}
	if r.Previous != "" {
		c.Printf("  it replaces the log %s\n", r.Previous)
	}
	for _, key := range slices.Sorted(maps.Keys(r.Approvers)) {
		c.Printf("  the key %s approved %s\n", key, events.Count(r.Approvers[key], "plan"))
	}
	for _, name := range r.Skipped {
		c.Printf("  not verified: %q lies before event %d and should be gone; do not rely on it\n", name, r.First)
	}
	for _, open := range r.Open {
		c.Printf("  open: request %s (%s) has no outcome yet\n", open.Request, strings.TrimSpace(string(open.Action)+" "+open.Service))
	}
	if len(r.Open) > 0 && !r.Live {
		c.Printf("  no daemon is writing this log, so it was copied in mid-request, its daemon crashed, or it was cut back; a later copy must close what is open\n")
	}
	if r.Held > 0 {
		c.Printf("  it extends the held checkpoint of %s\n", events.Count(r.Held, "event"))
	} else {
		c.Printf("  without --checkpoint this cannot rule out a log cut back to an earlier commit, or rewritten by the key's holder\n")
	}
	return nil
}

func verifyProof(c *cli.Call, path string, o verify.Options) error {
	text, err := config.ReadInput(path)
	if err != nil {
		return err
	}
	head, proven, err := verify.CheckProof(text, o.Key)
	if err != nil {
		return err
	}
	if o.Held != nil && o.Held.Note != head.Note {
		return errors.New("a proof can be held only against the very checkpoint that it carries; check another against the journal")
	}
	c.PrintJSON(struct {
		Verified bool            `json:"verified"`
		Origin   string          `json:"origin"`
		Through  uint64          `json:"through"`
		Events   []*events.Event `json:"events"`
	}{true, head.Origin, head.Size, proven})
	c.Printf("verified: %s of request %s, in the log %s as signed at %s\n",
		events.Count(len(proven), "event"), proven[0].Request, head.Origin, events.Count(head.Size, "event"))
	for _, e := range proven {
		printEvent(c, e)
	}
	if proven[len(proven)-1].Type != events.Outcome {
		c.Printf("open: the proof has no outcome\n")
	}
	return nil
}
