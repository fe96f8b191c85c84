package journal

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/events"
	"sermo/signer"
)

// Options say where a journal lives.
type Options struct {
	Paths       config.Paths
	Key         config.Path // by default in the state folder, and made at first start
	SegmentSize int64       // a file is finished once it is this long; 16 MiB by default

	// Fault, if set, is asked before each write, sync, truncate and rename, and
	// fails it by returning an error.
	Fault func(op, path string) error
}

func (o Options) keyFile() string { return cmp.Or(string(o.Key), o.Paths.State.Join("signing.key")) }

// ErrBusy means that another process is writing the journal.
var ErrBusy = errors.New("another sermod is writing the journal")

// Damaged describes a log that must not be signed further, and the way out.
func Damaged(cause error) error {
	return fmt.Errorf("cannot continue the audit log: %w\nnothing was repaired; restore the latest copy, or run sermo audit-seal to keep this one as evidence and start a new log", cause)
}

// Open continues the log in the state folder, or starts one. It sets an
// unfinished commit aside, and refuses a log that is damaged anywhere else.
func Open(o Options) (*Journal, error) {
	o.SegmentSize = cmp.Or(o.SegmentSize, 16<<20)
	j := &Journal{
		Options: o, disk: disk{o.Fault},
		alarms: make(chan struct{}, 1), failed: make(chan error, 1), grown: make(chan struct{}),
	}
	var err error
	if j.host, err = os.Hostname(); err != nil {
		return nil, err
	}
	if j.lock, err = o.lockWriter(); err != nil {
		return nil, err
	}
	if err := j.open(); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func (o Options) lockWriter() (*os.File, error) {
	if err := os.MkdirAll(o.Paths.Journal(), 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(o.Paths.Journal(), signer.WriterLock), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}) != nil {
		return nil, errors.Join(ErrBusy, f.Close())
	}
	return f, nil
}

func (j *Journal) open() error {
	files, err := signer.Files(j.Paths.Journal())
	if err != nil {
		return err
	}
	tail, err := j.scan(files)
	if err != nil {
		return Damaged(j.locate(err))
	}
	fresh := j.head.Size == 0
	if fresh {
		if mark, ok := j.unsealedMark(); ok {
			return Damaged(fmt.Errorf("%s holds no signed line, but this host wrote %s there", j.Paths.Journal(), mark.Origin))
		}
	} else if err := j.checkMarks(j.head); err != nil {
		return Damaged(j.locate(err))
	}
	if err := j.loadKey(fresh); err != nil {
		return err
	}
	if err := j.openActive(tail); err != nil {
		return err
	}
	if fresh {
		err = j.begin()
	} else {
		j.marks = j.openMarks()
		j.marks.set(append(j.head.Line(), '\n'))
	}
	if err != nil {
		return err
	}
	j.removePruned(files)
	removePartial(j.Paths.Journal(), string(j.Paths.State), filepath.Dir(j.keyFile()))
	if _, err := os.Stat(j.Paths.PublicKey()); err != nil {
		if err := j.publishKey(); err != nil {
			return err
		}
	}
	return j.recordTorn()
}

func (j *Journal) publishKey() error {
	return j.disk.replace(j.Paths.PublicKey(), []byte(j.key.Public().Verifier(j.signer.Name())+"\n"), 0o644)
}

// openActive opens the last file for writing, and moves its tail out of the way.
func (j *Journal) openActive(tail []byte) (err error) {
	active := j.active()
	if j.file, err = os.OpenFile(active.path, os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		return err
	}
	if len(tail) > 0 {
		if err := j.keepTail(tail); err != nil {
			return fmt.Errorf("cannot set the journal's unfinished commit aside: %w", err)
		}
		if err := j.disk.truncate(j.file, active.size); err != nil {
			return err
		}
	}
	// A killed daemon may have left its last commit in the page cache only.
	if err := errors.Join(j.disk.sync(j.file), j.disk.syncParent(active.path), j.disk.syncParent(j.Paths.Journal())); err != nil {
		return err
	}
	var st unix.Stat_t
	if err := unix.Fstat(int(j.file.Fd()), &st); err != nil {
		return err
	}
	j.allocated = st.Blocks * 512
	j.reserve(0)
	return nil
}

// A torn tail is kept under the first name until an event records it.
const (
	unrecordedExt = ".unrecorded"
	tornExt       = ".torn"
)

func (j *Journal) keepTail(tail []byte) error {
	path := filepath.Join(j.Paths.Journal(), fmt.Sprintf("%020d-%.6x%s", j.tree.Size+1, sha256.Sum256(tail), unrecordedExt))
	err := j.disk.replace(path, tail, 0o400)
	if noSpace(err) { // cutting the file to its own length gives back the reserve
		_ = j.file.Truncate(j.active().size + int64(len(tail)))
		err = j.disk.replace(path, tail, 0o400)
	}
	return err
}

func (j *Journal) recordTorn() error {
	entries, err := os.ReadDir(j.Paths.Journal())
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), unrecordedExt)
		if !ok {
			continue
		}
		from := filepath.Join(j.Paths.Journal(), entry.Name())
		tail, err := os.ReadFile(from)
		if err == nil {
			err = j.Append(&events.Event{
				Type:    events.Torn,
				Message: fmt.Sprintf("%d bytes of a commit that was never acknowledged are kept in %s", len(tail), name+tornExt),
				Log:     &events.LogChange{Kept: name + tornExt, SHA256: fmt.Sprintf("%x", sha256.Sum256(tail))},
			})
		}
		if err == nil {
			err = j.disk.rename(from, filepath.Join(j.Paths.Journal(), name+tornExt))
		}
		if err != nil && !errors.Is(err, ErrFull) {
			return err
		}
	}
	return err
}

// begin writes the first commit of a new log.
func (j *Journal) begin() error {
	first := []*events.Event{{Type: events.Opened, Log: &events.LogChange{Format: signer.Format, Origin: j.signer.Name()}}}
	first, err := j.namePredecessor(first)
	if err != nil {
		return err
	}
	if err := j.publishKey(); err != nil {
		return err
	}
	for _, path := range j.markPaths() { // for good, or they would contradict the new log
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			if err := errors.Join(err, j.disk.syncParent(path)); err != nil {
				return err
			}
		}
	}
	j.marks = j.openMarks()
	return j.Append(first...)
}

// newOrigin names a log for all time: no host ever has two with the same name.
func (j *Journal) newOrigin() string {
	host := strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || strings.ContainsRune(`+/"\<>&`, r) {
			return '-'
		}
		return r
	}, j.host)
	return "sermo/" + host + "/" + events.NewID()
}
