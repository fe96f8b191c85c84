package witness

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"sermo/cmd/internal/fleet/hub"
	"sermo/events"
	"sermo/signer"
)

// record is what the witness knows of one enrolment of a host.
//
// The host's own reports are signed with the key that it was enrolled with. The
// first gives the key of its log, which from then on changes only by a handover.
type record struct {
	Origin   string   `json:"origin,omitempty"`
	Key      string   `json:"key,omitempty"`
	KeyFrom  uint64   `json:"key_from,omitempty"` // checkpoints before this size may have had another
	Size     uint64   `json:"size,omitempty"`     // of the hub's copy, as far as it was read
	Frontier []string `json:"frontier,omitempty"`
	Accepted string   `json:"accepted,omitempty"` // the newest checkpoint that extends all earlier ones
	Claimed  string   `json:"claimed,omitempty"`  // one that the host reported, and the copy has yet to reach
	Fault    string   `json:"fault,omitempty"`    // it stands until the host is enrolled anew
	Evidence string   `json:"evidence,omitempty"` // the checkpoint that does not fit
	Silent   bool     `json:"silent,omitempty"`

	heard, moved time.Time // when the host last answered, and its copy last grew or was whole
	gap          bool
}

func sizeOf(note string) uint64 {
	c, _ := signer.ParseCheckpoint(note)
	return c.Size
}

func (r *record) fail(evidence, format string, args ...any) {
	if r.Fault == "" {
		r.Fault, r.Evidence = fmt.Sprintf(format, args...), evidence
	}
}

// hear checks what the host says of its log now, which must come before reading
// any more of the copy: the host then cannot be behind what was read.
func (r *record) hear(report *hub.Report) {
	c, err := signer.ParseCheckpoint(report.Checkpoint)
	key, keyErr := signer.ParsePublicKey([]byte(report.Key))
	if err = errors.Join(err, keyErr); err == nil {
		err = c.Verify(key)
	}
	if r.Origin == "" && err == nil {
		r.Origin, r.Key, r.KeyFrom = c.Origin, report.Key, c.Size
	}
	known := max(sizeOf(r.Accepted), sizeOf(r.Claimed))
	switch {
	case err != nil:
		r.fail(report.Checkpoint, "reports a checkpoint that is not valid: %v", err)
	case c.Origin != r.Origin:
		r.fail(c.Note, "replaced its log %s with %s", r.Origin, c.Origin)
	case c.Size < known:
		r.fail(c.Note, "cut its log back: it had signed %d events, and now has %d", known, c.Size)
	case c.Size == known && c.Note != r.Accepted && c.Note != r.Claimed:
		r.fail(c.Note, "rewrote its log: it has signed two different sets of %d events", c.Size)
	case c.Size > known && r.Claimed == "":
		r.Claimed = c.Note
	}
}

// read extends the tree by the lines of the hub's copy that are new to it.
func (r *record) read(b hub.Block) {
	if b.Origin != r.Origin || r.Fault != "" {
		return
	}
	tree, err := signer.TreeAt(r.Size, r.Frontier)
	for line := range events.Lines(b.Lines) {
		var h events.Head
		if err = errors.Join(err, events.Peek(line, &h)); err == nil && tree.Size == 0 && len(b.Base) > 0 {
			tree, err = signer.TreeAt(h.Seq-1, b.Base) // the next checkpoint proves it
		}
		if r.gap = h.Seq > tree.Size+1; err != nil || r.gap {
			break
		}
		if h.Seq <= tree.Size {
			continue
		}
		if err = r.check(&tree, &h, line); err != nil {
			break
		}
		tree.Add(tlog.RecordHash(line))
	}
	if err != nil {
		r.fail(r.Evidence, "rewrote its log, or the hub changed its copy: at event %d, %v", tree.Size+1, err)
	}
	r.Size, r.Frontier = tree.Size, tree.Frontier()
}

// check judges the line that comes after tree.
func (r *record) check(tree *signer.Tree, h *events.Head, line []byte) error {
	if claimed, _ := signer.ParseCheckpoint(r.Claimed); r.Claimed != "" && claimed.Size <= tree.Size {
		if claimed.Size == tree.Size && !claimed.Covers(tree) {
			r.Evidence = r.Claimed
			return errors.New("the checkpoint that it reported does not extend those accepted")
		}
		r.Claimed = ""
	}
	if !h.Is(events.Checkpoint) && !h.Is(events.Rotated) || tree.Size < r.KeyFrom {
		return nil
	}
	key, err := signer.ParsePublicKey([]byte(r.Key))
	e, decodeErr := events.Decode(line)
	if err = errors.Join(err, decodeErr); err != nil {
		return err
	}
	if e.Type == events.Rotated {
		if e.Log != nil {
			r.Key = signer.Chain{key}.Follow(e.Log.Handovers).Current().Verifier(r.Origin)
		}
		return nil
	}
	c, err := signer.ParseCheckpointLine(line)
	if err == nil {
		err = c.Verify(key)
	}
	if err == nil && !c.Covers(tree) {
		err = errors.New("the checkpoint does not extend those accepted")
	}
	if err != nil {
		r.Evidence = e.Note
		return err
	}
	r.Accepted = c.Note
	return nil
}
