// Package probe asks yes-or-no questions about the host, each under a deadline.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"
	"syscall"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/executor/proc"
	"sermo/executor/sandbox"
)

// Answer is what a probe found.
type Answer struct {
	Verdict Verdict
	Detail  string // outside text: it may hold secrets
	Took    time.Duration
	Exit    ExitCode // of a command that failed
}

// ExitCode is how a command said no.
type ExitCode int

func (c ExitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

// Verdict tells "no" from "cannot tell", which a guard must not confuse.
type Verdict int

// The verdicts of a probe.
const (
	Unknown  Verdict = iota // it could not be run
	TimedOut                // it gave no answer by its deadline
	Failed
	Passed
)

// Known reports whether the probe gave an answer, either way.
func (a Answer) Known() bool { return a.Verdict >= Failed }

// Subject is the service that a probe is about.
type Subject struct {
	Runs    config.Runs
	Family  proc.Family // under which its commands run
	Members func(context.Context) ([]proc.Info, error)
}

// Run asks p once.
func (s Subject) Run(ctx context.Context, p *config.Probe) Answer {
	if p.Impossible != "" {
		return Answer{Detail: p.Impossible}
	}
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, p.Timeout.D())
	defer cancel()
	passed, detail, err := calmly(func() (bool, string, error) { return s.ask(ctx, p) })
	answer := Answer{Verdict: Failed, Detail: detail, Took: time.Since(start)}
	switch {
	case passed:
		answer.Verdict = Passed
	case ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded):
		answer.Verdict, answer.Detail = TimedOut, strings.TrimSpace("timed out after "+events.Span(answer.Took)+"\n"+detail)
	case errors.As(err, &answer.Exit):
	case err != nil:
		answer.Verdict, answer.Detail = Unknown, err.Error()
	}
	return answer
}

// Await asks p again and again until it passes or its timeout is up, and then
// returns the last real answer.
func (s Subject) Await(ctx context.Context, p *config.Probe) Answer {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, p.Timeout.D())
	defer cancel()
	last := s.Run(ctx, p)
	for last.Verdict != Passed && ctx.Err() == nil {
		select { // never much longer than it has taken so far
		case <-time.After(min(time.Millisecond+time.Since(start)/10, 250*time.Millisecond)):
			if answer := s.Run(ctx, p); answer.Verdict != TimedOut {
				last = answer
			}
		case <-ctx.Done():
		}
	}
	last.Took = time.Since(start)
	return last
}

// ask returns an error only if it cannot tell, or else an ExitCode.
func (s Subject) ask(ctx context.Context, p *config.Probe) (passed bool, detail string, err error) {
	switch {
	case p.Command != nil:
		return s.command(ctx, p)
	case p.TCP != "":
		return converse(ctx, "tcp", string(p.TCP), p)
	case p.Unix != "":
		return converse(ctx, "unix", string(p.Unix), p)
	case p.HTTP != "":
		return get(ctx, p)
	case p.TLS != "":
		return certificate(ctx, p)
	case p.File != "":
		return abandonable(ctx, func() (bool, string, error) { return file(p) })
	case p.Process != nil:
		return abandonable(ctx, func() (bool, string, error) { return process(p.Process) })
	default:
		return abandonable(ctx, func() (bool, string, error) { return s.metric(ctx, p) })
	}
}

// calmly turns a panic into a probe that cannot be evaluated.
func calmly(ask func() (bool, string, error)) (passed bool, detail string, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return ask()
}

// abandonable keeps the deadline of a system call that cannot be interrupted,
// such as a stat on a dead NFS mount.
func abandonable(ctx context.Context, ask func() (bool, string, error)) (bool, string, error) {
	var passed bool
	var detail string
	done := make(chan error, 1)
	go func() {
		var err error
		passed, detail, err = calmly(ask)
		done <- err
	}()
	select {
	case err := <-done:
		return passed, detail, err
	case <-ctx.Done():
		return false, "", ctx.Err()
	}
}

func (s Subject) command(ctx context.Context, p *config.Probe) (bool, string, error) {
	runs := s.Runs
	if p.Within != nil { // the service's own settings come first
		runs = *p.Within
		runs.Dir, runs.Env = cmp.Or(s.Runs.Dir, runs.Dir), map[string]string{}
		maps.Copy(runs.Env, p.Within.Env)
		maps.Copy(runs.Env, s.Runs.Env)
	}
	runs.User = cmp.Or(p.User, s.Runs.User)
	var result proc.Result
	var err error
	note, unlent := sandbox.WithFolders(p.Folders, func() { result, err = proc.Command{Argv: p.Command, Runs: runs, Family: s.Family}.Run(ctx) })
	if err = cmp.Or(unlent, err); err != nil {
		return false, result.Output, err
	}
	ending := p.Command[0] + " " + result.Ending
	switch code := result.Status.ExitStatus(); {
	case result.Status.Signaled(), code == 126, code == 127: // a script's way to say that it could not run something
		return false, "", errors.New(strings.TrimSpace(ending + "\n" + result.Output))
	case code != 0:
		return false, strings.TrimSpace(cmp.Or(result.Output, ending) + "\n" + note), ExitCode(code)
	case !strings.Contains(result.Output, p.Expect):
		return false, fmt.Sprintf("the output lacks %q\n%s", p.Expect, result.Output), nil
	}
	return true, result.Output, nil
}

func file(p *config.Probe) (bool, string, error) {
	info, err := os.Stat(string(p.File))
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return false, string(p.File) + " does not exist", nil
	case err != nil:
		return false, "", err
	case p.MaxAge == 0:
		return true, string(p.File) + " exists", nil
	}
	age := time.Since(info.ModTime())
	return age <= p.MaxAge.D(), fmt.Sprintf("%s was written %s ago", p.File, events.Span(age)), nil
}

func process(id *config.Identity) (bool, string, error) {
	account, err := id.User.Lookup()
	if err != nil {
		return false, "", err
	}
	if _, err := os.Stat(string(id.Exe)); err != nil { // or a slip in the path would never match
		return false, "", err
	}
	table, err := proc.Table()
	if err != nil {
		return false, "", err
	}
	matcher := proc.MatcherFor(id)
	for _, info := range table {
		if matcher.MatchesMain(info.PID) { // one that runs an old binary still runs
			return true, fmt.Sprintf("%s runs as %s (pid %d)", id.Exe, id.User, info.PID), nil
		}
	}
	if os.Geteuid() != 0 && account.Uid != fmt.Sprint(os.Geteuid()) {
		return false, "", fmt.Errorf("only a daemon that runs as root can see what %s runs", id.User)
	}
	return false, fmt.Sprintf("%s does not run as %s", id.Exe, id.User), nil
}
