package proc

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"sermo/events"
)

// Result is how one of sermo's own commands ended.
type Result struct {
	Status syscall.WaitStatus
	Ending string // the same, in words
	Output string // both outputs; the middle of a very long one is left out
}

// Run runs one of sermo's own commands, such as a probe, in a family of its own
// below c.Family. When the command exits or ctx ends, all that is left of that
// family is killed, so no grandchild can hold things up. In the second case the
// error is ctx's, and the Result has the output so far.
func (c Command) Run(ctx context.Context) (Result, error) {
	id := "probe-" + events.NewID()
	c.Family = Family{Mark: c.Family.Mark + "/" + id, Cgroup: c.Family.Cgroup.Child(id)}
	defer c.Family.Cgroup.Remove()
	r, w, err := os.Pipe()
	if err != nil {
		return Result{}, err
	}
	defer r.Close()
	h, err := c.Spawn(w, nil)
	_ = w.Close()
	if err != nil {
		return Result{}, err
	}
	var output ends
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		_, _ = io.Copy(&output, r)
	}()

	finished := h.Wait(ctx)
	c.Family.kill(h)
	_ = r.SetReadDeadline(time.Now().Add(time.Second)) // for one that got away
	<-drained
	result := Result{Output: output.String()}
	if !finished {
		return result, ctx.Err()
	}
	result.Status, _ = h.Status()
	result.Ending = h.Ending()
	return result, nil
}

// kill ends every process of a probe's family. It must never be used on a service's.
func (f Family) kill(leader *Handle) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if f.Cgroup != "" && os.WriteFile(f.Cgroup.file("cgroup.kill"), []byte("1"), 0) == nil {
		_ = f.Cgroup.await(ctx, "populated 0")
		return
	}
	for ctx.Err() == nil { // again, for those that were forked meanwhile
		members, _ := f.Search(leader.Process)
		if len(members) == 0 {
			return
		}
		for _, member := range members {
			if h, err := Open(member.Process, nil); err == nil {
				if h.Signal(syscall.SIGKILL) == nil {
					h.Wait(ctx)
				}
				h.Close()
			}
		}
	}
}

// ends keeps the start and the end of what is written to it.
type ends struct {
	head, tail []byte
	dropped    int
}

const endSize = 32 << 10

func (e *ends) Write(p []byte) (int, error) {
	n := min(len(p), endSize-len(e.head))
	e.head, e.tail = append(e.head, p[:n]...), append(e.tail, p[n:]...)
	if extra := len(e.tail) - endSize; extra > 0 {
		e.tail, e.dropped = append(e.tail[:0], e.tail[extra:]...), e.dropped+extra
	}
	return len(p), nil
}

func (e *ends) String() string {
	gap := ""
	if e.dropped > 0 {
		gap = fmt.Sprintf("\n[truncated: %d bytes cut]\n", e.dropped)
	}
	return strings.TrimSpace(string(e.head) + gap + string(e.tail))
}
