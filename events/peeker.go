package events

import (
	"encoding/binary"
	"unicode/utf8"
)

// A Peeker is Peek for many lines in a row, and gives the same answers. Most lines
// are an earlier one with other letters and digits in its values, so it keeps the
// shapes of those that it has read, and only compares a line that has one of them.
type Peeker struct{ shapes [1 << slotBits]*shape }

// shape is a line that Peek has accepted.
type shape struct {
	line []byte
	free []byte // for each byte, the bits that may differ in a line of this shape
	head Head   // of line
}

const slotBits, maxShape = 12, 1024

// Peek is like the function of that name.
func (p *Peeker) Peek(line []byte, h *Head) error {
	if len(line) < 8 || len(line) > maxShape {
		return Peek(line, h)
	}
	slot := &p.shapes[slotOf(line)]
	if *slot == nil {
		*slot = new(shape)
	}
	s := *slot
	if !s.fits(line) {
		if err := s.learn(line); err != nil {
			return err
		}
	}
	in := func(field []byte) []byte {
		if field == nil {
			return nil
		}
		return line[cap(s.line)-cap(field):][:len(field)]
	}
	was := &s.head
	h.Type, h.Request, h.Service, h.Action = in(was.Type), in(was.Request), in(was.Service), in(was.Action)
	h.Approved, h.Result, h.Time, h.digits = in(was.Approved), in(was.Result), in(was.Time), in(was.digits)
	if h.Seq, h.Planned = number(h.digits), was.Planned; h.Seq == 0 {
		return ErrMalformed
	}
	return nil
}

// slotOf tells most shapes apart, by their length and by where the strings end that
// come after the request's id.
func slotOf(line []byte) uint64 {
	const golden = 0x9e3779b97f4a7c15
	marks := uint64(0)
	for i, shift := 80, 0; shift < 6 && i+8 <= len(line); i, shift = i+8, shift+1 {
		marks |= specials(binary.LittleEndian.Uint64(line[i:])) >> shift
	}
	return (marks*golden + uint64(len(line))) * golden >> (64 - slotBits)
}

func (s *shape) learn(line []byte) error {
	s.line, s.free = append(s.line[:0], line...), append(s.free[:0], make([]byte, len(line))...)
	err := peek(s.line, &s.head, false, s)
	if err != nil {
		s.line = s.line[:0]
	}
	return err
}

// loosen frees what cannot move the ends of the value from start to end: in a
// string any ASCII but quotes and backslashes, and elsewhere digits.
func (s *shape) loosen(start, end int) {
	value, free := s.line[start:end], s.free[start:end]
	for i, c := range value {
		if value[0] == '"' && c != '"' && c != '\\' && c < utf8.RuneSelf {
			free[i] = 0x7f
		} else if c-'0' < 10 {
			free[i] = 0x0f // also one of :;<=>?, which means as little to Peek
		}
	}
}

// fits reports whether line has this shape. It has to be at least eight bytes long.
func (s *shape) fits(line []byte) bool {
	if len(line) != len(s.line) {
		return false
	}
	was, free, last := s.line[:len(line)], s.free[:len(line)], len(line)-8
	wrong := strays(line[last:], was[last:], free[last:])
	for i := 0; i < last && wrong == 0; i += 8 {
		wrong = strays(line[i:i+8], was[i:i+8], free[i:i+8])
	}
	return wrong == 0
}

// strays is not 0 if the first eight bytes of line differ from those of was by more than is free.
func strays(line, was, free []byte) uint64 {
	word := binary.LittleEndian.Uint64(line)
	if changed := word ^ binary.LittleEndian.Uint64(was); changed != 0 {
		mask := binary.LittleEndian.Uint64(free)
		return changed&^mask | specials(word&mask)
	}
	return 0
}
