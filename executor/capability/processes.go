package capability

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/events"
	"sermo/executor/proc"
	"sermo/executor/sandbox"
)

type process struct {
	events.Process
	Parent   int     `json:"parent"`
	Name     string  `json:"name"` // whatever the process calls itself
	Exe      string  `json:"exe,omitempty"`
	Replaced bool    `json:"exe_replaced,omitempty"`
	User     string  `json:"user"`
	State    string  `json:"state"`
	Memory   int     `json:"memory_bytes"`
	CPU      float64 `json:"cpu_seconds"`
	Age      int64   `json:"age_seconds"`
}

// readProcess reads /proc/PID/stat, several times faster than package procfs does.
// It fails for a kernel thread, and for a process that has gone.
func readProcess(pid int, now events.Moment) (p process, ok bool) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return p, false
	}
	defer unix.Close(fd)
	var buf [1024]byte
	n, _ := unix.Read(fd, buf[:])
	_, text, _ := strings.Cut(string(buf[:max(n, 0)]), "(")
	name, rest, _ := strings.CutLast(text, ")") // the name may hold anything
	fields := strings.Fields(rest)
	field := func(n int) int { // numbered as in proc(5)
		value, _ := strconv.Atoi(fields[n-3])
		return value
	}
	const kernelThread = 0x00200000 // PF_KTHREAD
	if len(fields) < 22 || field(9)&kernelThread != 0 {
		return p, false
	}
	id := events.Process{PID: pid, StartTicks: uint64(field(22))}
	return process{
		Process: id, Parent: field(4), Name: name, State: fields[0], Memory: field(24) * os.Getpagesize(),
		CPU: float64(field(14)+field(15)) / float64(time.Second/proc.Tick), Age: int64(proc.Age(id, now).Seconds()),
	}, true
}

func processList(k *call) (report, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return report{}, fmt.Errorf("cannot list processes: %w", err)
	}
	now, wanted := events.Now(), strings.ToLower(k.Resolved["name"])
	var found []process
	for _, entry := range all {
		if p, ok := readProcess(entry.PID, now); ok && p.PID != os.Getpid() && strings.Contains(strings.ToLower(p.Name), wanted) {
			found = append(found, p)
		}
	}
	slices.SortFunc(found, func(a, b process) int {
		first := 0
		switch k.Resolved["sort"] {
		case "memory":
			first = cmp.Compare(b.Memory, a.Memory)
		case "cpu":
			first = cmp.Compare(b.CPU, a.CPU)
		}
		return cmp.Or(first, cmp.Compare(a.PID, b.PID))
	})
	return listed("process", found, k.number("limit")), nil
}

// processListWithExes adds what identifies each process, since Landlock hides the
// program from the child.
func processListWithExes(k *call) (report, error) {
	done, err := k.inChild(sandbox.Policy{})
	if err != nil {
		return done, err
	}
	var list page[process]
	if err := json.Unmarshal(done.Output, &list); err != nil {
		return report{}, err
	}
	names := map[uint32]string{}
	for i := range list.Items {
		p := &list.Items[i]
		p.Exe, p.Replaced = proc.Exe(p.PID)
		if uid, err := proc.UID(p.PID); err == nil {
			if names[uid] == "" {
				names[uid], _ = userName(fmt.Sprint(uid)) // a uid is always found
			}
			p.User = names[uid]
		}
	}
	done.Output = marshal(list)
	return done, nil
}

// userName returns the one name of an account that is given by any name, or by uid.
func userName(given string) (string, error) {
	account, err := config.User(given).Lookup()
	if err != nil {
		return "", err
	}
	if first, err := config.User(account.Uid).Lookup(); err == nil {
		account = first
	}
	return account.Username, nil
}
