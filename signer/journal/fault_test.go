package journal_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"sermo/events"
	"sermo/signer"
	"sermo/signer/journal"
)

// disk fails one call, and remembers what the others have made durable.
type disk struct {
	t      *testing.T
	left   int // calls before the one that fails
	err    error
	dead   bool // all later calls fail too, as if the process had ended
	failed string

	sizes   map[uint64]int64               // by inode
	folders map[uint64]map[string]*os.File // likewise
}

func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func (d *disk) fault(op, path string) error {
	if d.left--; d.left == -1 {
		d.failed = op + " " + path
	}
	if d.left == -1 || d.left < 0 && d.dead {
		return d.err
	}
	if op != "sync" {
		return nil
	}
	info, err := os.Stat(path)
	must(d.t, err)
	if d.sizes[inode(info)] = info.Size(); info.IsDir() {
		files := map[string]*os.File{}
		for _, name := range regularFiles(path) {
			files[name], err = os.Open(filepath.Join(path, name))
			must(d.t, err)
			d.t.Cleanup(func() { _ = files[name].Close() })
		}
		d.folders[inode(info)] = files
	}
	return nil
}

func regularFiles(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			names = append(names, entry.Name())
		}
	}
	return names
}

// cutPower leaves each folder with the files that it had when it was last synced,
// and each file with what was synced and a random part of the rest.
func (d *disk) cutPower(root string, random *rand.Rand) {
	must(d.t, filepath.Walk(root, func(dir string, info fs.FileInfo, _ error) error {
		if info == nil || !info.IsDir() {
			return nil
		}
		for _, name := range regularFiles(dir) {
			must(d.t, os.Remove(filepath.Join(dir, name)))
		}
		for name, f := range d.folders[inode(info)] {
			data, _ := io.ReadAll(f)
			was, _ := f.Stat()
			synced := min(int(d.sizes[inode(was)]), len(data))
			kept := synced + random.IntN(2)*random.IntN(len(data)-synced+1)
			must(d.t, os.WriteFile(filepath.Join(dir, name), data[:kept], 0o600))
		}
		return nil
	}))
}

// life takes a journal through all that it can do, and carries on past errors as
// a daemon would. It returns the last acknowledged checkpoint of each log.
func life(o journal.Options) (acknowledged map[string]signer.Checkpoint) {
	acknowledged = map[string]signer.Checkpoint{}
	session := func(work func(j *journal.Journal)) {
		if j, err := journal.Open(o); err == nil {
			work(j)
			acknowledged[j.Origin()], _ = j.Head()
			_ = j.Close()
		}
	}
	write := func(j *journal.Journal) {
		for range 3 {
			_ = j.Append(request("web")...)
		}
	}
	session(write)
	if files := glob(o.Paths.Journal(), "*.jsonl"); files != nil {
		f, _ := os.OpenFile(files[len(files)-1], os.O_WRONLY|os.O_APPEND, 0)
		_, _ = f.WriteString(`{"seq":99,"type":"requ`)
		_ = f.Close()
	}
	session(func(j *journal.Journal) {
		_, _ = j.Rotate(nil)
		cutoff := time.Now()
		write(j)
		_, last := j.Bounds()
		_ = j.Prune(cutoff, last, []byte(`{}`))
		_, _ = j.Rotate(nil)
		write(j)
	})
	session(func(*journal.Journal) {})
	_, _ = journal.Seal(o)
	session(write)
	return acknowledged
}

func TestEachDiskCallFailsInTurn(t *testing.T) {
	for name, mode := range map[string]struct {
		err       error
		dead, cut bool
	}{
		"no space":          {err: syscall.ENOSPC},
		"crash":             {err: syscall.EIO, dead: true},
		"power cut":         {err: syscall.EIO, dead: true, cut: true},
		"error, then a cut": {err: syscall.EIO, cut: true},
	} {
		t.Run(name, func(t *testing.T) {
			calls := 0
			for more := true; more; calls++ {
				t.Run(fmt.Sprint(calls), func(t *testing.T) {
					o := scratch(t)
					d := &disk{t: t, left: calls, err: mode.err, dead: mode.dead, sizes: map[uint64]int64{}, folders: map[uint64]map[string]*os.File{}}
					o.Fault = d.fault
					acknowledged := life(o)
					t.Log("failed:", d.failed)
					if more = d.failed != ""; mode.cut {
						d.cutPower(filepath.Dir(string(o.Paths.State)), rand.New(rand.NewPCG(5, uint64(calls))))
					}
					o.Fault = nil
					checkRecovery(t, o, acknowledged)
				})
			}
			if calls < 80 {
				t.Errorf("only %d calls were failed", calls)
			}
		})
	}
}

// checkRecovery checks that the journal opens, takes more, and extends all that
// it acknowledged, as does each log that it sealed.
func checkRecovery(t *testing.T, o journal.Options, acknowledged map[string]signer.Checkpoint) {
	j := open(t, o)
	fill(t, j, 1)
	origin := j.Origin()
	must(t, j.Close())
	if r := verified(t, o, nil); len(r.Open) > 0 {
		t.Errorf("half a commit was kept: %+v", r.Open)
	}
	sealed := glob(o.Paths.State.Join("sealed"), "*")
	for _, head := range acknowledged {
		if head.Origin == origin {
			verified(t, o, &head)
			continue
		}
		if len(sealed) != 1 || verified(t, o, nil).Previous != head.Origin {
			t.Fatalf("the log %s is gone without a trace", head.Origin)
		}
		// Evidence is kept as it was, which may be with a torn tail.
		last := slices.Max(glob(sealed[0], "*.jsonl"))
		data, _ := os.ReadFile(last)
		_, end := signer.LastCheckpoint(data)
		must(t, os.Truncate(last, int64(end)))
		_, err := verifyIn(sealed[0], sealed[0]+"/signing.pub", &head)
		must(t, err)
	}
	for _, line := range stored(t, o.Paths.Journal()) {
		if e, _ := events.Decode(line); e.Type == events.Torn {
			if _, err := os.Stat(filepath.Join(o.Paths.Journal(), e.Log.Kept)); errors.Is(err, fs.ErrNotExist) {
				t.Errorf("the torn tail %s was not kept", e.Log.Kept)
			}
		}
	}
}
