package proc

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"

	"sermo/events"
)

// Family is the processes that come from one service or one probe, however they
// detach. A cgroup holds them where there is one. Where there is none they are
// found by ancestry, session, and a mark in their environment.
//
// Belonging to a family makes a process a leftover. It never authorizes a signal
// to a service's process.
type Family struct {
	Mark   string
	Cgroup Cgroup // empty if none is available
}

const markVariable = "SERMO_FAMILY="

// Search finds the family's members without its cgroup: the given processes if
// they live, the sessions that they led, whatever bears the mark, and all their
// descendants.
func (f Family) Search(known ...events.Process) ([]Info, error) {
	table, err := Table()
	if err != nil {
		return nil, err
	}
	var members []Info
	children, sessions := map[int][]Info{}, map[int]uint64{}
	for _, p := range known {
		if info, err := Stat(p.PID); p.PID > 1 && (err != nil || info.Process == p) { // else the pid was reused
			sessions[p.PID] = p.StartTicks
		}
	}
	for _, info := range table {
		since, inSession := sessions[info.Session]
		switch {
		case info.PID == os.Getpid() || info.PID == 1:
		case slices.Contains(known, info.Process), inSession && info.StartTicks >= since, f.Mark != "" && Mark(info.Process) == f.Mark:
			members = append(members, info)
		default:
			children[info.Parent] = append(children[info.Parent], info)
		}
	}
	for i := 0; i < len(members); i++ {
		members = append(members, children[members[i].PID]...)
	}
	return members, nil
}

// marks remembers the marks of the processes in the last Table.
var marks struct {
	sync.Mutex
	of map[events.Process]string
}

// Mark returns the mark of the family that p was born into, if it shows one.
func Mark(p events.Process) string {
	marks.Lock()
	defer marks.Unlock()
	mark, ok := marks.of[p]
	if ok {
		return mark
	}
	environ, _ := os.ReadFile(path(p.PID, "environ"))
	for variable := range bytes.SplitSeq(environ, []byte{0}) {
		if value, ok := bytes.CutPrefix(variable, []byte(markVariable)); ok {
			mark = string(value)
		}
	}
	// A young process may be caught before or during its exec, and is asked again.
	if marks.of != nil && (mark != "" || Age(p, events.Now()) > 100*Tick) {
		marks.of[p] = mark
	}
	return mark
}

var tables struct {
	sync.Mutex
	next    *tableScan // not begun yet
	running sync.Mutex
}

type tableScan struct {
	once  sync.Once
	table []Info
	err   error
}

// Table lists every live process but the kernel's own. Concurrent callers share
// one scan, which starts after all of them called.
func Table() ([]Info, error) {
	tables.Lock()
	if tables.next == nil {
		tables.next = new(tableScan)
	}
	scan := tables.next
	tables.Unlock()
	scan.once.Do(func() {
		tables.running.Lock()
		defer tables.running.Unlock()
		tables.Lock()
		tables.next = nil
		tables.Unlock()
		scan.table, scan.err = readTable()
	})
	return scan.table, scan.err
}

func readTable() ([]Info, error) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return nil, err
	}
	table, err := statAll(names)
	marks.Lock()
	defer marks.Unlock()
	live := make(map[events.Process]string, len(table))
	for _, info := range table {
		if mark, ok := marks.of[info.Process]; ok {
			live[info.Process] = mark
		}
	}
	marks.of = live
	return table, err
}

func statAll(pids []string) (infos []Info, err error) {
	for _, text := range pids {
		pid, err := strconv.Atoi(text)
		if err != nil {
			continue
		}
		switch info, err := Stat(pid); {
		case errors.Is(err, ErrGone), errors.Is(err, os.ErrPermission), info.Kernel:
		case err != nil:
			return nil, err
		default:
			infos = append(infos, info)
		}
	}
	return infos, nil
}
