package backend

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"sermo/executor/proc"
)

// awaitListening waits until one of the service's processes takes connections.
// Unlike a probe of an address, that holds wherever it was configured to listen.
// If the service stops meanwhile, the caller's next look says so.
func (s *Service) awaitListening(ctx context.Context) error {
	if s.spec.Listens == nil || !*s.spec.Listens {
		return nil
	}
	s.Waiting("it to listen on a socket")
	ctx, cancel := s.WhileRunning(ctx)
	defer cancel()
	_ = until(ctx, func() bool {
		if main := s.main.running(); main != nil && listens(main.PID) {
			return true
		}
		members, err := s.Members(ctx)
		return err == nil && (len(members) == 0 || slices.ContainsFunc(members, func(m proc.Info) bool { return listens(m.PID) }))
	})
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return errors.New("it runs, but listens on no socket; if that is as it should be, set listens: false")
	}
	return nil
}

// listeners says how a listening socket looks in each table of /proc/PID/net: the
// column that marks it, the mark, and the column of its inode. The cheap come first.
var listeners = []struct {
	table  string
	column int
	mark   string
	inode  int
}{
	{"unix", 3, "00010000", 6}, {"tcp", 3, "0A", 9}, {"tcp6", 3, "0A", 9}, {"udp", 3, "07", 9}, {"udp6", 3, "07", 9},
}

// listens errs on the side of yes for a process that the daemon may not look into.
func listens(pid int) bool {
	dir := fmt.Sprint("/proc/", pid)
	descriptors, err := os.ReadDir(dir + "/fd")
	held := map[string]bool{}
	for _, fd := range descriptors {
		if link, _ := os.Readlink(dir + "/fd/" + fd.Name()); strings.HasPrefix(link, "socket:[") {
			held[strings.Trim(link, "socket:[]")] = true
		}
	}
	if len(held) == 0 {
		return os.IsPermission(err)
	}
	for _, l := range listeners {
		text, _ := os.ReadFile(dir + "/net/" + l.table)
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); len(fields) > l.inode && fields[l.column] == l.mark && held[fields[l.inode]] {
				return true
			}
		}
	}
	return false
}
