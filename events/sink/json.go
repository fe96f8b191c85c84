package sink

import (
	"fmt"
	"slices"
	"strconv"
)

// object is a buffer in which JSON is being written. Catching up is mostly
// writing JSON, and this is several times faster than encoding/json.
type object []byte

// next puts a comma if a value came before.
func (o object) next() object {
	if n := len(o); n > 0 && o[n-1] != '{' && o[n-1] != '[' {
		return append(o, ',')
	}
	return o
}

func (o object) key(name string) object {
	return append(append(append(o.next(), '"'), name...), '"', ':')
}

// open starts a member whose value begins with the given JSON, such as "{".
func (o object) open(name, json string) object { return append(o.key(name), json...) }

// item starts an object in an array.
func (o object) item() object { return append(o.next(), '{') }

func (o object) end(brackets string) object { return append(o, brackets...) }

// text adds a string, unless it is empty.
func (o object) text(name, value string) object {
	if value == "" {
		return o
	}
	return quote(o.key(name), value)
}

func (o object) int(name string, n int64) object { return strconv.AppendInt(o.key(name), n, 10) }

func (o object) uint(name string, n uint64) object { return strconv.AppendUint(o.key(name), n, 10) }

// digits adds a number as a string, which is how OTLP spells those of 64 bits.
func (o object) digits(name string, n int64) object {
	return append(strconv.AppendInt(o.open(name, `"`), n, 10), '"')
}

// plain marks the bytes that stand for themselves in a JSON string.
var plain = func() (table [256]bool) {
	for c := range table {
		table[c] = c >= ' ' && c != '"' && c != '\\'
	}
	return table
}()

// quote appends s, which is UTF-8, as a JSON string.
func quote[S string | []byte](b []byte, s S) []byte {
	n := len(b)
	b = slices.Grow(b, len(`\u0000`)*len(s)+len(`""`))
	b = b[:cap(b)]
	b[n] = '"'
	for i := range len(s) {
		switch c := s[i]; {
		case plain[c]:
			b[n+1] = c
			n++
		case c >= ' ':
			b[n+1], b[n+2] = '\\', c
			n += 2
		default:
			n = len(fmt.Appendf(b[:n+1], `\u%04x`, c)) - 1
		}
	}
	return append(b[:n+1], '"')
}
