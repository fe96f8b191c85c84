// Package witness holds every host of a fleet to the log that it has signed so far.
//
// It keeps each host's tree and newest checkpoint in a file of its own. So a host
// that cuts back or rewrites its log is caught even if it signs the result with its
// own key, and even if the hub's copy is changed to match.
package witness

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"sermo/cmd/internal/fleet/hub"
	"sermo/config/hostfile"
	"sermo/events"
)

// Witness watches the fleet whose folder is Dir.
type Witness struct {
	Dir     string
	Silence time.Duration
	// Alert is given, after each round, all the alerts that stand, by name. Their
	// names start with Prefix.
	Alert func(map[string]string)

	client *hub.Client
	book   book
	saved  []byte
	since  time.Time // when the hub was last reached, or the witness began
}

// Prefix starts the name of each of the witness's alerts.
const Prefix = "fleet:"

// book is the witness's file.
type book struct {
	Stream   time.Time          `json:"stream"`   // when the hub's was made
	Position uint64             `json:"position"` // in it
	Records  map[string]*record `json:"records"`  // by subject; a revoked host's is kept
}

func bookFile(f *hub.Fleet) string { return f.Path("witness.json") }

func readBook(f *hub.Fleet) (book, error) {
	b := book{Records: map[string]*record{}}
	text, err := os.ReadFile(bookFile(f))
	if err == nil {
		err = json.Unmarshal(text, &b)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return b, fmt.Errorf("cannot read %s: %w\nrestore it, or remove it to trust the hosts' logs as they are now", bookFile(f), err)
	}
	return b, nil
}

// Finding is what a witness holds of a host.
type Finding struct {
	Accepted string // a checkpoint
	Key      string // the one in force at that checkpoint
	Newest   string // that one, or a later one that the copy had yet to reach
	Fault    string
}

// Findings returns those of the witness that uses the folder, if one does, by host.
func Findings(f *hub.Fleet) (map[string]Finding, error) {
	b, err := readBook(f)
	findings := map[string]Finding{}
	for _, host := range slices.Concat(f.Hosts(), f.Revoked) {
		if r := b.Records[f.Subject(host)]; r != nil {
			findings[host] = Finding{r.Accepted, r.Key, r.newest(), r.Fault}
		}
	}
	return findings, err
}

// Run makes its rounds until ctx ends.
func (w *Witness) Run(ctx context.Context) {
	w.since = time.Now()
	for {
		pause := min(w.Silence/4, 30*time.Second)
		fleet, err := w.round(ctx, min(pause, 5*time.Second)+time.Second)
		if ctx.Err() == nil && (err == nil || time.Since(w.since) > w.Silence) {
			w.Alert(w.alerts(fleet, err))
		}
		if err != nil {
			pause = min(pause, time.Second)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			if w.client != nil {
				w.client.Conn.Close()
			}
			return
		}
	}
}

// round asks each host for its checkpoint, and then reads what is new at the hub.
func (w *Witness) round(ctx context.Context, wait time.Duration) (*hub.Fleet, error) {
	fleet, err := hub.Open(w.Dir)
	if err != nil {
		return nil, err
	}
	if w.client == nil || w.client.Conn.IsClosed() {
		if w.book, err = readBook(fleet); err != nil {
			return nil, err
		}
		if w.client, err = fleet.Dial(); err != nil {
			return fleet, err
		}
	}
	w.client.Fleet = fleet
	if _, err := w.client.Prepare(ctx); err != nil {
		return fleet, err
	}
	hosts := fleet.Hosts()
	reports := make([]*hub.Report, len(hosts))
	hub.Each(hosts, func(i int, host string) { reports[i], _ = w.client.Report(ctx, host, hub.Question{}, wait) })
	for i, host := range hosts {
		r := w.record(fleet.Subject(host))
		if r.Silent = reports[i] == nil && (r.Silent || time.Since(r.heard) > w.Silence); reports[i] == nil {
			continue
		}
		r.heard = time.Now()
		r.hear(reports[i])
	}
	err = w.read(ctx)
	if err = errors.Join(err, w.save(fleet)); err == nil {
		w.since = time.Now()
	}
	return fleet, err
}

func (w *Witness) record(subject string) *record {
	r := w.book.Records[subject]
	if r == nil {
		r = new(record)
		w.book.Records[subject] = r
	}
	if r.heard.IsZero() {
		r.heard, r.moved = time.Now(), time.Now()
	}
	return r
}

func (w *Witness) read(ctx context.Context) error {
	stream, err := w.client.Prepare(ctx)
	if err != nil {
		return err
	}
	b := &w.book
	if info := stream.CachedInfo(); !info.Created.Equal(b.Stream) || info.State.LastSeq < b.Position {
		b.Stream, b.Position = info.Created, 0 // the hub has lost its copy, and the hosts send it again
	}
	if b.Position == 0 {
		for _, r := range b.Records {
			r.rewind()
			r.Reread = false
		}
	}
	b.Position, err = hub.Read(ctx, stream, nil, b.Position, false, func(block hub.Block) error {
		if r := b.Records[block.Subject]; r != nil && !r.Reread {
			r.Reread, r.moved = !r.read(block), time.Now()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return b.reread(ctx, stream)
}

// reread goes through the copies that need it from their start, as far as the rest.
func (b *book) reread(ctx context.Context, stream jetstream.Stream) error {
	var subjects []string
	for subject, r := range b.Records {
		if r.Reread && r.Fault == "" {
			subjects = append(subjects, subject)
			r.rewind()
		}
	}
	if subjects == nil {
		return nil
	}
	_, err := hub.Read(ctx, stream, subjects, 0, false, func(block hub.Block) error {
		if r := b.Records[block.Subject]; r != nil && block.Position <= b.Position && !r.read(block) {
			r.changed(errors.New("it has a gap or a repeat"))
		}
		return nil
	})
	for _, subject := range subjects {
		b.Records[subject].Reread = err != nil
	}
	return err
}

func (w *Witness) save(fleet *hub.Fleet) error {
	text, err := json.Marshal(w.book)
	if err != nil || bytes.Equal(text, w.saved) {
		return err
	}
	if err = hostfile.WritePrivate(bookFile(fleet), text); err == nil {
		w.saved = text
	}
	return err
}

// alerts returns those that stand. A witness that is blind can end none of them,
// and says so by returning its own alone.
func (w *Witness) alerts(fleet *hub.Fleet, blind error) map[string]string {
	if blind != nil {
		return map[string]string{Blind: "the witness cannot watch the fleet: " + blind.Error()}
	}
	alerts := map[string]string{}
	for _, host := range fleet.Hosts() {
		r := w.record(fleet.Subject(host))
		if len(r.Claims) == 0 && r.Size >= r.Earlier.Size {
			r.moved = time.Now()
		}
		switch {
		case r.Silent:
			alerts[Prefix+host+":silent"] = fmt.Sprintf("%s has not answered for over %s", host, events.Span(w.Silence))
		case time.Since(r.moved) > w.Silence && r.Fault == "":
			alerts[Prefix+host+":stalled"] = fmt.Sprintf("%s has signed %d events, and the hub's copy stops at %d", host, sizeOf(r.newest()), r.Size)
		}
		if r.Fault != "" {
			alerts[Prefix+host+":log"] = host + " " + r.Fault
		}
	}
	return alerts
}

// Blind names the alert of a witness that cannot do its work.
const Blind = Prefix + "witness"
