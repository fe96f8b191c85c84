package events

import (
	"bytes"
	"errors"
)

// Head holds the fields that place an event in the log, as slices of its line.
type Head struct {
	Seq                            uint64
	Type, Request, Service, Action []byte
	Approved, Result               []byte // Approved is "true", "false" or empty
}

// Is reports whether the event has type t.
func (h *Head) Is(t Type) bool { return string(h.Type) == string(t) }

// ErrMalformed is Peek's answer to a line that is not an event.
var ErrMalformed = errors.New("not a well-formed event")

// Peek fills h from line without decoding the rest, some twenty times faster
// than Decode, for the readers that must get through a whole log.
//
// It checks the structure of the object but not every value in it. So that no
// JSON parser can read a head differently, it refuses a head field that is
// repeated or escaped, and any key that is escaped.
func Peek(line []byte, h *Head) error {
	*h = Head{}
	var seq []byte
	i := skipSpace(line, 0)
	for separator := byte('{'); i < len(line) && line[i] == separator; separator = ',' {
		key, value, next := member(line, i+1)
		if next < 0 {
			return ErrMalformed
		}
		i = next
		var field *[]byte
		quoted := true
		switch string(key) {
		case "seq":
			field, quoted = &seq, false
		case "approved":
			field, quoted = &h.Approved, false
		case "type":
			field = &h.Type
		case "request":
			field = &h.Request
		case "service":
			field = &h.Service
		case "action":
			field = &h.Action
		case "result":
			field = &h.Result
		default:
			continue
		}
		if *field != nil || quoted != (value[0] == '"') || bytes.IndexByte(value, '\\') >= 0 {
			return ErrMalformed
		}
		if quoted {
			value = value[1 : len(value)-1]
		}
		*field = value
	}
	h.Seq = number(seq)
	if i != len(line)-1 || line[i] != '}' || h.Seq == 0 || len(h.Type) == 0 {
		return ErrMalformed
	}
	return nil
}

// member reads `"key": value` at i. It returns the index of the separator that
// follows, or -1.
func member(b []byte, i int) (key, value []byte, next int) {
	i = skipSpace(b, i)
	if i >= len(b) || b[i] != '"' {
		return nil, nil, -1
	}
	end := i + 1
	for end < len(b) && b[end] != '"' && b[end] != '\\' {
		end++
	}
	colon := skipSpace(b, end+1)
	if colon >= len(b) || b[end] != '"' || b[colon] != ':' {
		return nil, nil, -1
	}
	start := skipSpace(b, colon+1)
	stop := endOfValue(b, start)
	if stop <= start {
		return nil, nil, -1
	}
	return b[i+1 : end], b[start:stop], skipSpace(b, stop)
}

func endOfValue(b []byte, i int) int {
	for depth := 0; i < len(b); i++ {
		switch b[i] {
		case '"':
			if i = closingQuote(b, i); i < 0 {
				return -1
			}
			if depth == 0 {
				return i + 1
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth < 0 {
				return i
			}
		case ',', ' ':
			if depth == 0 {
				return i
			}
		}
	}
	return -1
}

func closingQuote(b []byte, i int) int {
	for {
		n := bytes.IndexByte(b[i+1:], '"')
		if n < 0 {
			return -1
		}
		i += 1 + n
		slashes := 0
		for b[i-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return i
		}
	}
}

func skipSpace(b []byte, i int) int {
	for i < len(b) && b[i] == ' ' {
		i++
	}
	return i
}

// number returns the value of a run of digits, or 0 for anything else.
func number(digits []byte) (n uint64) {
	for i, c := range digits {
		if c < '0' || c > '9' || i >= 18 || digits[0] == '0' {
			return 0
		}
		n = n*10 + uint64(c-'0')
	}
	return n
}
