package sink

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"sermo/config/hostfile"
	"sermo/events"
)

// cursor is a sink's place in a log, as it is kept on disk.
type cursor struct {
	Origin string `json:"origin"`
	Seq    uint64 `json:"seq"` // the receiver has everything through this

	Lost     uint64    `json:"lost,omitempty"`
	LastLoss string    `json:"last_loss,omitempty"`
	LostAt   time.Time `json:"lost_at,omitzero"`
}

const (
	slowAnswer = 3 * time.Second    // status mentions a receiver that takes longer
	lossShown  = 7 * 24 * time.Hour // and a loss for this long
)

// progress is what a sink has achieved, and what stands in its way. Only the
// sink changes it.
type progress struct {
	name, path string
	saved      cursor

	mu      sync.Mutex
	cursor  cursor
	sealed  []events.Log // still to be sent, the cursor's first
	failure error        // of the last attempt
	unsaved error        // why the cursor is not on disk
	asked   time.Time    // since when the receiver has owed an answer
}

func (p *progress) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

// resume finds the sink's place. Whenever that is in doubt, it is the start of
// the log: a receiver can drop repeats, but cannot ask for what it missed.
func (s *sink) resume() {
	var c cursor
	text, err := os.ReadFile(s.path)
	if err == nil {
		err = json.Unmarshal(text, &c)
	}
	s.saved = c
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("cannot read a sink's cursor, so it starts again", "sink", s.name, "cause", err)
	}
	sealed := s.sealedSince(c.Origin)
	s.update(func() { s.sealed = sealed })
	origin := s.source().Origin()
	_, last := s.source().Bounds()
	if len(sealed) > 0 { // it may have been cut back, and can grow no more
		c.Seq = min(c.Seq, last)
	}
	if c.Origin == origin && c.Seq > last {
		slog.Warn("a sink's cursor is past the end of the log, so it starts again", "sink", s.name, "seq", c.Seq, "end", last)
	}
	if err != nil || c.Origin != origin || c.Seq > last {
		c.Origin, c.Seq = origin, s.start(errors.Is(err, fs.ErrNotExist))
	} else {
		c.Seq = max(c.Seq, s.copiedThrough())
	}
	s.update(func() { s.cursor = c })
}

// start returns the seq after which a sink with no place in this log begins.
// Nobody wants old alerts, so a new webhook begins where it was configured.
func (s *sink) start(isNew bool) uint64 {
	first, _ := s.source().Bounds()
	if isNew && s.spec.IsWebhook() {
		if seq, err := s.log.Configured(); err == nil {
			first = max(first, seq)
		}
	}
	return first - 1
}

// confirm records that the receiver has everything through seq.
func (p *progress) confirm(seq uint64) {
	if p.failure != nil {
		slog.Info("a sink delivers again", "sink", p.name)
	}
	p.update(func() { p.cursor.Seq, p.failure = seq, nil })
}

// fail records why an attempt ended. Only the first of a row is logged.
func (p *progress) fail(cause error) {
	if p.failure == nil {
		slog.Warn("a sink cannot deliver, and will keep trying", "sink", p.name, "cause", cause)
	}
	p.update(func() { p.failure = cause })
}

// lose records that n events will never reach the receiver whole.
func (p *progress) lose(n uint64, why string) {
	slog.Error("a sink's receiver is missing events", "sink", p.name, "events", n, "cause", why)
	p.update(func() { p.cursor.Lost, p.cursor.LastLoss, p.cursor.LostAt = p.cursor.Lost+n, why, time.Now().UTC() })
}

// ask runs one exchange with the receiver, during which status shows the wait.
func (p *progress) ask(exchange func() error) error {
	p.update(func() { p.asked = time.Now() })
	defer p.update(func() { p.asked = time.Time{} })
	return exchange()
}

// save stores the cursor if it has moved. Delivery goes on if that fails, at the
// price of repeats after a restart.
func (p *progress) save() {
	if p.cursor == p.saved {
		return
	}
	text, _ := json.Marshal(p.cursor) // it holds nothing that JSON cannot
	err := hostfile.WritePrivate(p.path, append(text, '\n'))
	if err == nil {
		p.saved = p.cursor
	}
	p.update(func() { p.unsaved = err })
}

func (s *sink) status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	var problems []string
	if s.failure != nil {
		problems = append(problems, s.failure.Error())
	} else if wait := time.Since(s.asked); !s.asked.IsZero() && wait > slowAnswer {
		problems = append(problems, "the receiver has not answered for "+events.Span(wait))
	}
	if s.unsaved != nil {
		problems = append(problems, "cannot save its place: "+s.unsaved.Error())
	}
	c, failing := s.cursor, problems != nil
	if age := time.Since(c.LostAt); age < lossShown {
		problems = append(problems, fmt.Sprintf("%s not delivered whole, the last %s ago: %s", events.Count(c.Lost, "event"), events.Span(max(0, age)), c.LastLoss))
	}
	_, total := s.log.Bounds()
	delivered := c.Seq
	for _, log := range s.sealed {
		_, last := log.Bounds()
		total, delivered = total+last, 0
	}
	return Status{Name: s.name, Delivered: delivered, Lag: total - min(c.Seq, total), Lost: c.Lost, Failing: failing, Problem: strings.Join(problems, "; ")}
}
