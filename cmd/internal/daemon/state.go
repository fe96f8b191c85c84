package daemon

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/events/trusted"
	"sermo/projector"
	"sermo/signer/journal"
)

// replay rebuilds the state from the journal, and acts on nothing. A snapshot
// only shortens the way.
func (d *daemon) replay(paths config.Paths) (state *projector.State, err error) {
	d.snapshots.path, d.snapshots.due = paths.State.Join("snapshot"), make(chan struct{}, 1)
	first, last := d.journal.Bounds()
	state = d.loadSnapshot()
	switch pruned := d.journal.PrunedState(); {
	case state != nil && state.Seq > last:
		return nil, journal.Damaged(fmt.Errorf("%s was taken at event %d, but the journal ends at %d: it was cut back or restored from a backup", d.snapshots.path, state.Seq, last))
	case state != nil && state.Seq+1 >= first:
	case pruned == nil:
		state = projector.New()
	default:
		if state, err = projector.Restore(pruned); err != nil {
			return nil, err
		}
	}
	d.snapshots.since.Store(int64(last - state.Seq))
	reader, err := d.journal.Read(state.Seq)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for state.Seq < last {
		block, err := reader.Next(d.running)
		if err != nil {
			return nil, err
		}
		for line := range events.Lines(block) {
			e, err := trusted.Decode(line)
			if err != nil || e.Seq != state.Seq+1 {
				return nil, journal.Damaged(fmt.Errorf("line %d is not that event", state.Seq+1))
			}
			state.Apply(e)
		}
	}
	return state, nil
}

// snapshots keeps the state in a file: a checksum line, then JSON.
type snapshots struct {
	path   string
	since  atomic.Int64 // events since the last one
	due    chan struct{}
	saving sync.Mutex
}

// snapshotEvery bounds the events that a start after a crash has to replay.
const snapshotEvery = 20_000

// checksum ties a snapshot to its log, so that another log's is not used.
func (d *daemon) checksum(snapshot []byte) []byte {
	return fmt.Appendf(nil, "%s %x", d.journal.Origin(), sha256.Sum256(snapshot))
}

func (d *daemon) loadSnapshot() *projector.State {
	text, _ := os.ReadFile(d.snapshots.path)
	sum, snapshot, _ := bytes.Cut(text, []byte{'\n'})
	if !bytes.Equal(sum, d.checksum(snapshot)) {
		return nil
	}
	state, _ := projector.Restore(snapshot)
	return state
}

func (d *daemon) countForSnapshot(*events.Event) {
	if d.snapshots.since.Add(1) >= snapshotEvery {
		select {
		case d.snapshots.due <- struct{}{}:
		default:
		}
	}
}

func (d *daemon) snapshot() (snapshot []byte, seq uint64) {
	d.executor.View(func(s *projector.State) { snapshot, seq = s.Snapshot(), s.Seq })
	return snapshot, seq
}

func (d *daemon) saveSnapshot() {
	s := &d.snapshots
	s.saving.Lock()
	defer s.saving.Unlock()
	if s.since.Swap(0) == 0 {
		return
	}
	snapshot, _ := d.snapshot()
	err := os.WriteFile(s.path+".new", bytes.Join([][]byte{d.checksum(snapshot), snapshot}, []byte{'\n'}), 0o600)
	if err == nil {
		err = os.Rename(s.path+".new", s.path)
	}
	if err != nil {
		slog.Warn("cannot save a snapshot; the next start will be slower", "cause", errors.Join(err, os.Remove(s.path+".new")))
	}
}

// keepSnapshots saves one when it is due, and applies audit.retain.
func (d *daemon) keepSnapshots(ctx context.Context) error {
	hourly := time.NewTicker(time.Hour)
	defer hourly.Stop()
	if _, last := d.journal.Bounds(); last > snapshotEvery/4 {
		debug.FreeOSMemory() // what reading the log took; an idle daemon would keep it for minutes
	}
	for d.prune(); ; {
		if d.snapshots.since.Load() >= snapshotEvery {
			d.saveSnapshot()
		}
		select {
		case <-ctx.Done():
			return nil
		case <-hourly.C:
			d.prune()
		case <-d.snapshots.due:
		}
	}
}

// prune removes what is older than audit.retain, but nothing that a sink has yet to get.
func (d *daemon) prune() {
	retain := d.executor.Config().Audit.Retain
	if retain == 0 || d.OnDemand {
		return
	}
	snapshot, seq := d.snapshot()
	err := d.journal.Prune(time.Now().Add(-retain.D()), min(seq, d.delivered(), d.subscribed()), snapshot)
	message := "old events are being pruned again"
	if err != nil {
		message = err.Error()
	}
	_ = d.executor.SetAlert("", "retention", err != nil, message)
}

// watchDisk keeps an alert raised while the journal lives on its reserve.
func (d *daemon) watchDisk(ctx context.Context) error {
	for wasLow := false; ; {
		var again <-chan time.Time
		low, message := d.journal.Low(), "the audit log's disk has space again"
		if low {
			again, message = time.After(time.Second), "the audit log's disk is full; only service actions and plans are recorded, from a reserve, and past it they are refused"
		} else if wasLow { // whatever a start on the full disk could not record
			d.reloading.Lock()
			_ = errors.Join(d.executor.Configure(d.executor.Config(), nil), d.executor.Recover())
			d.reloading.Unlock()
		}
		wasLow = low
		_ = d.executor.SetAlert("", "disk_full", low, message)
		select {
		case <-ctx.Done():
			return nil
		case <-d.journal.Alarms():
		case <-again:
		}
	}
}
