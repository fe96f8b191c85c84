package witness

import (
	"errors"
	"fmt"
	"slices"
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
	extent            // of the hub's copy, as far as it was read
	Earlier  extent   `json:"earlier,omitzero"`   // of an earlier reading, which this one has to pass through
	Reread   bool     `json:"reread,omitempty"`   // the copy is to be read from its start
	Accepted string   `json:"accepted,omitempty"` // the newest checkpoint that extends all earlier ones
	Claims   []string `json:"claims,omitempty"`   // those that the host reported and the copy has yet to reach, oldest first
	Fault    string   `json:"fault,omitempty"`    // it stands until the host is enrolled anew
	Evidence string   `json:"evidence,omitempty"` // the checkpoint that does not fit
	Silent   bool     `json:"silent,omitempty"`

	heard, moved time.Time // when the host last answered, and its copy last grew or was whole
}

// extent is a tree, as it is saved.
type extent struct {
	Size     uint64   `json:"size,omitempty"`
	Frontier []string `json:"frontier,omitempty"`
}

// maxClaims bounds the record of a host whose copy is stuck. The newest is always kept.
const maxClaims = 16

// newest returns the last checkpoint that the host is known to have signed.
func (r *record) newest() string {
	if len(r.Claims) == 0 {
		return r.Accepted
	}
	return r.Claims[len(r.Claims)-1]
}

// rewind prepares to read the copy from its start.
func (r *record) rewind() {
	if r.Size >= r.Earlier.Size {
		r.Earlier = r.extent
	}
	r.extent = extent{}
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
		r.Reread = true // whatever it sent before it was first heard was passed over
	}
	known := sizeOf(r.newest())
	switch {
	case err != nil:
		r.fail(report.Checkpoint, "reports a checkpoint that is not valid: %v", err)
	case c.Origin != r.Origin:
		r.fail(c.Note, "replaced its log %s with %s", r.Origin, c.Origin)
	case c.Size < known:
		r.fail(c.Note, "cut its log back: it had signed %d events, and now has %d", known, c.Size)
	case c.Size == known && c.Note != r.newest():
		r.fail(c.Note, "rewrote its log: it has signed two different sets of %d events", c.Size)
	case c.Size+1 < r.Size:
		r.fail(c.Note, "cut its log back, or the hub added to its copy: it has %d events, and the copy %d", c.Size+1, r.Size)
	case c.Size > known:
		r.Claims = append(r.Claims[:min(len(r.Claims), maxClaims-1)], c.Note)
	}
}

// read extends the tree by a block of the hub's copy. It stops at a line that is
// not the next, which is a fault only if the copy was read from its start: a hub
// that loses its newest messages gets them again.
func (r *record) read(b hub.Block) (inOrder bool) {
	if r.Origin == "" || r.Fault != "" {
		return true
	}
	if err := b.Check(r.Origin); err != nil {
		r.fail("", "replaced its log or shares its credentials, or the hub changed its copy: %v", err)
		return true
	}
	inOrder = true
	tree, err := signer.TreeAt(r.Size, r.Frontier)
	for line := range events.Lines(b.Lines) {
		var h events.Head
		err = errors.Join(err, events.Peek(line, &h))
		if err == nil && tree.Size == 0 && len(b.Base) > 0 && (r.Earlier.Size == 0 || h.Seq-1 <= r.Earlier.Size) {
			if tree, err = signer.TreeAt(h.Seq-1, b.Base); err == nil { // the next checkpoint proves it
				err = r.checkEarlier(&tree)
			}
		}
		if inOrder = h.Seq == tree.Size+1; err != nil || !inOrder {
			break
		}
		if tree.Size >= r.Earlier.Size {
			if err = r.check(&tree, &h, line); err != nil {
				break
			}
		}
		tree.Add(tlog.RecordHash(line))
		if err = r.checkEarlier(&tree); err != nil {
			break
		}
	}
	r.extent = extent{tree.Size, tree.Frontier()}
	if err != nil {
		r.changed(err)
	}
	return inOrder
}

func (r *record) changed(how error) {
	r.fail(r.Evidence, "rewrote its log, or the hub changed its copy: at event %d, %v", r.Size+1, how)
}

func (r *record) checkEarlier(tree *signer.Tree) error {
	if tree.Size == r.Earlier.Size && !slices.Equal(tree.Frontier(), r.Earlier.Frontier) {
		return errors.New("the events before it are not those that were read earlier")
	}
	return nil
}

// check judges the line that comes after tree.
func (r *record) check(tree *signer.Tree, h *events.Head, line []byte) error {
	for ; len(r.Claims) > 0; r.Claims = r.Claims[1:] {
		claimed, _ := signer.ParseCheckpoint(r.Claims[0])
		if claimed.Size > tree.Size {
			break
		}
		if claimed.Size == tree.Size && !claimed.Covers(tree) {
			r.Evidence = claimed.Note
			return errors.New("the checkpoint that it reported does not extend those accepted")
		}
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
