package fleet

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/oklog/ulid/v2"
	"golang.org/x/sys/unix"

	"sermo/cmd/internal/cli"
	"sermo/cmd/internal/fleet/hub"
	"sermo/config"
	"sermo/config/hostfile"
	"sermo/events"
)

// script is what a rollout is to do, and the first line of its file.
type script struct {
	ID       string              `json:"rollout"` // and the id of its first order on each host
	Title    string              `json:"title"`
	Hosts    []string            `json:"hosts"`
	Task     hub.Task            `json:"task"`
	PerHost  map[string]hub.Task `json:"per_host,omitempty"` // in place of Task
	Proposal string              `json:"proposal,omitempty"` // the rollout that made the plans
	stages
}

// stages is the pace of a rollout.
type stages struct {
	Canary      int             `json:"canary"`
	Parallel    int             `json:"parallel"`
	MaxFailures int             `json:"max_failures"`
	Settle      config.Duration `json:"settle,omitzero"`

	canaryFailures int // none, unless this run was told otherwise
}

// entry is each later line: an order that is about to be sent, or a result.
type entry struct {
	Host      string `json:"host"`
	ID        string `json:"id,omitempty"`
	Origin    string `json:"origin,omitempty"`
	Order     string `json:"order,omitempty"`
	Signature string `json:"signature,omitempty"`
	*hub.Result
}

// record is the operator's side of a rollout, in a file that only grows.
type record struct {
	script
	file *os.File // nil in a dry run

	mu      sync.Mutex
	ids     map[string]string
	origins map[string]string
	results map[string]*hub.Result
}

func recordFile(f *hub.Fleet, id string) string { return f.Path("rollouts", id+".jsonl") }

func newRecord(f *hub.Fleet, s script) (*record, error) {
	s.ID = events.NewID()
	if s.Task.DryRun {
		return &record{script: s, ids: map[string]string{}, origins: map[string]string{}, results: map[string]*hub.Result{}}, nil
	}
	line, err := json.Marshal(s)
	if err == nil {
		err = hostfile.WritePrivate(recordFile(f, s.ID), append(line, '\n'))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot record the rollout: %w", err)
	}
	return openRecord(f, s.ID)
}

// openRecord reads a rollout's file, and has it to itself until this process ends.
func openRecord(f *hub.Fleet, id string) (*record, error) {
	id, err := events.ParseID(id)
	if err != nil {
		return nil, cli.Usagef("%w", err)
	}
	r := &record{ids: map[string]string{}, origins: map[string]string{}, results: map[string]*hub.Result{}}
	if r.file, err = os.OpenFile(recordFile(f, id), os.O_RDWR|os.O_APPEND, 0); err != nil {
		return nil, cli.Usagef("cannot find the rollout: %w", err)
	}
	if unix.Flock(int(r.file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return nil, fmt.Errorf("rollout %s is still being run by another process", id)
	}
	text, err := io.ReadAll(r.file)
	text = text[:bytes.LastIndexByte(text, '\n')+1] // a kill may have torn the last line
	head, rest, _ := bytes.Cut(text, []byte{'\n'})
	err = errors.Join(err, r.file.Truncate(int64(len(text))), json.Unmarshal(head, &r.script))
	for line := range events.Lines(rest) {
		var e entry
		err = errors.Join(err, json.Unmarshal(line, &e))
		r.apply(e)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", r.file.Name(), err)
	}
	return r, nil
}

func (r *record) apply(e entry) {
	if e.Origin != "" {
		r.ids[e.Host], r.origins[e.Host] = e.ID, e.Origin
		delete(r.results, e.Host) // it was of an earlier order
	}
	if e.Result != nil {
		r.results[e.Host] = e.Result
	}
}

func (r *record) add(e entry) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.apply(e); r.file == nil {
		return nil
	}
	return json.NewEncoder(r.file).Encode(e)
}

// reopen forgets the results of the hosts that are to be asked again. One that
// never got to judge its order gets the same. One that refused it, and so touched
// nothing, gets a new id. That follows from the old, so that no host acts twice
// even if the end of this file is lost.
func (r *record) reopen() {
	for host, result := range r.results {
		// A plan that was blocked may have taken earlier steps, and is spent.
		if r.PerHost == nil && (result.Result == events.Blocked || result.Result == events.PreflightFailed) {
			id, _ := ulid.Parse(r.id(host)) // the host did
			sum := sha256.Sum256(id[:])
			copy(id[6:], sum[:]) // after the time
			r.ids[host] = id.String()
		} else if result.Result != noAnswer && result.Result != hub.Declined {
			continue
		}
		delete(r.results, host)
	}
}

// id returns that of the host's order.
func (r *record) id(host string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.ids[host], r.ID)
}

// origin returns the log to which the host's order was addressed, if one was sent.
func (r *record) origin(host string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.origins[host]
}
