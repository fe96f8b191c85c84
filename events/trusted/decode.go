// Package trusted decodes the lines that this daemon wrote itself, over
// twice as fast as events.Decode. It is apart so that the thin client, and with
// it the verifier, keeps to the standard library's decoder.
package trusted

import (
	"fmt"

	"github.com/segmentio/encoding/json"

	"sermo/events"
)

// Decode parses one line of the log.
func Decode(line []byte) (*events.Event, error) { return decode(line, 0) }

// Adopt is Decode for a line that nobody will change, since the event keeps parts of it.
func Adopt(line []byte) (*events.Event, error) { return decode(line, json.DontCopyString) }

func decode(line []byte, flags json.ParseFlags) (*events.Event, error) {
	e := new(events.Event)
	rest, err := json.Parse(line, e, flags)
	if err == nil && len(rest) > 0 {
		err = events.ErrMalformed
	}
	if err != nil {
		return nil, fmt.Errorf("cannot decode event: %w", err)
	}
	return e, nil
}
