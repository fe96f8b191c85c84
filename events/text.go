package events

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// MaxText is how many bytes of outside text one field of an event may hold.
const MaxText = 2048

// Clip cuts s to about MaxText bytes and says so. It keeps both ends, because
// programs put their reason for failing at one or the other.
func Clip(s string) string {
	if len(s) > MaxText {
		const half = MaxText/2 - 32
		s = fmt.Sprintf("%s\n[truncated: %d bytes cut]\n%s", s[:half], len(s)-2*half, s[len(s)-half:])
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

// Printable spells out the characters of s that a terminal would act on. Line
// breaks and tabs stay.
func Printable(s string) string {
	if !strings.ContainsFunc(s, acts) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if acts(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// acts counts a byte that is not UTF-8 too, since some terminals take it for a control.
func acts(r rune) bool {
	if r <= '~' {
		return r < ' ' && r != '\n' && r != '\t'
	}
	return r == unicode.ReplacementChar || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

// Span writes a duration to the precision that a person wants: 3d4h, 12m5s, 40ms.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= day:
		return strings.Replace(fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour), "d0h", "d", 1)
	case d >= time.Hour:
		return strings.Replace(fmt.Sprintf("%dh%dm", d/time.Hour, d%time.Hour/time.Minute), "h0m", "h", 1)
	case d >= 10*time.Second:
		return strings.Replace(d.Round(time.Second).String(), "m0s", "m", 1)
	case d >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	default:
		return d.Round(time.Millisecond).String()
	}
}

// Count writes n with its noun: 1 request, 2 requests.
func Count[N int | uint64](n N, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
