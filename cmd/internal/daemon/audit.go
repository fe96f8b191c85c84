package daemon

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"sermo/cmd/internal/api"
	"sermo/events"
	"sermo/signer/journal"
	"sermo/signer/verify"
)

func (d *daemon) checkpoint(c *call) error {
	head, _ := d.journal.Head()
	return c.reply(api.Checkpoint{Origin: head.Origin, Size: head.Size, Note: head.Note})
}

func (d *daemon) proof(c *call) error {
	id, err := events.ParseID(c.PathValue("request"))
	if err != nil {
		return badRequest(err)
	}
	var lines [][]byte
	if _, err := d.journal.Find(journal.Query{Request: id}, func(line []byte) error {
		lines = append(lines, bytes.Clone(line))
		return nil
	}); err != nil {
		return err
	}
	if lines == nil {
		return &api.Error{Status: http.StatusGone, Message: "the log has no request " + id + "; sermo events lists those that it has"}
	}
	head, key := d.journal.Head()
	proof, err := verify.Prove(d.executor.Config().Paths.Journal(), key, head, id, lines)
	if errors.Is(err, verify.ErrPruned) {
		return &api.Error{Status: http.StatusGone, Message: "cannot prove " + id + ": " + err.Error()}
	} else if err != nil {
		return fmt.Errorf("cannot prove anything from a log that does not verify: %w", err)
	}
	return c.reply(proof)
}

func (d *daemon) rotate(c *call) error {
	e, err := d.journal.Rotate(&c.Actor)
	if err != nil {
		return err
	}
	return c.reply(e)
}
