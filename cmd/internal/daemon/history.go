package daemon

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"sermo/config"
	"sermo/events"
	"sermo/projector"
	"sermo/signer/journal"
)

// maxLast bounds the events that one call may have the daemon hold in memory.
const maxLast = 100_000

// tail reads the parameters that events and logs share.
func (c *call) tail() (last int, follow bool, err error) {
	query := c.URL.Query()
	last, err = strconv.Atoi(cmp.Or(query.Get("last"), "0"))
	if err != nil || last < 0 || last > maxLast {
		return 0, false, badRequest(fmt.Errorf("last is a number up to %d, or 0 for all", maxLast))
	}
	follow, err = strconv.ParseBool(cmp.Or(query.Get("follow"), "false"))
	return last, follow, badRequest(err)
}

func (d *daemon) query(c *call) (q journal.Query, err error) {
	values := c.URL.Query()
	for _, name := range values["type"] {
		if err := config.OneOf("event type", name, config.Strings(events.Types)); err != nil {
			return q, badRequest(err)
		}
		q.Types = append(q.Types, events.Type(name))
	}
	if id := values.Get("request"); id != "" {
		if q.Request, err = events.ParseID(id); err != nil {
			return q, badRequest(err)
		}
	}
	if since := values.Get("since"); since != "" {
		if q.Since, err = time.Parse(time.RFC3339Nano, since); err != nil {
			return q, badRequest(err)
		}
	}
	if name := values.Get("service"); name != "" {
		q.Service, err = d.knownService(name)
	}
	return q, err
}

// knownService accepts a service that is in the configuration, or once was.
func (d *daemon) knownService(name string) (string, error) {
	var logged bool
	d.executor.View(func(s *projector.State) { logged = s.Services[name] != nil })
	if logged {
		return name, nil
	}
	return d.executor.Resolve(name)
}

// events sends the stored lines, so that what a caller keeps can be verified.
func (d *daemon) events(c *call) error {
	q, err := d.query(c)
	if err != nil {
		return err
	}
	var follow bool
	if q.Last, follow, err = c.tail(); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/x-ndjson")
	out := bufio.NewWriterSize(c, 32<<10)
	send := func(line []byte) error {
		if c.Agent && isOthersCommand(line, c.UID) {
			return nil
		}
		_, _ = out.Write(line)
		return out.WriteByte('\n')
	}
	through, err := d.journal.Find(q, send)
	if err != nil || !follow {
		return errors.Join(err, out.Flush())
	}

	reader, err := d.journal.Read(through)
	if err != nil {
		return err
	}
	defer reader.Close()
	ctx, done := d.following(c)
	defer done()
	for c.started = true; ; {
		if err := errors.Join(out.Flush(), c.flush()); err != nil {
			return err
		}
		block, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		var h events.Head
		for line := range events.Lines(block) {
			if events.Peek(line, &h) == nil && q.Matches(&h) {
				_ = send(line) // the next flush reports a failure
			}
		}
	}
}

// isOthersCommand reports whether line records what another user typed, which may
// hold a secret of no known shape.
func isOthersCommand(line []byte, uid uint32) bool {
	var h events.Head
	if events.Peek(line, &h) == nil && !h.Is(events.Decision) {
		return false
	}
	e, err := events.Decode(line)
	return err != nil || e.Actor == nil || e.Actor.UID != uid
}

// flushing sends each write at once.
type flushing struct{ *call }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.call.Write(p)
	return n, errors.Join(err, f.flush())
}

func (d *daemon) logs(c *call) error {
	name, err := d.knownService(c.PathValue("service"))
	if err != nil {
		return err
	}
	if spec, _ := d.executor.Config().Service(name); spec != nil && spec.Unit != "" {
		return badRequest(fmt.Errorf("systemd keeps the output of %s; see journalctl --unit %s", name, spec.Unit))
	}
	last, follow, err := c.tail()
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/octet-stream")
	ctx, done := d.following(c)
	defer done()
	log := d.executor.Logs().Log(name)
	return cmp.Or(log.Copy(ctx, flushing{c}, log.Back(last), follow), ctx.Err())
}
