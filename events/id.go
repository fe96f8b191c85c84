package events

import (
	"crypto/rand"
	"fmt"

	"github.com/oklog/ulid/v2"
)

var entropy = &ulid.LockedMonotonicReader{MonotonicReader: ulid.Monotonic(rand.Reader, 0)}

// NewID returns a ULID that sorts after all that this process made before.
func NewID() string { return ulid.MustNew(ulid.Now(), entropy).String() }

// ParseID returns the one spelling of a ULID that the log uses.
func ParseID(text string) (string, error) {
	id, err := ulid.ParseStrict(text)
	if err != nil {
		return "", fmt.Errorf("%q is not a ULID such as 01JGJ8ZQ5N7V3K9W2X4Y6A8B0C", text)
	}
	return id.String(), nil
}
