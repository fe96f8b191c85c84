package e2e

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/hosttest"
	"sermo/events"
	"sermo/signer"
	"sermo/signer/verify"
)

var (
	crashRounds = flag.Int("crash-rounds", 8, "how many times TestCrash kills the daemon")
	crashSeed   = flag.Uint64("crash-seed", 1, "the seed of its choices")
)

// TestCrash kills the daemon under load, cuts the power half of the time, and has
// each caller that got no answer ask again under the same id.
func TestCrash(t *testing.T) {
	const roundsPerHost = 20
	tally := map[string]int{}
	for first := 0; first < *crashRounds; first += roundsPerHost {
		t.Run(fmt.Sprint("from round ", first), func(t *testing.T) {
			c := &crashing{T: t, Host: hosttest.New(t, ""), random: rand.New(rand.NewPCG(*crashSeed, uint64(first))), tally: tally}
			for range min(roundsPerHost, *crashRounds-first) {
				c.restart()
				c.load()
				if c.random.IntN(2) == 0 {
					c.cutPower()
				}
			}
			c.restart()
			c.check(c.End(syscall.SIGTERM))
			c.audit()
		})
	}
	t.Log(*crashRounds, "rounds:", tally)
}

// crashing is a host whose services note each action on them, in a file for each
// service and life of the daemon.
type crashing struct {
	*testing.T
	*hosttest.Host
	random *rand.Rand
	tally  map[string]int
	lives  int

	mu         sync.Mutex
	answered   []*events.Event
	unanswered []api.Request
	held       *signer.Checkpoint
}

var crashServices = []string{"a", "b", "c", "d"}

func (c *crashing) check(err error) {
	if c.Helper(); err != nil {
		c.Fatalf("life %d: %v\n%s", c.lives, err, c.Said())
	}
}

func (c *crashing) witness(service string, life int) string {
	return fmt.Sprintf("%s/ran-%s-%d", c.Dir, service, life)
}

// restart brings the daemon back, at times after killing it as it starts.
func (c *crashing) restart() {
	c.lives++
	configuration := []byte("on_demand: false\nservices:\n")
	for _, name := range crashServices {
		configuration = fmt.Appendf(configuration, "  %s: {command: [sleep, '900'], reload: {command: [sh, -c, 'echo >>%s']}}\n", name, c.witness(name, c.lives))
	}
	c.Configure(c.T, string(configuration))
	if c.random.IntN(4) == 0 {
		early := c.Command("sermod")
		c.check(early.Start())
		<-time.After(time.Duration(c.random.Int64N(int64(40 * time.Millisecond))))
		c.check(early.Process.Kill())
		_ = early.Wait()
		c.tally["kills at start-up"]++
	}
	c.check(c.Start())

	again := c.unanswered
	c.unanswered = nil
	for _, r := range again {
		c.check(c.ask(r))
	}
	c.check(c.verifyHeld())
}

func (c *crashing) verifyHeld() error {
	text, _ := os.ReadFile(c.Paths.PublicKey())
	key, err := signer.ParsePublicKey(text)
	if err == nil {
		_, err = verify.Log(c.Paths.Journal(), verify.Options{Key: key, Held: c.held})
	}
	return err
}

func (c *crashing) ask(r api.Request) error {
	outcome := new(events.Event)
	err := c.Client().Post(c.Context(), "/v1/requests", r, outcome)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.unanswered = append(c.unanswered, r)
	} else {
		c.answered = append(c.answered, outcome)
	}
	return err
}

