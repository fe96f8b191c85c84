package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"sermo/events"
	"sermo/events/trusted"
)

// attempt is a sink's work from its cursor to its next failure.
type attempt struct {
	*sink
	route
	filter filter
	reader events.Reader
	sent   uint64 // seq of the last event dealt with
	stamp  events.Event

	buf      []byte
	batch    []*entry
	messages [][]byte // one for each in batch
}

func (s *sink) attempt(ctx context.Context) (err error) {
	a := &attempt{sink: s, filter: newFilter(s.spec), sent: s.cursor.Seq}
	if a.route, err = s.open(); err != nil {
		return err
	}
	defer a.close()
	a.maxSize = cmp.Or(int(s.spec.MaxSize), a.maxSize)
	back := uint64(1) // since a checkpoint takes its time from the event before it
	if a.recall != nil {
		back = recalled
	}
	if a.reader, err = s.source().Read(a.sent - min(a.sent, back)); err != nil {
		return err
	}
	defer a.reader.Close()
	for size := firstRound; ; size = min(2*size, largestRound) {
		if err := a.round(ctx, size); errors.Is(err, errSealedEnd) {
			return a.leaveSealed(ctx)
		} else if err != nil {
			return err
		}
		if s.replaced() || s.stopped.Err() != nil && !a.behind(0) {
			return nil
		}
	}
}

// behind reports whether more than so many events wait to be sent.
func (a *attempt) behind(by uint64) bool {
	_, last := a.source().Bounds()
	return a.sent+by < last
}

// round waits for events, sends what comes within roundTime and size, and moves
// the cursor past them. The end of a backlog ends it early.
func (a *attempt) round(ctx context.Context, size int) error {
	var due time.Time
	catchingUp := a.behind(backlog)
	for waiting := a.stopped; size > 0 && (due.IsZero() || time.Now().Before(due)); {
		until := waiting
		if a.behind(0) {
			until = ctx
		} else if catchingUp {
			break
		}
		block, err := a.reader.Next(until)
		if a.replaced() || err != nil && until.Err() != nil {
			break
		}
		if err == nil {
			err = a.forward(ctx, block)
		} else if len(a.sealed) > 0 && errors.Is(err, io.EOF) {
			err = errSealedEnd
		}
		if err != nil {
			return err
		}
		if size -= len(block); due.IsZero() {
			var cancel context.CancelFunc
			due = time.Now().Add(roundTime)
			waiting, cancel = context.WithDeadline(waiting, due)
			defer cancel()
		}
	}
	if err := a.ask(func() error { return a.settle(ctx) }); err != nil {
		return err
	}
	a.confirm(a.sent)
	a.save()
	return ctx.Err()
}

// forward sends the events of a block that pass the filter.
func (a *attempt) forward(ctx context.Context, block []byte) error {
	for line := range events.Lines(block) {
		e, err := a.read(line)
		if err != nil && len(a.sealed) == 0 {
			return fmt.Errorf("cannot read the log after event %d: %w; run sermo verify-audit", a.sent, err)
		}
		if err != nil {
			continue
		}
		if e.Seq <= a.sent {
			if a.recall != nil {
				a.recall(e)
			}
			continue
		}
		if e.Seq > a.sent+1 {
			if err := a.passOver(ctx, e.Seq-1); err != nil {
				return err
			}
		}
		if a.sent = e.Seq; a.filter.passes(e) {
			err = a.add(e)
		}
		if err == nil && len(a.batch) >= a.maxBatch {
			err = a.flush(ctx)
		}
		if err != nil {
			return err
		}
	}
	return a.flush(ctx)
}

// passOver settles what was sent, and moves the cursor on through events that the log has lost.
func (a *attempt) passOver(ctx context.Context, through uint64) error {
	why := "were pruned while the sink was not configured"
	if len(a.sealed) > 0 {
		why = "are missing from the sealed log " + a.cursor.Origin
	} else if first, _ := a.log.Bounds(); through >= first {
		return fmt.Errorf("cannot read the log: event %d follows %d; run sermo verify-audit", through+1, a.sent)
	}
	if err := a.flush(ctx); err != nil {
		return err
	}
	if err := a.ask(func() error { return a.settle(ctx) }); err != nil {
		return err
	}
	if through > a.sent {
		a.lose(through-a.sent, fmt.Sprintf("events %d to %d %s", a.sent+1, through, why))
		a.sent = through
	}
	a.confirm(a.sent)
	return nil
}

func (a *attempt) read(line []byte) (*entry, error) {
	e, err := trusted.Decode(line)
	if err != nil {
		return nil, err
	}
	if e.Type == events.Checkpoint {
		e.Moment, e.Host, e.Version = a.stamp.Moment, a.stamp.Host, a.stamp.Version
	}
	a.stamp.Moment, a.stamp.Host, a.stamp.Version = e.Moment, e.Host, e.Version
	return &entry{Event: e, line: line, origin: a.cursor.Origin, severity: severityOf(e)}, nil
}

