package hook

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

const bom = "\uFEFF"

// An object is a JSON object that keeps the order of its members and the spelling of their values.
type object []member

type member struct {
	name  string
	value json.RawMessage
}

// parseObject reads valid JSON. Nothing, and null, are an empty object.
func parseObject(raw []byte) (object, error) {
	if len(raw) == 0 || string(raw) == "null" {
		return nil, nil
	}
	d := json.NewDecoder(bytes.NewReader(raw))
	if opening, err := d.Token(); err != nil || opening != json.Delim('{') {
		return nil, errors.New("is not an object")
	}
	var o object
	for d.More() {
		key, err := d.Token()
		if err != nil {
			return nil, err
		}
		m := member{name: fmt.Sprint(key)}
		if o.get(m.name) != nil {
			return nil, fmt.Errorf("has %q twice", m.name)
		}
		if err := d.Decode(&m.value); err != nil {
			return nil, err
		}
		o = append(o, m)
	}
	return o, nil
}

func (o object) index(name string) int {
	return slices.IndexFunc(o, func(m member) bool { return m.name == name })
}

func (o object) get(name string) json.RawMessage {
	if i := o.index(name); i >= 0 {
		return o[i].value
	}
	return nil
}

// with returns the object with a member set in place, added at the end or, for a nil value, removed.
func (o object) with(name string, value json.RawMessage) object {
	switch i := o.index(name); {
	case value == nil && i < 0:
		return o
	case value == nil:
		return slices.Delete(o, i, i+1)
	case i < 0:
		return append(o, member{name, value})
	default:
		o[i].value = value
		return o
	}
}

// encode returns nil for an empty object, so that a parent drops it.
func (o object) encode() json.RawMessage {
	members := make([]json.RawMessage, len(o))
	for i, m := range o {
		members[i] = slices.Concat(marshal(m.name), []byte(":"), m.value)
	}
	return enclose('{', members, '}')
}

func enclose(opening byte, items []json.RawMessage, closing byte) json.RawMessage {
	if len(items) == 0 {
		return nil
	}
	out := []byte{opening}
	for _, item := range items {
		out = append(append(out, item...), ',')
	}
	out[len(out)-1] = closing
	return out
}

// editAt replaces the value at a path of names, making and removing the objects on the way as needed.
func editAt(raw json.RawMessage, path []string, edit func(json.RawMessage) (json.RawMessage, error)) (json.RawMessage, error) {
	if len(path) == 0 {
		return edit(raw)
	}
	o, err := parseObject(raw)
	if err != nil {
		return nil, err
	}
	old := o.get(path[0])
	value, err := editAt(old, path[1:], edit)
	if err != nil {
		return nil, fmt.Errorf("has %q, which %w", path[0], err)
	}
	if bytes.Equal(value, old) {
		return raw, nil
	}
	return o.with(path[0], value).encode(), nil
}

// marshal encodes a value built of strings, numbers and booleans, which can't fail.
func marshal(value any) json.RawMessage {
	var out bytes.Buffer
	e := json.NewEncoder(&out)
	e.SetEscapeHTML(false)
	if err := e.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(out.Bytes())
}

// editDocument applies an edit to a JSON file's text, and keeps its BOM, line ends and indentation.
// Text whose meaning doesn't change is returned as it is.
func editDocument(text []byte, edit func(json.RawMessage) (json.RawMessage, error)) ([]byte, error) {
	body, hasBOM := bytes.CutPrefix(text, []byte(bom))
	var compact bytes.Buffer
	if len(bytes.TrimSpace(body)) > 0 {
		if err := json.Unmarshal(body, new(json.RawMessage)); err != nil {
			line := 1
			if at := (*json.SyntaxError)(nil); errors.As(err, &at) {
				line += bytes.Count(body[:at.Offset], []byte("\n"))
			}
			return nil, fmt.Errorf("is not plain JSON at line %d: %w", line, err)
		}
		if err := json.Compact(&compact, body); err != nil {
			return nil, err
		}
	}
	edited, err := edit(compact.Bytes())
	if err != nil {
		return nil, err
	}
	if bytes.Equal(edited, compact.Bytes()) {
		return text, nil
	}
	if edited == nil {
		edited = []byte("{}")
	}
	var out bytes.Buffer
	if hasBOM {
		out.WriteString(bom)
	}
	if err := json.Indent(&out, edited, "", indentation(body)); err != nil {
		return nil, err
	}
	out.WriteByte('\n')
	if bytes.Contains(body, []byte("\r\n")) {
		return bytes.ReplaceAll(out.Bytes(), []byte("\n"), []byte("\r\n")), nil
	}
	return out.Bytes(), nil
}

func indentation(text []byte) string {
	for line := range bytes.Lines(text) {
		if n := len(line) - len(bytes.TrimLeft(line, " \t")); n > 0 {
			return string(line[:n])
		}
	}
	return "  "
}
