package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"sermo/cmd/internal/api"
	"sermo/config"
	"sermo/events"
	"sermo/executor"
	"sermo/executor/guard"
	"sermo/executor/plan"
	"sermo/signer/approval"
	"sermo/signer/journal"
)

// call is one call of the API.
type call struct {
	*http.Request
	caller
	w       http.ResponseWriter
	started bool // some of the answer has been sent
}

// handle serves one endpoint to callers who have at least the needed role.
func (d *daemon) handle(mux *http.ServeMux, pattern string, needed role, serve func(*call) error) {
	mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		c := &call{Request: r, w: w}
		err := d.followFiles(c)
		c.caller = identify(r.Context().Value(peerKey{}).(*unix.Ucred), d.executor.Config().Access)
		limited := c.role < operator && r.Method != http.MethodGet
		if r.Header.Get(api.RoleHeader) != "" {
			c.role = min(c.role, agent)
		}
		w.Header().Set("Content-Type", "application/json")
		if c.Agent = c.role < operator; c.role < needed {
			err = &api.Error{Status: http.StatusForbidden, Message: c.refusal(needed)}
		} else if err == nil && limited {
			err = d.allowances.serve(c, serve)
		} else if err == nil {
			err = serve(c)
		}
		if err == nil {
			return
		}
		if c.started {
			panic(http.ErrAbortHandler) // so that the caller cannot take a part for the whole
		}
		refusal := explain(err)
		w.WriteHeader(refusal.Status)
		_ = c.reply(refusal)
	})
}

// statuses gives the errors that callers act on their HTTP status.
var statuses = map[int][]error{
	http.StatusBadRequest:          {executor.ErrIDInUse, executor.ErrBadCall, plan.ErrInvalid, guard.ErrInvalid},
	http.StatusForbidden:           {plan.ErrForbidden, approval.ErrRefused},
	http.StatusNotFound:            {config.ErrNoService, plan.ErrNoPlan},
	http.StatusConflict:            {executor.ErrLocked, plan.ErrRefused, plan.ErrState},
	http.StatusGone:                {executor.ErrNotLocked},
	http.StatusTooManyRequests:     {executor.ErrBacklog},
	http.StatusServiceUnavailable:  {executor.ErrClosing},
	http.StatusInsufficientStorage: {journal.ErrFull},
}

func explain(err error) *api.Error {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal
	}
	refusal := &api.Error{Status: http.StatusInternalServerError, Message: events.Clip(err.Error())}
	if _, misconfigured := errors.AsType[*config.Error](err); misconfigured {
		refusal.Status = http.StatusUnprocessableEntity
	}
	for status, causes := range statuses {
		if slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) }) {
			refusal.Status = status
		}
	}
	return refusal
}

func badRequest(err error) error {
	if err == nil {
		return nil
	}
	return &api.Error{Status: http.StatusBadRequest, Message: err.Error()}
}

// decode reads the call's body, strictly. An empty one changes nothing.
func (c *call) decode(into any) error {
	_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(10 * time.Second))
	defer func() { _ = http.NewResponseController(c.w).SetReadDeadline(time.Time{}) }()
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.Body, maxBody)) // first, so that the deadline is the sender's alone
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(into)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return badRequest(fmt.Errorf("cannot read the call: %w", err))
	}
	return nil
}

// Write sends part of the answer.
func (c *call) Write(p []byte) (int, error) {
	c.started = true
	return c.w.Write(p)
}

func (c *call) reply(v any) error { return json.NewEncoder(c).Encode(v) }

func (c *call) flush() error { return http.NewResponseController(c.w).Flush() }

// following returns a context that ends when the caller leaves or the daemon does.
func (d *daemon) following(c *call) (context.Context, func()) {
	ctx, cancel := context.WithCancel(c.Context())
	stop := context.AfterFunc(d.serving, cancel)
	return ctx, func() { stop(); cancel() }
}
