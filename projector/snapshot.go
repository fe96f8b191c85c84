package projector

import (
	"encoding/json"
	"fmt"
)

// Snapshot encodes the state. The log keeps one in each Pruned event, so the
// JSON names in this package are part of its format: add, but do not rename.
func (s *State) Snapshot() []byte {
	data, _ := json.Marshal(s) // it holds nothing that JSON cannot
	return data
}

// Restore is the inverse of Snapshot.
func Restore(snapshot []byte) (*State, error) {
	s := New()
	if err := json.Unmarshal(snapshot, s); err != nil {
		return nil, fmt.Errorf("cannot read the snapshot: %w", err)
	}
	return s, nil
}
