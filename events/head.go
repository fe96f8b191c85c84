package events

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"time"
	"unicode/utf8"
)

// Head holds the fields that place an event in the log, as slices of its line.
type Head struct {
	Seq                            uint64
	Type, Request, Service, Action []byte
	Approved, Result               []byte // Approved is "true", "false" or empty
	Time                           []byte
	Planned                        bool // it may name a plan, or have one as its source

	digits []byte // of Seq
}

// Is reports whether the event has type t.
func (h *Head) Is(t Type) bool { return string(h.Type) == string(t) }

// When returns the event's time, which for a checkpoint is zero.
func (h *Head) When() (t time.Time) {
	if len(h.Time) > 0 {
		_ = t.UnmarshalText(h.Time) // it stays zero
	}
	return t
}

// ErrMalformed is Peek's answer to a line that is not an event.
var ErrMalformed = errors.New("not a well-formed event")

// Peek fills h from line without decoding the rest, many times faster than
// Decode, for the readers that must get through a whole log.
//
// It checks the structure of the object but not every value in it. So that no
// JSON parser can read a head differently, it refuses a head field that is
// repeated or escaped, and a key with anything but a to z, digits and "_".
func Peek(line []byte, h *Head) error { return peek(line, h, false, nil) }

// PeekStart is Peek for seq, type, request and service alone, in a line that the
// journal has written and so begins with those. It does not look at the rest.
func PeekStart(line []byte, h *Head) error { return peek(line, h, true, nil) }

// peek tells s, unless that is nil, of each value that may be another in a line of its shape.
func peek(line []byte, h *Head, onlyStart bool, s *shape) error {
	*h = Head{}
	i := skipSpace(line, 0)
	for separator := byte('{'); i < len(line) && line[i] == separator; separator = ',' {
		key, start := readKey(line, skipSpace(line, i+1))
		end, plain := endOfValue(line, start)
		if end <= start {
			return ErrMalformed
		}
		i = skipSpace(line, end)
		if s != nil && string(key) != "source" {
			s.loosen(start, end)
		}
		var field *[]byte
		quoted := true
		switch string(key) {
		case "seq":
			field, quoted = &h.digits, false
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
		case "time":
			field = &h.Time
		case "plan":
			h.Planned = true
			continue
		case "source":
			h.Planned = h.Planned || !plain || string(line[start:end]) == `"`+string(Plan)+`"`
			continue
		default:
			continue
		}
		if *field != nil || quoted != (line[start] == '"') {
			return ErrMalformed
		}
		if quoted {
			start, end = start+1, end-1
		}
		if *field = line[start:end]; !plain && (bytes.IndexByte(*field, '\\') >= 0 || !utf8.Valid(*field)) {
			return ErrMalformed
		}
		if onlyStart && field == &h.Service {
			h.Seq = number(h.digits)
			return nil
		}
	}
	h.Seq = number(h.digits)
	if i != len(line)-1 || line[i] != '}' || h.Seq == 0 || len(h.Type) == 0 ||
		h.Approved != nil && string(h.Approved) != "true" && string(h.Approved) != "false" {
		return ErrMalformed
	}
	return nil
}

// readKey reads `"key":` at i. It returns where the value starts, or len(b).
func readKey(b []byte, i int) (key []byte, value int) {
	if i >= len(b) || b[i] != '"' {
		return nil, len(b)
	}
	end := i + 1
	for end < len(b) && (b[end]-'a' < 26 || b[end] == '_' || b[end]-'0' < 10) {
		end++
	}
	colon := skipSpace(b, end+1)
	if colon >= len(b) || b[end] != '"' || b[colon] != ':' {
		return nil, len(b)
	}
	return b[i+1 : end], skipSpace(b, colon+1)
}

// endOfValue returns the index after the value at i, or -1. A string is plain if
// it is ASCII with no escapes.
func endOfValue(b []byte, i int) (end int, plain bool) {
	for depth := 0; i < len(b); i++ {
		switch b[i] {
		case '"':
			for i, plain = nextSpecial(b, i+1), true; i < len(b) && b[i] != '"'; i = nextSpecial(b, i+1) {
				if plain = false; b[i] == '\\' {
					i++
				}
			}
			if depth == 0 && i < len(b) {
				return i + 1, plain
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth < 0 {
				return i, true
			}
		case ',', ' ':
			if depth == 0 {
				return i, true
			}
		}
	}
	return -1, false
}

// nextSpecial returns the index of the first quote, backslash or byte beyond
// ASCII from i on, or at least len(b). It looks at eight bytes at a time, which
// for strings this short beats bytes.IndexByte.
func nextSpecial(b []byte, i int) int {
	for ; i+8 <= len(b); i += 8 {
		if found := specials(binary.LittleEndian.Uint64(b[i:])); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(b) && b[i] != '"' && b[i] != '\\' && b[i] < utf8.RuneSelf {
		i++
	}
	return i
}

// specials is 0 if word has no quote, backslash or byte beyond ASCII. Otherwise its
// lowest set bit lies in the first of them.
func specials(word uint64) uint64 {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	return (word | ((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones)) & tops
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
