package capability

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"sermo/events"
	"sermo/events/redact"
	"sermo/executor/sandbox"
)

// childName is argv[0] of the sandboxed child.
const childName = "sermo-capability"

// job is the first line of the child's input. The manifest follows. The input then
// stays open, and its end tells the child to stop: the deadline has come, or the
// daemon has died.
type job struct {
	Capability   string
	Args         events.Args
	ManifestSize int
}

// answer is all that the child prints.
type answer struct {
	Report report
	Error  string
}

// windDown is how long a child has to say how far it got, once told to stop.
const windDown = time.Second

// start starts cmd in the sandbox, which a change cannot do without.
func (k *call) start(policy sandbox.Policy, cmd *exec.Cmd) (err error) {
	if err := k.ctx.Err(); err != nil {
		return err
	}
	policy.Required = k.capability.Tier != events.TierRead && !k.host.AllowUnconfined
	k.enforced, err = policy.Start(cmd)
	return err
}

// exited returns a channel that gets how cmd ended.
func exited(cmd *exec.Cmd) <-chan error {
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	return done
}

// inChild runs the capability's child function in the sandbox.
func (k *call) inChild(policy sandbox.Policy) (report, error) {
	input, feed, err := os.Pipe()
	if err != nil {
		return report{}, err
	}
	defer feed.Close()
	var stdout, stderr bytes.Buffer
	cmd := &exec.Cmd{Path: sandbox.Self, Args: []string{childName}, Stdin: input, Stdout: &stdout, Stderr: &stderr}
	policy.Programs = []string{sandbox.Self}
	err = k.start(policy, cmd)
	_ = input.Close()
	if err != nil {
		return report{}, err
	}
	go func() { // a failure shows in how the child ends
		_, _ = feed.Write(append(marshal(job{k.capability.Name, k.Resolved, len(k.Manifest)}), '\n'))
		_, _ = feed.Write(k.Manifest)
	}()

	done := exited(cmd)
	select {
	case err = <-done:
	case <-k.ctx.Done():
		_ = feed.Close()
		select {
		case err = <-done:
		case <-time.After(windDown):
			_ = cmd.Process.Kill()
			return report{}, fmt.Errorf("cannot finish %s: %w", k.capability.Name, k.ctx.Err())
		}
	}
	var got answer
	switch {
	case err != nil || json.Unmarshal(stdout.Bytes(), &got) != nil:
		return report{}, fmt.Errorf("cannot finish %s: its child gave no answer (%s)\n%s", k.capability.Name, cmd.ProcessState, redact.Clean(stderr.String()))
	case got.Error == "":
		return got.Report, nil
	case k.ctx.Err() != nil:
		return got.Report, fmt.Errorf("%s: %w", redact.Clean(got.Error), k.ctx.Err())
	}
	return got.Report, errors.New(redact.Clean(got.Error))
}

// ChildMain does the sandboxed part of a call, or stands in for a tool, if this
// process was started for that, and then exits. Otherwise it returns false at once.
func ChildMain() (handled bool) {
	if tool := filepath.Base(os.Args[0]); slices.Contains(serviceTools, tool) {
		if err := standIn(tool, os.Args[1:]); err != nil {
			fmt.Fprintln(os.Stderr, "sermo:", err)
			syscall.Exit(1)
		}
		syscall.Exit(0)
	}
	if len(os.Args) != 1 || os.Args[0] != childName {
		return false
	}
	done, err := serve(bufio.NewReader(os.Stdin))
	reply := answer{Report: done}
	if err != nil {
		reply.Error = err.Error()
	}
	_, _ = os.Stdout.Write(marshal(reply))
	syscall.Exit(0) // under the race detector any other way out takes a second
	return true
}

func serve(input *bufio.Reader) (report, error) {
	var j job
	line, _ := input.ReadBytes('\n')
	if err := json.Unmarshal(line, &j); err != nil {
		return report{}, fmt.Errorf("cannot read the job: %w", err)
	}
	c, err := Find(j.Capability)
	if err != nil {
		return report{}, err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	k := &call{Resolved: j.Args, ctx: ctx, capability: c}
	if j.ManifestSize > 0 {
		encoded := make([]byte, j.ManifestSize)
		if _, err = io.ReadFull(input, encoded); err == nil {
			k.approved, err = decode(encoded)
		}
		if err != nil {
			return report{}, fmt.Errorf("cannot read the manifest: %w", err)
		}
	}
	go func() {
		_, _ = input.ReadByte()
		stop()
	}()
	return c.child(k)
}
