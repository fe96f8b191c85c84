// Package verify proves, to someone who holds only a public key, that a journal
// is as its daemon signed it and that the daemon kept its promises: one outcome
// for each request, no action without approval, and no two at once on a service.
//
// It only reads, and its memory is constant apart from 16 bytes for each request.
package verify

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sermo/events"
	"sermo/signer"
)

// Options are what the auditor brings.
type Options struct {
	Key      signer.PublicKey
	Held     *signer.Checkpoint      // seen earlier and kept off the host; optional
	Progress func(done, total int64) // in bytes; optional
}

// Report says what was proved.
type Report struct {
	Origin    string               `json:"origin"`
	First     uint64               `json:"first"`   // above 1 after pruning
	Through   uint64               `json:"through"` // seq of the last checkpoint
	Requests  uint64               `json:"requests"`
	Open      []events.OpenRequest `json:"open"`                // counted in Requests
	Approvers map[string]int       `json:"approvers,omitempty"` // how many plans each key approved, by fingerprint
	Rotations int                  `json:"rotations,omitempty"`
	Held      uint64               `json:"held,omitempty"`     // size of the held checkpoint that it extends
	Previous  string               `json:"previous,omitempty"` // origin of a log that this one replaced
	Skipped   []string             `json:"skipped,omitempty"`  // files from before First, which prove nothing
	Live      bool                 `json:"live,omitempty"`     // a daemon was writing it
}

// Log verifies the journal in dir.
func Log(dir string, o Options) (*Report, error) {
	live := signer.Writing(dir)
	files, err := signer.Files(dir)
	if err != nil {
		return nil, err
	}
	if live = live || signer.Writing(dir); live {
		if files, err = committed(files); err != nil {
			return nil, err
		}
	}
	w, err := run(files, o, nil)
	if err != nil {
		return nil, err
	}
	if err := w.extendsHeld(dir); err != nil {
		return nil, err
	}
	w.report.Live = live
	return &w.report, nil
}

// Established verifies the journal through seq, the end of one of its files, and
// returns what a Pruned event has to say in place of those lines.
func Established(dir string, key signer.PublicKey, through uint64) (*events.LogChange, error) {
	files, err := signer.Files(dir)
	if err != nil {
		return nil, err
	}
	if files, err = committed(files); err != nil {
		return nil, err
	}
	change := &events.LogChange{Through: through}
	_, err = run(files, Options{Key: key}, func(w *walk) {
		if w.tree.Size == through {
			change.Frontier, change.Handovers, change.Open = w.tree.Frontier(), w.handovers, w.ledger.stillOpen()
		}
	})
	return change, err
}

// run walks the files once at full speed, checking only the last checkpoint,
// which covers every byte. If anything is wrong it walks them again, checking
// each checkpoint, to find the first place: the daemon is blamed only for lines
// that it signed.
func run(files []signer.File, o Options, afterLine func(*walk)) (*walk, error) {
	w := &walk{Options: o, afterLine: afterLine}
	err := w.all(files)
	if err == nil || errors.Is(err, signer.ErrSignature) {
		return w, err
	}
	if first := (&walk{Options: o, thorough: true}).all(files); first != nil {
		return nil, first
	}
	return nil, err
}

// committed cuts files back to the last whole checkpoint, for a journal in which
// a commit may be under way.
func committed(files []signer.File) ([]signer.File, error) {
	if len(files) == 0 {
		return nil, nil
	}
	last := &files[len(files)-1]
	f, err := os.Open(last.Path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	for window := int64(1 << 16); ; window *= 4 {
		start := max(0, last.Size-window)
		tail := make([]byte, last.Size-start)
		if _, err := f.ReadAt(tail, start); err != nil {
			return nil, err
		}
		if _, end := signer.LastCheckpoint(tail); end > 0 || start == 0 {
			last.Size = start + int64(end)
			break
		}
	}
	if last.Size == 0 {
		return files[:len(files)-1], nil
	}
	return files, nil
}

// ErrCutBack means that the log holds, but ends before the held checkpoint does.
var ErrCutBack = errors.New("the log was cut back")

// extendsHeld checks that the log has grown from the held checkpoint.
func (w *walk) extendsHeld(dir string) error {
	held := w.Held
	switch {
	case held == nil:
		return nil
	case held.Origin != w.report.Origin:
		return fmt.Errorf("the held checkpoint is from the log %s, and this is %s", held.Origin, w.report.Origin)
	case held.Size >= w.tree.Size: // the key that signed it may have been cut off too
		return fmt.Errorf("%w: the held checkpoint covers %d events, and it is signed through only %d", ErrCutBack, held.Size, w.tree.Size-1)
	case !w.keys.Signed(*held):
		return errors.New("the held checkpoint is not signed by this key, or by one that it handed over to: it was changed, or the log was rewritten from before a rotation")
	case held.Size <= w.base.Size:
		if err := w.replayPruned(dir); err != nil {
			return err
		}
	}
	if !w.heldMatched {
		return fmt.Errorf("the log was rewritten: its first %d events are not those of the held checkpoint", held.Size)
	}
	w.report.Held = held.Size
	return nil
}

// replayPruned rebuilds the tree of the pruned lines from their leaf hashes, to
// reach a checkpoint that lies among them.
func (w *walk) replayPruned(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var tree signer.Tree
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != signer.HashesExt {
			continue
		}
		hashes, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		for ; len(hashes) >= 32 && tree.Size < w.base.Size; hashes = hashes[32:] {
			tree.Add([32]byte(hashes))
			w.heldMatched = w.heldMatched || w.Held.Covers(&tree)
		}
	}
	if tree.Size != w.base.Size || tree.Root() != w.base.Root() {
		return fmt.Errorf("the held checkpoint lies among the pruned events 1 to %d, and their %s files are missing or changed", w.base.Size, signer.HashesExt)
	}
	return nil
}
