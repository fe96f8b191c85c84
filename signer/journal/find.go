package journal

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"sermo/config"
	"sermo/events"
)

// Query selects events. The zero Query selects all but the checkpoints.
type Query struct {
	Request, Service string
	Types            []events.Type
	Since            time.Time
	Last             int // only the newest so many, if not zero
}

// Matches reports whether q selects the event, leaving Since and Last aside.
func (q Query) Matches(h *events.Head) bool {
	return (q.Request == "" || q.Request == string(h.Request)) &&
		(q.Service == "" || q.Service == string(h.Service)) &&
		(len(q.Types) == 0 && !h.Is(events.Checkpoint) || slices.ContainsFunc(q.Types, h.Is))
}

// keys returns the narrowest way into the index.
func (q Query) keys() []string {
	switch {
	case q.Request != "":
		return []string{q.Request}
	case q.Service != "":
		return []string{q.Service}
	}
	return config.Strings(q.Types)
}

// Find calls found with each line that q selects, oldest first. It returns the
// seq through which it looked, for a caller that wants to follow from there.
func (j *Journal) Find(q Query, found func(line []byte) error) (through uint64, err error) {
	segments := j.view()
	through = segments[len(segments)-1].last
	from, err := j.firstSince(segments, q.Since)
	if err != nil {
		return 0, err
	}
	segments = slices.DeleteFunc(segments, func(s segment) bool { return s.last < from })
	wanted := func(h *events.Head) bool { return h.Seq >= from && q.Matches(h) }
	if q.Last == 0 {
		return through, j.search(segments, q.keys(), false, wanted, found)
	}

	var newest [][]byte
	err = j.search(segments, q.keys(), true, wanted, func(line []byte) error {
		if newest = append(newest, bytes.Clone(line)); len(newest) == q.Last {
			return errEnough
		}
		return nil
	})
	for i := len(newest) - 1; i >= 0 && err == nil; i-- {
		err = found(newest[i])
	}
	return through, err
}

// errEnough ends a search early without failing it.
var errEnough = errors.New("enough")

func (j *Journal) search(segments []segment, keys []string, backward bool, wanted func(*events.Head) bool, found func([]byte) error) error {
	var f lineFile
	defer f.close()
	if backward {
		slices.Reverse(segments)
	}
	for _, s := range segments {
		offsets, err := j.offsets(&s, keys)
		if err == nil && len(offsets) > 0 {
			err = f.open(s.path)
		}
		if first, _ := j.Bounds(); s.last < first { // pruned meanwhile
			continue
		} else if err != nil {
			return err
		}
		if backward {
			slices.Reverse(offsets)
		}
		var block []byte // whole lines, read at start
		var start int64
		for _, offset := range offsets {
			if at := int64(offset); at < start || at >= start+int64(len(block)) {
				if block, err = f.at(at, s.size, 4096); err != nil {
					return err
				}
				start = at
			}
			line, _, _ := bytes.Cut(block[int64(offset)-start:], []byte{'\n'})
			var h events.Head
			if err = events.Peek(line, &h); err != nil {
				err = fmt.Errorf("cannot read %s: it was changed at byte %d", s.path, offset)
			} else if wanted(&h) {
				err = found(line)
			}
			if errors.Is(err, errEnough) {
				return nil
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// firstSince returns the seq of the first event at or after t.
func (j *Journal) firstSince(segments []segment, t time.Time) (uint64, error) {
	if t.IsZero() {
		return 0, nil
	}
	first := segments[len(segments)-1].last + 1
	recent := slices.DeleteFunc(slices.Clone(segments), func(s segment) bool { return s.newest.Before(t) })
	err := j.search(recent, nil, false, func(h *events.Head) bool {
		if !h.When().Before(t) {
			first = h.Seq
		}
		return first == h.Seq
	}, func([]byte) error { return errEnough })
	return first, err
}
