package journal

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"sermo/events"
	"sermo/signer"
)

// Seal moves the log, as it is, into a folder of evidence, and starts a new one
// under a new origin that names it. It returns that folder.
func Seal(o Options) (evidence string, err error) {
	lock, err := o.lockWriter()
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if _, marked := o.unsealedMark(); !marked && !signer.IsJournal(o.Paths.Journal()) {
		return "", fmt.Errorf("there is no log in %s", o.Paths.Journal())
	}
	if _, err := signer.LoadKey(o.keyFile()); err != nil && (o.Key != "" || !errors.Is(err, fs.ErrNotExist)) {
		return "", err // the new log could not begin
	}
	d := disk{o.Fault}
	for _, path := range []string{o.Paths.PublicKey(), o.markPaths()[0]} {
		if text, err := os.ReadFile(path); err == nil {
			if err := d.replace(filepath.Join(o.Paths.Journal(), filepath.Base(path)), text, 0o600); err != nil {
				return "", err
			}
		}
	}
	// The rename is the seal. After a crash, the next start does the rest.
	evidence = filepath.Join(o.sealedDir(), events.NewID())
	if err := errors.Join(os.MkdirAll(o.sealedDir(), 0o700), os.RemoveAll(o.indexDir())); err != nil {
		return "", err
	}
	if err := d.rename(o.Paths.Journal(), evidence); err != nil {
		return "", err
	}
	j, err := Open(o)
	if err != nil {
		return "", err
	}
	return evidence, j.Close()
}

func (o Options) sealedDir() string { return o.Paths.State.Join("sealed") }

// lastSealed returns the newest folder of evidence, or "".
func (o Options) lastSealed() string {
	sealed, _ := os.ReadDir(o.sealedDir())
	if len(sealed) == 0 {
		return ""
	}
	return filepath.Join(o.sealedDir(), sealed[len(sealed)-1].Name())
}

// unsealedMark returns the state folder's mark, unless its log has been sealed.
func (o Options) unsealedMark() (signer.Checkpoint, bool) {
	mark, ok := readMark(o.markPaths()[0])
	if evidence := o.lastSealed(); ok && evidence != "" {
		sealed, _ := readMark(filepath.Join(evidence, markName))
		ok = sealed != mark
	}
	return mark, ok
}

// namePredecessor adds to a new log's first commit what the host knows of the
// log before it.
func (j *Journal) namePredecessor(first []*events.Event) ([]*events.Event, error) {
	opened := first[0]
	if mark, ok := readMark(j.markPaths()[1]); ok {
		opened.Log.Previous, opened.Message = mark.Origin, "replaces "+mark.Origin+", which is gone"
	}
	evidence := j.lastSealed()
	if evidence == "" {
		return first, nil
	}
	if key, err := readPublicKey(filepath.Join(evidence, filepath.Base(j.Paths.PublicKey()))); err == nil {
		opened.Log.Previous = key.Origin
	}
	digest, err := digestLog(evidence)
	opened.Log.Kept, opened.Log.SHA256 = evidence, digest
	opened.Message = "replaces " + opened.Log.Previous + ", which is sealed in " + evidence
	// The old log knew which services were stopped on purpose, and this one does not.
	frozen := &events.Event{Type: events.Frozen, Reason: "a new log began; check that each service is as it should be, then unfreeze"}
	return append(first, frozen), err
}

// digestLog is `cat DIR/*.jsonl | sha256sum`.
func digestLog(dir string) (string, error) {
	paths, err := lineFiles(dir)
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(sum, f)
		if err := errors.Join(err, f.Close()); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), nil
}
