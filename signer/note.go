package signer

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// Signer signs the notes of one log, under its origin as the key's name.
type Signer struct {
	note.Verifier
	key Key
}

// For returns k as the signer of the log with the given origin.
func (k Key) For(origin string) (Signer, error) {
	verifier, err := note.NewVerifier(k.Public().Verifier(origin))
	return Signer{verifier, k}, err
}

// Sign implements note.Signer.
func (s Signer) Sign(message []byte) ([]byte, error) {
	return ed25519.Sign(s.key.private, message), nil
}

func (s Signer) note(text string) string {
	signed, _ := note.Sign(&note.Note{Text: text}, s) // For checked the name, and Sign cannot fail
	return string(signed)
}

// ErrSignature means that a note is not signed by the key it was checked against.
var ErrSignature = errors.New("not signed by this key")

// check accepts signed only in its one canonical spelling: the text and one
// signature by p. Otherwise some byte of it could change unnoticed.
func (p PublicKey) check(origin, signed string) error {
	verifier, err := note.NewVerifier(p.Verifier(origin))
	if err != nil || p.Origin != "" && p.Origin != origin {
		return ErrSignature
	}
	opened, err := note.Open([]byte(signed), note.VerifierList(verifier))
	if err != nil {
		return ErrSignature
	}
	signature, err := base64.StdEncoding.Strict().DecodeString(opened.Sigs[0].Base64)
	if err != nil || signed != opened.Text+"\n— "+origin+" "+base64.StdEncoding.EncodeToString(signature)+"\n" {
		return ErrSignature
	}
	return nil
}

// Checkpoint is a signed tree head, in the form of c2sp.org/tlog-checkpoint.
type Checkpoint struct {
	Origin string
	Size   uint64
	Root   tlog.Hash
	Note   string // all of the above, signed
}

// Checkpoint signs the tree.
func (s Signer) Checkpoint(t *Tree) Checkpoint {
	c := Checkpoint{Origin: s.Name(), Size: t.Size, Root: t.Root()}
	c.Note = s.note(c.text())
	return c
}

func (c Checkpoint) text() string { return fmt.Sprintf("%s\n%d\n%s\n", c.Origin, c.Size, c.Root) }

var errCheckpoint = errors.New("not a well-formed checkpoint")

// ParseCheckpoint reads a note without checking its signature.
func ParseCheckpoint(signed string) (Checkpoint, error) {
	lines := strings.SplitN(signed, "\n", 4)
	if len(lines) < 4 {
		return Checkpoint{}, errCheckpoint
	}
	c := Checkpoint{Origin: lines[0], Note: signed}
	c.Size, _ = strconv.ParseUint(lines[1], 10, 62) // the comparison below finds both errors
	c.Root, _ = tlog.ParseHash(lines[2])
	if c.Size == 0 || !strings.HasPrefix(signed, c.text()+"\n") {
		return Checkpoint{}, errCheckpoint
	}
	return c, nil
}

// Verify checks the checkpoint's signature.
func (c Checkpoint) Verify(key PublicKey) error { return key.check(c.Origin, c.Note) }

// Covers reports whether the checkpoint is of exactly this tree.
func (c Checkpoint) Covers(t *Tree) bool { return c.Size == t.Size && c.Root == t.Root() }

// Line returns the checkpoint as it stands in the log, right after what it signs.
func (c Checkpoint) Line() []byte {
	quoted, _ := json.Marshal(c.Note) // a string always encodes
	return fmt.Appendf(nil, `{"seq":%d,"type":"checkpoint","note":%s}`, c.Size+1, quoted)
}

// ParseCheckpointLine is the inverse of Line, and accepts no other spelling.
func ParseCheckpointLine(line []byte) (Checkpoint, error) {
	var event struct{ Note string }
	if !bytes.Contains(line, []byte(`"checkpoint"`)) || json.Unmarshal(line, &event) != nil {
		return Checkpoint{}, errCheckpoint
	}
	c, err := ParseCheckpoint(event.Note)
	if err != nil || !bytes.Equal(c.Line(), line) {
		return Checkpoint{}, errCheckpoint
	}
	return c, nil
}

// LastCheckpoint finds the last whole checkpoint line in data, which starts at
// the start of a line. It returns the offset just past it, or 0 if there is none.
func LastCheckpoint(data []byte) (c Checkpoint, end int) {
	for end = bytes.LastIndexByte(data, '\n') + 1; end > 0; {
		start := bytes.LastIndexByte(data[:end-1], '\n') + 1
		if c, err := ParseCheckpointLine(data[start : end-1]); err == nil {
			return c, end
		}
		end = start
	}
	return Checkpoint{}, 0
}

// The space keeps a handover from ever being read as a checkpoint, whose first
// line is a key name.
const handoverTitle = "sermo key handover\n"

// Handover signs the statement that next is the log's key from now on. It holds
// by itself, so it can follow the log into a proof or past pruning.
func (s Signer) Handover(next PublicKey) string {
	return s.note(handoverTitle + next.Verifier(s.Name()) + "\n")
}

// Chain is the keys that a verifier has reason to trust, from the one it was
// given to the one in force.
type Chain []PublicKey

// Current returns the only key that may sign now.
func (c Chain) Current() PublicKey { return c[len(c)-1] }

// Follow extends the chain by each handover that the key then in force signed.
// It passes over the rest, which may be from before the first key's time.
func (c Chain) Follow(handovers []string) Chain {
	for _, signed := range handovers {
		body, ok := strings.CutPrefix(signed, handoverTitle)
		verifier, _, _ := strings.Cut(body, "\n")
		next, err := ParsePublicKey([]byte(verifier))
		if ok && err == nil && c.Current().check(next.Origin, signed) == nil {
			c = append(c, next)
		}
	}
	return c
}

// Signed reports whether any key of the chain signed the checkpoint.
func (c Chain) Signed(checkpoint Checkpoint) bool {
	return slices.ContainsFunc(c, func(key PublicKey) bool { return checkpoint.Verify(key) == nil })
}
