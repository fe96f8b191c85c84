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
	"runtime"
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
	grown    chan struct{} // closed by the next commit
}

// batch is the events that will share one commit.
type batch struct {
	bodies [][]byte
	first  uint64
	err    error
	done   sync.WaitGroup
}

// errClosed is the error after Close.
var errClosed = errors.New("the journal is closed")

// Append returns once the events and a checkpoint covering them are on disk, and
// sets each one's seq, time, host and version. Concurrent callers share one sync.
func (j *Journal) Append(es ...*events.Event) error {
	bodies, err := j.encode(es)
	if err != nil || len(es) == 0 {
		return err
	}
	if err := j.admit(es[len(es)-1]); err != nil {
		return err
	}

	j.queue.Lock()
	b, leader := j.filling, j.filling == nil
	if leader {
		b = new(batch)
		b.done.Add(1)
		j.filling = b
	}
	offset := len(b.bodies)
	b.bodies = append(b.bodies, bodies...)
	j.queue.Unlock()

	// The first caller in a batch commits it. Others join while it waits its turn.
	if leader {
		if !j.writing.TryLock() {
			j.writing.Lock()
			runtime.Gosched() // the callers whom the last commit woke may have more
		}
		j.queue.Lock()
		j.filling = nil
		j.queue.Unlock()
		b.first = j.tree.Size + 1
		b.err = j.commit(b.bodies)
		j.writing.Unlock()
		b.done.Done()
	}
	if b.done.Wait(); b.err != nil {
		return b.err
	}
	for i, e := range es {
		e.Seq = b.first + uint64(offset+i)
	}
	return nil
}

// encode stamps the events and returns their JSON, which lacks only seq.
func (j *Journal) encode(es []*events.Event) ([][]byte, error) {
	now, bodies := events.Now(), make([][]byte, len(es))
	for i, e := range es {
		// Refused here, a bad event cannot fail the others in its batch.
		if e.Type == "" || e.Type == events.Checkpoint || !plain(string(e.Type), e.Request, e.Service, string(e.Action), string(e.Result)) {
			return nil, fmt.Errorf("cannot record a %q event of %q: %w", e.Type, e.Service, events.ErrMalformed)
		}
		e.Seq, e.Moment, e.Host, e.Version = 0, now, j.host, events.Version()
		body, err := json.Marshal(e)
		if err != nil {
			return nil, fmt.Errorf("cannot encode a %s event: %w", e.Type, err)
		}
		if len(body) > events.MaxLine-32 {
			return nil, fmt.Errorf("cannot record a %s event of %d bytes", e.Type, len(body))
		}
		bodies[i] = body
	}
	return bodies, nil
}

// plain reports whether JSON spells the names without escapes, as events.Peek demands.
func plain(names ...string) bool {
	for _, name := range names {
		for _, c := range []byte(name) {
			if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
				return false
			}
		}
	}
	return true
}

// commit writes the events and their checkpoint. The caller holds j.writing.
func (j *Journal) commit(bodies [][]byte) error {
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

	active := j.active()
	tree, buf := j.tree, j.buf[:0]
	for _, body := range bodies {
		start := len(buf)
		buf = strconv.AppendUint(append(buf, `{"seq":`...), tree.Size+1, 10)
		buf = append(append(buf, ','), body[1:]...)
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
	j.tree = tree
	j.marks.set(buf[len(buf)-len(line)-1:])

	j.mu.Lock()
	defer j.mu.Unlock()
	*active, j.head, j.public = extended, head, j.key.Public()
	close(j.grown)
	j.grown = make(chan struct{})
	return nil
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
