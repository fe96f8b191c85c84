// Package proc is the only code that starts or signals a process.
//
// A process is known by pid and start ticks, never by name, and is signalled
// through a pidfd that was opened before it was checked, so a recycled pid
// cannot be hit. Exits arrive on Go's poller, with no thread for each.
package proc

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/events"
)

// Tick is the unit of times in /proc, the same on every Linux.
const Tick = 10 * time.Millisecond

// Info is a live process as /proc/PID/stat shows it.
type Info struct {
	events.Process
	Parent, Session int
	State           byte   // R, S, D, T and so on
	CPUTicks        uint64 // its own and those of the children it has reaped
	Kernel          bool
}

// ErrGone means that the process has exited. A zombie has.
var ErrGone = errors.New("the process has exited")

func path(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// readSmall reads the start of a file in /proc, without the cost of an os.File.
func readSmall(path string, buf []byte) ([]byte, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, buf)
	return buf[:max(n, 0)], err
}

// Stat describes the process that has pid now.
func Stat(pid int) (Info, error) {
	info, zombie, err := stat(pid)
	if zombie {
		return Info{}, ErrGone
	}
	return info, err
}

func stat(pid int) (info Info, zombie bool, err error) {
	text, err := readSmall(path(pid, "stat"), make([]byte, 1024))
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) {
		return info, false, ErrGone
	}
	fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:]) // the name before it may hold anything
	if err != nil || len(fields) < 20 {
		return info, false, &os.PathError{Op: "read", Path: path(pid, "stat"), Err: err}
	}
	field := func(n int) uint64 { // numbered as in proc(5)
		value, _ := strconv.ParseUint(string(fields[n-3]), 10, 64)
		return value
	}
	const kernelThread = 0x00200000 // PF_KTHREAD
	info = Info{
		PID: pid, StartTicks: field(22),
		Parent: int(field(4)), Session: int(field(6)), State: fields[0][0],
		CPUTicks: field(14) + field(15) + field(16) + field(17), Kernel: field(9)&kernelThread != 0,
	}
	return info, (info.State == 'Z' || info.State == 'X') && field(20) <= 1, nil
}

// Self returns this process.
func Self() events.Process { return self() }

var self = sync.OnceValue(func() events.Process {
	info, _ := Stat(os.Getpid())
	return info.Process
})

// Alive reports whether p, of this boot, still runs. It errs on the side of yes.
func Alive(p events.Process) bool {
	info, err := Stat(p.PID)
	return err == nil && info.Process == p || err != nil && !errors.Is(err, ErrGone)
}

// Age returns how long ago p started.
func Age(p events.Process, now events.Moment) time.Duration {
	return max(0, now.Uptime-time.Duration(p.StartTicks)*Tick)
}

// CommandLine returns the arguments of pid with spaces between them, or the title
// that it has put in their place. It is the process's own word, and authorizes nothing.
func CommandLine(pid int) string {
	text, _ := os.ReadFile(path(pid, "cmdline"))
	return strings.ReplaceAll(string(text), "\x00", " ")
}

// UID returns the real uid of pid.
func UID(pid int) (uint32, error) {
	text, err := readSmall(path(pid, "status"), make([]byte, 1024))
	if err != nil {
		return 0, err
	}
	_, text, _ = bytes.Cut(text, []byte("\nUid:\t"))
	text, _, _ = bytes.Cut(text, []byte("\t"))
	uid, err := strconv.ParseUint(string(text), 10, 32)
	return uint32(uid), err
}

// Describe returns p in the form in which leftovers are listed.
func Describe(p events.Process) events.Orphan {
	exe, _ := os.Readlink(path(p.PID, "exe"))
	uid, _ := UID(p.PID)
	return events.Orphan{Process: p, Exe: events.Clip(exe), UID: uid}
}

// Matcher recognises processes by program and user, and by nothing else.
// The zero value matches none.
type Matcher struct {
	exes []string
	uids []uint32
}

// NewMatcher resolves the paths and users as they are now. Any that cannot be
// resolved match nothing.
func NewMatcher(exes []config.Exe, users []config.User) (m Matcher) {
	for _, exe := range exes {
		if resolved, err := filepath.EvalSymlinks(string(exe)); err == nil {
			m.exes = append(m.exes, resolved)
		}
	}
	for _, user := range users {
		if account, err := user.Lookup(); err == nil {
			m.uids = append(m.uids, parseID(account.Uid))
		}
	}
	return m
}

// MatcherFor is NewMatcher for one identity, which may be nil.
func MatcherFor(id *config.Identity) Matcher {
	if id == nil {
		return Matcher{}
	}
	return NewMatcher([]config.Exe{id.Exe}, []config.User{id.User})
}

// Matches reports whether pid runs one of the programs as one of the users. The
// same path in a container is another file, and does not match.
func (m Matcher) Matches(pid int) bool {
	exe, deleted := Exe(pid)
	if deleted || !m.allows(pid, exe) {
		return false
	}
	running, err1 := os.Stat(path(pid, "exe"))
	configured, err2 := os.Stat(exe)
	return err1 == nil && err2 == nil && os.SameFile(running, configured)
}

// MatchesMain is Matches for a process already known as a service's main one,
// which stays so when an upgrade replaces its program.
func (m Matcher) MatchesMain(pid int) bool {
	exe, _ := Exe(pid)
	return m.allows(pid, exe)
}

func (m Matcher) allows(pid int, exe string) bool {
	if !slices.Contains(m.exes, exe) {
		return false
	}
	uid, err := UID(pid)
	return err == nil && slices.Contains(m.uids, uid)
}

// parseID reads a uid or gid. Anything else becomes the one id that nobody can have.
func parseID(text string) uint32 {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return ^uint32(0)
	}
	return uint32(id)
}
