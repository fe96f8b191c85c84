package capability

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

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

func processList(k *call) (report, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return report{}, fmt.Errorf("cannot list processes: %w", err)
	}
	const kernelThread = 0x00200000 // PF_KTHREAD
	now, wanted := events.Now(), strings.ToLower(k.Resolved["name"])
	var found []process
	for _, p := range all {
		st, err := p.Stat()
		if err != nil || st.Flags&kernelThread != 0 || st.PID == proc.Self().PID || !strings.Contains(strings.ToLower(st.Comm), wanted) {
			continue
		}
		id := events.Process{PID: st.PID, StartTicks: st.Starttime}
		found = append(found, process{
			Process: id, Parent: st.PPID, Name: st.Comm, State: st.State,
			Memory: st.ResidentMemory(), CPU: st.CPUTime(), Age: int64(proc.Age(id, now).Seconds()),
		})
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
