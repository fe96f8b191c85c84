package capability

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"sermo/events"
	"sermo/events/redact"
)

// MaxOutput is the most bytes in a Result's Output.
const MaxOutput = 64 << 10

// report is a Result before it is made fit to be signed.
type report struct {
	Summary string
	Output  json.RawMessage `json:",omitempty"`
}

// page is the output of every capability that lists things.
type page[T any] struct {
	Total     int  `json:"total"`
	Truncated bool `json:"truncated"` // there are more than Items
	Items     []T  `json:"items"`
}

// listed reports the first limit of items.
func listed[T any](noun string, items []T, limit int) report {
	shown := append([]T{}, items[:min(limit, len(items))]...)
	return report{events.Count(len(items), noun), marshal(page[T]{len(items), len(shown) < len(items), shown})}
}

// marshal encodes a value of this package's own types, which cannot fail.
func marshal(v any) json.RawMessage {
	encoded, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("cannot encode %T: %v", v, err))
	}
	return encoded
}

func (r report) result(enforced events.Sandbox) Result {
	return Result{Summary: redact.Clean(r.Summary), Output: fit(scrub(r.Output)), Sandbox: enforced}
}

// scrub masks secrets in each string of a JSON text.
func scrub(in json.RawMessage) (out json.RawMessage) {
	cleaned := map[string][]byte{}
	for {
		start := bytes.IndexByte(in, '"')
		if start < 0 {
			return append(out, in...)
		}
		end := start + 1
		for ; in[end] != '"'; end++ {
			if in[end] == '\\' {
				end++
			}
		}
		literal := in[start : end+1]
		clean, known := cleaned[string(literal)]
		if !known {
			var s string
			_ = json.Unmarshal(literal, &s) // it came from an encoder
			if clean = literal; len(s) >= 16 || strings.ContainsAny(s, " \t=:") {
				clean = marshal(redact.Shapes(s)) // no shape fits a short single word
			}
			cleaned[string(literal)] = clean
		}
		out, in = append(append(out, in[:start]...), clean...), in[end+1:]
	}
}

// fit cuts output down to MaxOutput: a page by its last items, and anything else
// to the two ends of its text.
func fit(output json.RawMessage) json.RawMessage {
	if len(output) <= MaxOutput {
		return output
	}
	var p page[json.RawMessage]
	if json.Unmarshal(output, &p) != nil || len(p.Items) == 0 {
		return marshal(struct {
			Truncated bool   `json:"truncated"`
			Text      string `json:"text"`
		}{true, events.Clip(string(output))})
	}
	p.Truncated, p.Items = true, p.Items[:fitting(p.Items)]
	return marshal(p)
}

// fitting returns how many of the first items one page has room for.
func fitting[T any](items []T) int {
	room := MaxOutput - 100 // the page's own fields
	for i, item := range items {
		if room -= len(marshal(item)) + 1; room < 0 {
			return i
		}
	}
	return len(items)
}