// add puts an event in the batch, in parts if it is too large.
func (a *attempt) add(e *entry) (err error) {
	start := len(a.buf)
	if a.buf, err = a.encode(a.buf, e); err != nil || len(a.buf) == start {
		return err
	}
	if len(a.buf)-start <= a.maxSize || e.whole != nil {
		a.batch, a.messages = append(a.batch, e), append(a.messages, a.buf[start:])
		return nil
	}
	a.buf = a.buf[:start]
	parts, err := a.split(e.standIn("over the sink's max_size", a.maxSize/32), a.maxSize)
	for _, part := range parts {
		err = cmp.Or(err, a.add(part))
	}
	return err
}

// smallestPart is how much of a line, in base64, a part carries however small a message has to be.
const smallestPart = 256

// split returns the copies of a stand-in that carry its event in messages of the given size.
func (a *attempt) split(standIn *entry, size int) ([]*entry, error) {
	if a.derived {
		return []*entry{standIn}, nil
	}
	empty, err := a.encode(nil, standIn)
	const partFields = 64
	return standIn.parts(max(smallestPart, size-len(empty)-partFields) / 4 * 3), err
}

func (a *attempt) flush(ctx context.Context) error {
	for batch, messages := a.batch, a.messages; len(batch) > 0; {
		n := min(len(batch), a.maxBatch)
		if err := a.deliver(ctx, batch[:n], messages[:n]); err != nil {
			return err
		}
		batch, messages = batch[n:], messages[n:]
	}
	clear(a.batch)
	clear(a.messages)
	if a.buf, a.batch, a.messages = a.buf[:0], a.batch[:0], a.messages[:0]; cap(a.buf) > 2<<20 {
		a.buf = nil
	}
	if a.acknowledged && a.sent > a.cursor.Seq {
		a.confirm(a.sent)
	}
	return nil
}

func (a *attempt) offer(ctx context.Context, messages ...[]byte) error {
	return a.ask(func() error { return a.send(ctx, messages) })
}

// deliver sends a batch. If the receiver objects to what is in it, halving finds
// the event at fault, which then goes in parts.
func (a *attempt) deliver(ctx context.Context, batch []*entry, messages [][]byte) error {
	for len(batch) > 0 && batch[0].Seq <= a.cursor.Seq { // the rest of an event that went in smaller parts
		batch, messages = batch[1:], messages[1:]
	}
	if len(batch) == 0 {
		return nil
	}
	err, first, last := a.offer(ctx, messages...), batch[0], batch[len(batch)-1]
	if refusal, ok := errors.AsType[*refusal](err); ok {
		switch half := len(batch) / 2; {
		case refusal.dropped > 0:
			a.lose(refusal.dropped, fmt.Sprintf("among events %d to %d, %v", first.Seq, last.Seq, refusal))
			err = nil
		case refusal.ofContent && half > 0:
			if err := a.deliver(ctx, batch[:half], messages[:half]); err != nil {
				return err
			}
			return a.deliver(ctx, batch[half:], messages[half:])
		case refusal.ofContent:
			return a.deliverRejected(ctx, cmp.Or(first.whole, first), len(messages[0]), refusal)
		}
	}
	if err != nil {
		return err
	}
	for _, e := range batch {
		a.countStandIn(e, "it is over the sink's max_size")
	}
	if a.acknowledged && last.part < last.of {
		a.confirm(last.Seq - 1)
	} else if a.acknowledged {
		a.confirm(last.Seq)
	}
	return nil
}

// deliverRejected sends an event in parts, which show no outside text, and halves their size until they are taken.
// A receiver that refuses even the smallest has something else wrong with it, so nothing is skipped.
func (a *attempt) deliverRejected(ctx context.Context, e *entry, size int, why *refusal) error {
	standIn := e.standIn("the receiver rejected it", 0)
	parts, err := a.split(standIn, size)
	for _, part := range parts {
		var message []byte
		if err == nil {
			message, err = a.encode(nil, part)
		}
		if err == nil {
			err = a.offer(ctx, message)
		}
	}
	if again, ok := errors.AsType[*refusal](err); ok && again.ofContent && size > smallestPart && !a.derived {
		return a.deliverRejected(ctx, e, size/2, why)
	}
	if err != nil {
		return fmt.Errorf("event %d: %w", e.Seq, err)
	}
	slog.Warn("a sink's receiver rejected an event, and took what stands in for it", "sink", a.name, "seq", e.Seq, "cause", why)
	a.countStandIn(standIn, why.text)
	a.confirm(e.Seq)
	return nil
}

// countStandIn records a loss if e stands in for an event that no parts carry.
func (a *attempt) countStandIn(e *entry, why string) {
	if a.derived && e.whole != nil {
		a.lose(1, fmt.Sprintf("a stand-in went for event %d: %s", e.Seq, why))
	}
}
