package events

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Args are a capability's arguments. Each is a single value, kept as its text so
// that it is shown, hashed and run in one spelling.
type Args map[string]string

// UnmarshalJSON takes strings, numbers and booleans.
func (a *Args) UnmarshalJSON(data []byte) error {
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil {
		return fmt.Errorf("arguments are an object of names and values: %w", err)
	}
	*a = Args{}
	for name, value := range raw {
		text := string(value)
		if text == "null" { // as models write an argument that they leave out
			continue
		}
		if bytes.ContainsAny(value[:1], "{[") || value[0] == '"' && json.Unmarshal(value, &text) != nil {
			return fmt.Errorf("argument %q is not a string, a number or a boolean", name)
		}
		(*a)[name] = text
	}
	return nil
}

// String shows the arguments exactly: NAME="VALUE" ..., in order of name.
func (a Args) String() string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(a)) {
		words = append(words, name+"="+strconv.Quote(a[name]))
	}
	return strings.Join(words, " ")
}

// Tier is how much harm a capability can do.
type Tier string

// The tiers, from least to most.
const (
	TierRead   Tier = "read"
	TierLow    Tier = "low"
	TierMedium Tier = "medium"
	TierHigh   Tier = "high"
)

// Tiers lists every tier, from least to most.
var Tiers = []Tier{TierRead, TierLow, TierMedium, TierHigh}

// Preview is what a call would do, worked out from the host as it is.
type Preview struct {
	Summary string   `json:"summary"`
	Items   []string `json:"items,omitempty"` // the first of what it would touch
	Count   int      `json:"count,omitempty"` // of all of them
	// Manifest is the SHA-256 of the whole list, beyond which the call touches nothing.
	Manifest string `json:"manifest,omitempty"`
	Undo     string `json:"undo,omitempty"` // how it would be undone; empty if it cannot be
}

// Sandbox is what the kernel enforced on a capability.
type Sandbox struct {
	Landlock   int      `json:"landlock_abi"` // 0 if writes were not confined
	Writable   []string `json:"writable,omitempty"`
	Seccomp    bool     `json:"seccomp"`
	Network    bool     `json:"network"` // it was allowed
	NoNewPrivs bool     `json:"no_new_privs"`
}