// load keeps two callers on each service and an auditor busy, and kills the
// daemon among them.
func (c *crashing) load() {
	var callers sync.WaitGroup
	repeat := func(call func(random *rand.Rand) error) {
		random := rand.New(rand.NewPCG(c.random.Uint64(), 0))
		callers.Go(func() {
			var err error
			for err == nil {
				err = call(random)
			}
			if !errors.Is(err, api.ErrNoDaemon) {
				c.Error(err)
			}
		})
	}
	for _, service := range slices.Concat(crashServices, crashServices) {
		repeat(func(random *rand.Rand) error {
			action := []events.Action{events.Reload, events.Reload, events.Reload, events.Restart}[random.IntN(4)]
			return c.ask(api.Request{ID: events.NewID(), Service: service, Action: action})
		})
	}
	repeat(func(random *rand.Rand) error {
		if random.IntN(20) == 0 {
			return c.Client().Post(c.Context(), "/v1/audit/rotate", nil, new(events.Event))
		}
		var head api.Checkpoint
		if err := c.Client().Get(c.Context(), "/v1/audit/checkpoint", &head); err != nil {
			return err
		}
		held, err := signer.ParseCheckpoint(head.Note)
		c.held = &held
		return err
	})
	<-time.After(time.Duration(c.random.Int64N(int64(150 * time.Millisecond))))
	c.Kill()
	callers.Wait()
}

// cutPower spoils what was not yet synced: the journal past the newest mark, which
// is written after each sync, and all the files that are never synced.
func (c *crashing) cutPower() {
	c.tally["power cuts"]++
	mark, _ := os.ReadFile(c.Paths.State.Join("head"))
	mark, _, _ = bytes.Cut(mark, []byte{'\n'})
	files, err := signer.Files(c.Paths.Journal())
	c.check(err)
	last := files[len(files)-1].Path
	data, _ := os.ReadFile(last)
	_, unsynced, found := bytes.Cut(data, append(mark, '\n'))
	if found && len(unsynced) > 0 {
		c.tally["commits dropped or torn"]++
		c.spoil(last, data, len(data)-len(unsynced))
	}
	for _, name := range []string{"head", "snapshot", "index", "stream"} {
		_ = filepath.WalkDir(c.Paths.State.Join(name), func(path string, _ fs.DirEntry, _ error) error {
			if data, _ := os.ReadFile(path); len(data) > 0 && c.random.IntN(2) == 0 {
				c.spoil(path, data, 0)
			}
			return nil
		})
	}
	c.check(os.RemoveAll(c.Paths.Runtime.Join("head")))
}

// spoil drops what follows synced, or keeps part of it, or loses a block of it.
func (c *crashing) spoil(path string, data []byte, synced int) {
	at := synced + c.random.IntN(len(data)-synced)
	switch c.random.IntN(3) {
	case 0:
		data = data[:synced]
	case 1:
		data = data[:at]
	default:
		clear(data[max(synced, at&^511):min(len(data), at&^511+512)])
	}
	c.check(os.WriteFile(path, data, 0o600))
}

// audit compares the log with what the callers were told and the services saw.
func (c *crashing) audit() {
	report, err := c.Verify()
	c.check(err)
	if len(report.Open) > 0 {
		c.Errorf("requests stay open: %v", report.Open)
	}
	var log []*events.Event
	files, _ := signer.Files(c.Paths.Journal())
	for _, file := range files {
		data, _ := os.ReadFile(file.Path)
		for line := range events.Lines(data) {
			e, err := events.Decode(line)
			c.check(err)
			log = append(log, e)
		}
	}
	for _, told := range c.answered {
		if int(told.Seq) > len(log) || log[told.Seq-1].Request != told.Request || log[told.Seq-1].Result != told.Result {
			c.Errorf("a caller was told %+v, and the log does not have it", told)
		}
	}
	c.tally["answers"] += len(c.answered)

	life, approved, done := 0, map[string]int{}, map[string]int{}
	for _, e := range log {
		switch file := c.witness(e.Service, life); {
		case e.Type == events.Configured:
			life++
		case e.Type == events.Torn:
			c.tally["torn tails"]++
		case e.Result == events.Interrupted:
			c.tally["interrupted"]++
		case e.Action == events.Reload && e.IsApproved():
			approved[file]++
		case e.Action == events.Reload && e.Result == events.OK:
			done[file]++
		}
	}
	for life := range c.lives + 1 {
		for _, service := range crashServices {
			file := c.witness(service, life)
			runs, _ := os.ReadFile(file)
			if c.tally["witnessed actions"] += len(runs); len(runs) < done[file] || len(runs) > approved[file] {
				c.Errorf("%s: %d reloads ran, %d were approved and %d recorded as done", file, len(runs), approved[file], done[file])
			}
		}
	}
}
