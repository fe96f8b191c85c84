package sink

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"sermo/events"
)

// recalled is how many events before its cursor a route is shown.
const recalled = 100_000

// sealedSince returns the sealed log of that origin, if there is one, and those sealed after it.
func (s *sink) sealedSince(origin string) []events.Log {
	if origin == "" || origin == s.log.Origin() {
		return nil
	}
	sealed := s.log.Sealed()
	if i := slices.IndexFunc(sealed, func(log events.Log) bool { return log.Origin() == origin }); i >= 0 {
		return sealed[i:]
	}
	slog.Warn("a sink's place is in a log that is gone, so it starts at the present one", "sink", s.name, "log", origin)
	return nil
}

// source returns the log that the cursor is in.
func (s *sink) source() events.Log {
	if len(s.sealed) > 0 {
		return s.sealed[0]
	}
	return s.log
}

// errSealedEnd ends an attempt that has sent all there is of a sealed log.
var errSealedEnd = errors.New("the sealed log ends")

// leaveSealed moves the cursor from the end of a sealed log to the start of its successor.
func (a *attempt) leaveSealed(ctx context.Context) error {
	_, last := a.source().Bounds()
	if err := a.passOver(ctx, last); err != nil {
		return err
	}
	a.update(func() {
		a.sealed = a.sealed[1:]
		a.cursor.Origin, a.cursor.Seq = a.source().Origin(), a.start(false)
	})
	return errSealedEnd
}
