package journal

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/events"
	"sermo/signer"
	"sermo/signer/verify"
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
	for _, dir := range []string{o.Paths.Journal(), o.Paths.State.Join("index")} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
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
		if mark, ok := readMark(j.markPaths()[0]); ok {
			return Damaged(fmt.Errorf("%s holds no signed line, but this host wrote %s there", j.Paths.Journal(), mark.Origin))
		}
	} else if err := j.checkMarks(j.head); err != nil {
		return Damaged(err)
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
	if _, err := os.Stat(j.Paths.PublicKey()); err != nil {
		if err := j.publishKey(); err != nil {
			return err
		}
	}
	return j.recordTorn()
}

// scan rebuilds the tree, reading every file that has no index or has changed
// since it got one. It returns what follows the last checkpoint.
func (j *Journal) scan(files []signer.File) (tail []byte, err error) {
	if n := len(files); n > 0 && files[n-1].Pruned != nil && !j.isCommitted(files[n-1]) {
		files[n-1].Pruned = nil
	}
	files, j.pruned = signer.Kept(files)
	if j.pruned != nil {
		if j.tree, err = signer.TreeAt(j.pruned.Log.Through, j.pruned.Log.Frontier); err != nil {
			return nil, err
		}
	}
	var scratch bytes.Buffer
	for i, file := range files {
		s := &segment{path: file.Path, first: j.tree.Size + 1, size: file.Size}
		j.segments = append(j.segments, s)
		last := i == len(files)-1
		// The newest checkpoint is in one of the last two files, so those are always read.
		if tree, ok := j.loadIndex(s, &scratch); ok && i < len(files)-2 && file.First == s.first {
			j.tree, s.last = tree, tree.Size
			continue
		}
		if tail, err = j.scanFile(s, last); err != nil {
			return nil, err
		}
		if !last {
			j.saveIndex(s, &j.tree)
		}
	}
	return tail, nil
}

func (j *Journal) isCommitted(file signer.File) bool {
	data, _ := os.ReadFile(file.Path)
	_, end := signer.LastCheckpoint(data)
	return end > 0
}

func (j *Journal) scanFile(s *segment, last bool) (tail []byte, err error) {
	data, err := os.ReadFile(s.path)
	if err != nil {
		return nil, err
	}
	// A power cut can save the end of a commit and lose a block before it, which
	// then reads as zeros. If the marks know that commit, they will object.
	head, end := signer.LastCheckpoint(data)
	if hole := bytes.IndexByte(data[:end], 0); last && hole >= 0 {
		_, before := signer.LastCheckpoint(data[:hole])
		if _, earlier := signer.LastCheckpoint(data[before : end-1]); earlier == 0 {
			head, end = signer.LastCheckpoint(data[:before])
		}
	}
	if !last && (end < len(data) || end == 0) {
		return nil, fmt.Errorf("%s does not end in a checkpoint", s.path)
	}
	for line := range events.Lines(data[:end]) {
		if j.tree.Size == head.Size && !head.Covers(&j.tree) {
			break
		}
		j.tree.Add(tlog.RecordHash(line))
	}
	if end > 0 {
		if j.head = head; j.tree.Size != head.Size+1 {
			return nil, fmt.Errorf("%s does not match its last checkpoint", s.path)
		}
	}
	s.size, s.last = int64(end), j.tree.Size
	s.postings, err = appendPostings(nil, data[:end], 0)
	return bytes.Clone(data[end:]), err
}

// locate asks the verifier, which is slower, for the first bad line.
func (j *Journal) locate(cause error) error {
	key, err := j.firstKey()
	if err != nil {
		return cause
	}
	if _, err := verify.Log(j.Paths.Journal(), verify.Options{Key: key}); err != nil {
		return fmt.Errorf("in %s, %w", j.Paths.Journal(), err)
	}
	return cause
}

// firstKey returns the key in signing.pub, from which all later ones follow.
func (j *Journal) firstKey() (signer.PublicKey, error) {
	text, err := os.ReadFile(j.Paths.PublicKey())
	if err != nil {
		return signer.PublicKey{}, err
	}
	return signer.ParsePublicKey(text)
}

func (j *Journal) publishKey() error {
	return j.disk.replace(j.Paths.PublicKey(), []byte(j.key.Public().Verifier(j.signer.Name())+"\n"), 0o644)
}

// openActive opens the last file for writing, and moves its tail out of the way.
func (j *Journal) openActive(tail []byte) (err error) {
	if len(j.segments) == 0 {
		j.segments = []*segment{{path: j.segmentPath(1), first: 1}}
	}
	active := j.active()
	if j.file, err = os.OpenFile(active.path, os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		return err
	}
	if len(tail) > 0 {
		name := fmt.Sprintf("%020d-%.6x%s", j.tree.Size+1, sha256.Sum256(tail), unrecordedExt)
		if err := j.disk.replace(filepath.Join(j.Paths.Journal(), name), tail, 0o400); err != nil {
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
	for _, path := range j.markPaths() {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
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
