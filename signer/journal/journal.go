// Package journal writes the signed log.
//
// Every commit is one write and one sync, and ends in a checkpoint that signs
// all lines before it. So whatever Append has acknowledged is on disk and
// signed, and whatever follows the last checkpoint was never acknowledged.
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/mod/sumdb/tlog"

	"sermo/events"
	"sermo/signer"
)

// Journal is the one writer of a log.
type Journal struct {
	Options
	disk  disk
	host  string
	lock  *os.File
	marks marks

	queue   sync.Mutex
	filling *batch
	waking  atomic.Int32 // callers whose commit is done, and who have yet to run

	writing   sync.Mutex // held for a commit; guards this group
	file      *os.File
	tree      signer.Tree
	key       signer.Key
	signer    signer.Signer
	allocated int64 // how far into file its blocks are reserved
	buf       []byte
	failure   error

	indexing sync.WaitGroup
	low      atomic.Bool
	alarms   chan struct{}
	failed   chan error

	mu       sync.Mutex // guards what readers see
	segments []*segment
	head     signer.Checkpoint
	public   signer.PublicKey
	pruned   *events.Event
	grown    chan struct{} // closed once the next commit is announced
}

// errClosed is the error after Close.
var errClosed = errors.New("the journal is closed")

// commit stores the events and announces them. The caller holds j.writing.
func (j *Journal) commit(entries []entry) error {
	defer j.announce()
	return j.store(entries)
}

// store writes the events and their checkpoint. The caller holds j.writing.
func (j *Journal) store(entries []entry) error {
	if j.failure != nil {
		return j.failure
	}
	if err := j.checkInPlace(); err != nil {
		return j.fail(err)
	}
	if size := j.active().size; size >= j.SegmentSize {
		if err := j.roll(); err != nil && size >= math.MaxInt32 { // until then, go on in this file
			return fmt.Errorf("cannot start a new file in the journal: %w", err)
		}
	}
	if j.failure != nil {
		return j.failure
	}

	now := stamp{events.Now(), j.host, events.Version()}
	tail, err := json.Marshal(now)
	if err != nil {
		return fmt.Errorf("cannot record the time: %w", err)
	}
	active := j.active()
	tree, buf := j.tree, j.buf[:0]
	for _, e := range entries {
		start := len(buf)
		buf = strconv.AppendUint(append(buf, `{"seq":`...), tree.Size+1, 10)
		buf = append(append(buf, ','), e.body[1:len(e.body)-1]...)
		buf = append(append(buf, ','), tail[1:]...)
		tree.Add(tlog.RecordHash(buf[start:]))
		buf = append(buf, '\n')
	}
	head := j.signer.Checkpoint(&tree)
	line := head.Line()
	tree.Add(tlog.RecordHash(line))
	buf = append(append(buf, line...), '\n')
	extended := *active
	if err := extended.extend(buf); err != nil {
		return fmt.Errorf("cannot record the events: %w", err) // before they could make the log unreadable
	}
	if cap(buf) <= 1<<20 {
		j.buf = buf
	}

	j.reserve(len(buf))
	if err := j.disk.write(j.file, buf, active.size); noSpace(err) {
		return j.takeBack(active.size)
	} else if err != nil {
		return j.fail(err)
	}
	if err := j.disk.sync(j.file); err != nil {
		// The page cache may now show lines that the disk will never have.
		_ = j.disk.truncate(j.file, active.size)
		return j.fail(err)
	}
	for i, entry := range entries {
		e := entry.event
		e.Seq, e.Moment, e.Host, e.Version = j.tree.Size+1+uint64(i), now.Moment, now.Host, now.Version
	}
	j.tree = tree
	j.marks.set(buf[len(buf)-len(line)-1:])

	j.mu.Lock()
	defer j.mu.Unlock()
	*active, j.head, j.public = extended, head, j.key.Public()
	return nil
}

// announce wakes the readers that wait for a commit.
func (j *Journal) announce() {
	j.mu.Lock()
	defer j.mu.Unlock()
	close(j.grown)
	j.grown = make(chan struct{})
}

func (j *Journal) active() *segment { return j.segments[len(j.segments)-1] }

// fail ends writing for good. After a failed sync nobody knows what is on disk,
// and signing on could put two different checkpoints under one size.
func (j *Journal) fail(err error) error {
	j.failure = fmt.Errorf("cannot write the journal: %w", err)
	j.failed <- j.failure
	return j.failure
}

// Failed delivers the error that ended writing, if one does. Only opening the
// journal again finds out what was kept.
func (j *Journal) Failed() <-chan error { return j.failed }

// Head returns the newest checkpoint that is on disk, and the key that signed it.
func (j *Journal) Head() (signer.Checkpoint, signer.PublicKey) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.head, j.public
}

// Origin implements events.Log.
func (j *Journal) Origin() string {
	head, _ := j.Head()
	return head.Origin
}

// Bounds implements events.Log.
func (j *Journal) Bounds() (first, last uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.segments[0].first, j.head.Size + 1
}

// Close waits for the commit under way and gives up the journal.
func (j *Journal) Close() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.failure = errClosed
	j.indexing.Wait()
	j.marks.close()
	var err error
	if j.file != nil {
		err = j.file.Close()
	}
	return errors.Join(err, j.lock.Close())
}
