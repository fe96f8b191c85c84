package journal

import (
	"errors"

	"golang.org/x/sys/unix"

	"sermo/config/hostfile"
	"sermo/events"
)

// The journal keeps blocks allocated beyond its end, where nothing else that
// fills the disk can take them.
const (
	reserveSize  = 2 << 20   // some 700 requests
	reserveStep  = 256 << 10 // topped up this much at a time
	reserveFloor = 128 << 10 // only for finishing requests that are under way
)

// ErrFull means that the events were not recorded for lack of space.
var ErrFull = errors.New("the disk that holds the audit log is full, and what cannot be recorded is not done; free some space")

// reserve tops the reserve up for a write of n bytes. The caller holds j.writing.
func (j *Journal) reserve(n int) {
	size := j.active().size
	j.allocated = max(j.allocated, size)
	full := j.Free() < reserveStep
	for j.allocated < size+int64(n)+reserveSize {
		if noSpace(unix.Fallocate(int(j.file.Fd()), unix.FALLOC_FL_KEEP_SIZE, j.allocated, reserveStep)) {
			full = true
			break
		}
		j.allocated += reserveStep // a file system that cannot reserve has to do without
	}
	if j.low.Swap(full) != full {
		select {
		case j.alarms <- struct{}{}:
		default:
		}
	}
}

// Free returns the bytes left on the journal's disk, or the most there can be if it does not say.
func (j *Journal) Free() int64 { return hostfile.RoomAt(j.Paths.Journal()).Bytes }

func noSpace(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// room looks for space again if there was none, and returns what is left of the
// reserve if there still is none.
func (j *Journal) room() (left int64, low bool) {
	if !j.low.Load() {
		return 0, false
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	if j.failure == nil {
		j.reserve(0)
	}
	return j.allocated - j.active().size, j.low.Load()
}

// Low reports whether the disk is full, so that the journal lives on its reserve.
// Events that nothing on the host depends on should be refused meanwhile.
func (j *Journal) Low() bool {
	_, low := j.room()
	return low
}

// Alarms signals that the answer of Low has changed.
func (j *Journal) Alarms() <-chan struct{} { return j.alarms }

// admit keeps the last of the reserve for requests that have begun, and half of it from agents' plans.
func (j *Journal) admit(last entry) error {
	e, needed := last.event, int64(reserveFloor)
	if e.Type == events.Verdict || e.Type == events.Outcome {
		return nil
	}
	if e.Proposal != nil && e.Actor != nil && e.Actor.Agent {
		needed = reserveSize/2 + int64(len(last.body))
	}
	if left, low := j.room(); low && left < needed {
		return ErrFull
	}
	return nil
}

// takeBack removes what a write that ran out of space left. It did not reach its
// checkpoint, so nothing signed is lost.
func (j *Journal) takeBack(size int64) error {
	if err := j.disk.truncate(j.file, size); err != nil {
		return j.fail(err)
	}
	j.allocated = size
	return ErrFull
}
