// Package trusted decodes the lines that this daemon wrote itself, about five
// times as fast as events.Decode. It is apart so that the thin client, and with
// it the verifier, keeps to the standard library's decoder.
package trusted

import (
	"fmt"

	"github.com/segmentio/encoding/json"

	"sermo/events"
)

// Decode parses one line of the log.
func Decode(line []byte) (*events.Event, error) {
	e := new(events.Event)
	if err := json.Unmarshal(line, e); err != nil {
		return nil, fmt.Errorf("cannot decode event: %w", err)
	}
	return e, nil
}
