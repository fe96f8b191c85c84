package backend

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"sermo/config"
	"sermo/executor/output"
	"sermo/executor/proc"
)

// openOutput returns what c should write to. It belongs to the service's user,
// who may open it again as /dev/stderr.
func (s *Service) openOutput(ctx context.Context, c proc.Command) (*os.File, error) {
	relayed, err := reopens(ctx, c)
	if err != nil {
		return nil, err
	}
	out, err := s.log.Open()
	if err == nil && relayed {
		out, err = s.startRelay(out)
	}
	if err != nil || s.spec.User == "" {
		return out, err
	}
	if account, err := s.spec.User.Lookup(); err == nil {
		uid, _ := strconv.Atoi(account.Uid)
		_ = out.Chown(uid, -1)
	}
	return out, nil
}

// reopens is output.Reopens under a deadline, since an argument may name a hung mount.
func reopens(ctx context.Context, c proc.Command) (bool, error) {
	name, answer := c.Argv[0], make(chan bool, 1)
	go func() {
		program, _ := proc.LookPath(name, cmp.Or(c.Runs.Env["PATH"], proc.DefaultPath))
		answer <- output.Reopens(append(config.Argv{program}, c.Argv[1:]...), c.Runs)
	}()
	select {
	case found := <-answer:
		return found, nil
	case <-ctx.Done():
		return false, fmt.Errorf("timed out reading the files that %s is given", name)
	}
}

// startRelay hands log to a relay, and returns the pipe that leads there. The relay
// is no member of the service, so it is never paused or counted as a leftover.
func (s *Service) startRelay(log *os.File) (*os.File, error) {
	defer log.Close()
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	family := proc.Family{Mark: s.host.family.Mark, Cgroup: s.host.family.Cgroup.Child("relays")}
	if s.relay, err = (proc.Command{Argv: output.RelayCommand, Family: family, Input: r}).Spawn(log, nil); err != nil {
		_ = w.Close()
		return nil, err
	}
	return w, nil
}

// Printed returns a function that gives what the service has printed since this
// call, to explain a failure.
func (s *Service) Printed() func() string {
	if unit, ok := s.driver.(systemd); ok {
		return unit.printed()
	}
	from := s.log.End()
	return func() string {
		if s.relay != nil { // it ends once it has passed on the last words
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			s.relay.Wait(ctx)
		}
		return s.log.Since(from)
	}
}
