package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/cmd/internal/fleet/hub"
	"sermo/cmd/internal/fleet/witness"
	"sermo/config"
	"sermo/events"
	"sermo/signer"
	"sermo/signer/verify"
)

// proof is one line of fleet verify.
type proof struct {
	Host     string `json:"host"`
	Verified bool   `json:"verified"`
	Message  string `json:"message"`
	*verify.Report
}

func verifyFleet(c *cli.Call) func([]string) error {
	choice := choiceFlags(c, false).orRevoked()
	var wait config.Duration
	waitFlag(c, &wait, 5*time.Second)
	return func([]string) error {
		client, hosts, err := choice.dial()
		if err != nil {
			return err
		}
		defer client.Conn.Close()
		findings, err := witness.Findings(client.Fleet)
		if err != nil {
			return err
		}
		if _, err := client.Prepare(c); err != nil { // so that hosts can catch up with a new hub
			return err
		}
		reports := make([]*hub.Report, len(hosts))
		hub.Each(hosts, func(i int, host string) { reports[i] = copiedReport(c, client, host, wait.D()) })
		stream, err := client.Prepare(c)
		if err != nil {
			return err
		}

		proofs := make([]proof, len(hosts))
		var line cli.StatusLine
		var group errgroup.Group
		group.SetLimit(8)
		for i, host := range hosts {
			line.Show(fmt.Sprintf("verifying %s, %d of %d", host, i+1, len(hosts)))
			group.Go(func() error {
				proved, err := prove(c, stream, client.Subject(host), findings[host], reports[i])
				proofs[i] = newProof(host, proved, err, findings[host].Accepted != "", reports[i] != nil)
				return err
			})
		}
		err = group.Wait()
		line.Clear()
		rows := [][]string{{"HOST", "LOG", "DETAIL"}}
		for _, p := range proofs {
			word := "FAILED"
			if p.Verified {
				word = "verified"
			}
			rows = append(rows, []string{p.Host, word, p.Message})
			c.PrintJSON(p)
		}
		if c.Printf("%s", api.Table(rows)); err != nil {
			return cli.Exit(api.ExitFailed)
		}
		return nil
	}
}

func newProof(host string, proved *verify.Report, err error, witnessed, answered bool) proof {
	if err != nil {
		return proof{Host: host, Message: err.Error()}
	}
	message := fmt.Sprintf("events %d to %d, %s", proved.First, proved.Through, events.Count(proved.Requests, "request"))
	if !witnessed {
		message += "; no witness has vouched for it, so the host could have replaced this copy"
	} else if !answered {
		message += "; it did not answer, and may have more"
	}
	return proof{host, true, message, proved}
}

// copiedReport returns a report of the host's, once the hub has had time to get
// the checkpoint in it, or nil.
func copiedReport(ctx context.Context, client *hub.Client, host string, wait time.Duration) *hub.Report {
	first, _ := client.Report(ctx, host, hub.Question{}, wait)
	copied := func(now *hub.Report) bool {
		wanted, _ := signer.ParseCheckpoint(first.Checkpoint)
		head, _ := signer.ParseCheckpoint(now.Checkpoint)
		return head.Size >= wanted.Size+now.Lag
	}
	for now, deadline := first, time.Now().Add(wait); now != nil && !copied(now) && time.Now().Before(deadline); {
		<-time.After(50 * time.Millisecond)
		now, _ = client.Report(ctx, host, hub.Question{}, wait)
	}
	return first
}

// prove verifies the hub's copy as verify-audit would, against the checkpoint that
// the witness holds and the one that the host reports.
func prove(ctx context.Context, stream jetstream.Stream, subject string, found witness.Finding, report *hub.Report) (proved *verify.Report, err error) {
	if found.Fault != "" {
		return nil, errors.New("the witness found that it " + found.Fault)
	}
	report = cmp.Or(report, new(hub.Report))
	notes := slices.DeleteFunc(slices.Compact([]string{found.Accepted, found.Newest, report.Checkpoint}), func(note string) bool { return note == "" })
	if len(notes) == 0 {
		return nil, errors.New("it did not answer, and no witness knows its key")
	}
	key, err := signer.ParsePublicKey([]byte(cmp.Or(found.Key, report.Key)))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "sermo-fleet-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := download(ctx, stream, subject, key.Origin, dir); err != nil {
		return nil, err
	}
	for _, note := range notes {
		held, err := signer.ParseCheckpoint(note)
		if err == nil {
			proved, err = verify.Log(dir, verify.Options{Key: key, Held: &held})
		}
		if errors.Is(err, verify.ErrCutBack) && report.Lag > 0 {
			return nil, fmt.Errorf("the hub's copy is incomplete, and the host says that it has %s still to send; see sermo fleet status", events.Count(report.Lag, "event"))
		} else if err != nil {
			return nil, fmt.Errorf("the hub's copy does not hold: %w", err)
		}
	}
	return proved, nil
}

// download writes the hub's copy of one log into dir as a journal, through its
// last checkpoint.
func download(ctx context.Context, stream jetstream.Stream, subject, origin, dir string) error {
	var file *os.File
	defer func() { _ = file.Close() }()
	var commit []byte
	var first, last uint64
	_, err := hub.Read(ctx, stream, []string{subject}, 0, false, func(b hub.Block) (err error) {
		if err := b.Check(origin); err != nil {
			return fmt.Errorf("the hub's copy does not hold: %w", err)
		}
		for line := range events.Lines(b.Lines) {
			var h events.Head
			if err := events.Peek(line, &h); err != nil {
				return err
			}
			if last != 0 && h.Seq != last+1 {
				return fmt.Errorf("the hub's copy does not hold: event %d follows event %d", h.Seq, last)
			}
			if first, last = cmp.Or(first, h.Seq), h.Seq; file == nil || h.Is(events.Pruned) && replaces(line, first) {
				_ = file.Close() // the verifier will miss whatever was not written
				if file, err = os.Create(filepath.Join(dir, signer.FileName(h.Seq))); err != nil {
					return err
				}
			}
			if commit = append(append(commit, line...), '\n'); h.Is(events.Checkpoint) {
				if _, err := file.Write(commit); err != nil {
					return err
				}
				commit = commit[:0]
			}
		}
		return nil
	})
	return err
}

// replaces reports whether a record of pruning stands for just the lines before
// first. The verifier looks for that one at the head of a file.
func replaces(pruned []byte, first uint64) bool {
	e, err := events.Decode(pruned)
	return err == nil && e.Log != nil && e.Log.Through+1 == first
}
