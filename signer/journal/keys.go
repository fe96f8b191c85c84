package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"sermo/events"
	"sermo/signer"
)

// loadKey reads the key that signed the head, or for a fresh log the one that will.
func (j *Journal) loadKey(fresh bool) (err error) {
	j.key, err = signer.LoadKey(j.keyFile())
	if errors.Is(err, fs.ErrNotExist) {
		if !fresh || j.Key != "" {
			return fmt.Errorf("%w\nput the key back; or make one with sermo audit-keygen --out, and if a log exists, start a new one with sermo audit-seal", err)
		}
		j.key = signer.NewKey()
		err = j.disk.create(j.keyFile(), j.key.Marshal(), 0o600)
	}
	if err != nil {
		return err
	}
	origin := j.head.Origin
	if fresh {
		origin = j.newOrigin()
	} else if j.head.Verify(j.key.Public()) != nil {
		// A crash may have come between a rotation's commit and its rename.
		if j.key, err = signer.LoadKey(j.nextKeyFile()); err != nil || j.head.Verify(j.key.Public()) != nil {
			return Damaged(fmt.Errorf("its last checkpoint, line %d, is not signed by the key in %s", j.head.Size+1, j.keyFile()))
		}
		if err := j.disk.rename(j.nextKeyFile(), j.keyFile()); err != nil {
			return err
		}
	}
	j.public = j.key.Public()
	j.signer, err = j.key.For(origin)
	return err
}

func (j *Journal) nextKeyFile() string { return j.keyFile() + ".next" }

// Rotate moves the log to a new key and destroys the old one, whose last act is
// to sign the handover. The first public key goes on verifying the whole log.
func (j *Journal) Rotate(by *events.Actor) (*events.Event, error) {
	j.writing.Lock()
	defer j.writing.Unlock()
	if j.failure != nil {
		return nil, j.failure // the key file beside this one may be the one in force
	}
	key := signer.NewKey()
	next, err := key.For(j.signer.Name())
	if err != nil {
		return nil, err
	}
	e := &events.Event{
		Type: events.Rotated, Actor: by, Message: "the key is now " + key.Public().Verifier(next.Name()),
		Log: &events.LogChange{Handovers: []string{j.signer.Handover(key.Public())}},
	}
	entries, err := encode(e)
	if err == nil {
		err = j.disk.replace(j.nextKeyFile(), key.Marshal(), 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot store the new key: %w", err)
	}
	oldKey, oldSigner := j.key, j.signer
	j.key, j.signer = key, next
	if err := j.commit(entries); err != nil {
		j.key, j.signer = oldKey, oldSigner
		if j.failure == nil { // so the new key is certain never to have signed
			_ = os.Remove(j.nextKeyFile())
		}
		return nil, err
	}
	if err := j.disk.rename(j.nextKeyFile(), j.keyFile()); err != nil {
		return nil, j.fail(err) // Open finishes the job
	}
	return e, nil
}
