package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Error is a mistake in a file.
type Error struct {
	File string
	Line int    // 0 if it concerns the whole file
	Key  string // such as services.api.stop
	Err  error
}

func (e *Error) Error() string {
	where := e.File
	if e.Line > 0 {
		where += fmt.Sprint(":", e.Line)
	}
	if e.Key != "" {
		where += ": " + e.Key
	}
	return where + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// At makes an error from a validate method point at a key below its value.
func At(err error, keys ...string) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*belowError](err); ok {
		return &belowError{inner.error, slices.Concat(keys, inner.keys)}
	}
	return &belowError{err, keys}
}

type belowError struct {
	error
	keys []string
}

// OneOf returns an error with the nearest right name unless got is among names.
func OneOf(noun, got string, names []string) error {
	if slices.Contains(names, got) {
		return nil
	}
	nearest, least := "", max(2, len(got)/3)+1
	for _, name := range names {
		if d := distance(strings.ToLower(got), strings.ToLower(name)); d < least {
			nearest, least = name, d
		}
	}
	switch {
	case nearest != "":
		return fmt.Errorf("unknown %s %q; did you mean %q?", noun, got, nearest)
	case len(names) == 0 || len(names) > 30:
		return fmt.Errorf("unknown %s %q", noun, got)
	}
	return fmt.Errorf("unknown %s %q; choose from %s", noun, got, strings.Join(names, ", "))
}

// distance counts the edits from a to b. Swapping two letters is one.
func distance(a, b string) int {
	if len(a) > 2*len(b)+2 {
		return len(a) // too far to matter, and a may be huge
	}
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + d[i-2][j-2]
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}

// Strings converts a list of names to plain strings.
func Strings[S ~string](names []S) []string {
	out := make([]string, len(names))
	for i, name := range names {
		out[i] = string(name)
	}
	return out
}

// choice is a key and whether it was given.
type choice struct {
	key string
	set bool
}

func chosen(choices ...choice) (keys []string) {
	for _, c := range choices {
		if c.set {
			keys = append(keys, c.key)
		}
	}
	return keys
}

func exactlyOne(keys []string, advice string) error {
	switch len(keys) {
	case 0:
		return errors.New(advice)
	case 1:
		return nil
	}
	return At(fmt.Errorf("%s cannot go with %s; %s", keys[1], keys[0], advice), keys[1])
}

func required(choices ...choice) error {
	for _, c := range choices {
		if !c.set {
			return fmt.Errorf("%s is required and cannot be empty", c.key)
		}
	}
	return nil
}

// CheckName accepts the names that services, locks, checks and rules may have.
// They become parts of file names and subjects.
func CheckName(name string) error {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if name == "" || len(name) > 100 || !strings.Contains(alphanumeric, name[:1]) || strings.Trim(name, alphanumeric+"_.@-") != "" {
		return fmt.Errorf("%q is not a valid name: start with a letter or digit, and use up to 100 of those and _ . @ -", name)
	}
	return nil
}
