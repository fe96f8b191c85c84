package capability

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"sermo/config"
	"sermo/events"
	"sermo/events/redact"
)

// param is one argument. Both the check and the schema come from it.
type param struct {
	name, about string
	kind        kind
	required    bool
	fallback    string
	most        int      // of an integer, whose least is 1
	choices     []string // all that it may be, if there is such a list
}

type kind int

const (
	text kind = iota
	integer
	path
	serviceName
	signalName
	packageName
	packageVersion
)

const maxValue = 4096

// number is an argument from 1 to most, required if it has no fallback.
func number(name, about string, most int, fallback string) param {
	return param{name: name, about: about, kind: integer, most: most, fallback: fallback, required: fallback == ""}
}

// choice is an argument that falls back on the first of its choices.
func choice(name, about string, choices ...string) param {
	return param{name: name, about: about, choices: choices, fallback: choices[0]}
}

func optional(p param) param {
	p.required = false
	return p
}

// Check returns the arguments in their one spelling, with defaults filled in.
// It does no I/O.
func (c *Capability) Check(args events.Args) (events.Args, error) {
	for _, name := range slices.Sorted(maps.Keys(args)) {
		if err := config.OneOf("argument", name[:min(len(name), 100)], c.Arguments()); err != nil {
			return nil, fmt.Errorf("%s: %w", c.Name, err)
		}
	}
	checked := events.Args{}
	for _, p := range c.params {
		value, given := args[p.name]
		switch {
		case !given && p.required:
			return nil, fmt.Errorf("%s: %s is required\n%s", c.Name, p.name, p.about)
		case !given && p.fallback == "":
			continue
		case !given:
			value = p.fallback
		}
		value, err := p.canonical(value)
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", c.Name, p.name, err)
		}
		checked[p.name] = value
	}
	return checked, nil
}

// Arguments returns the names of the capability's arguments.
func (c *Capability) Arguments() (names []string) {
	for _, p := range c.params {
		names = append(names, p.name)
	}
	return names
}

// Spell returns a value, or a pattern with *, as a call would bear it under this
// name once it is resolved. It fails if no call could.
func Spell(name, value string) (string, error) {
	for _, c := range table() {
		switch i := slices.Index(c.Arguments(), name); {
		case i < 0:
		case strings.Contains(value, "*") && (c.params[i].kind != path || value == "*"):
			return value, nil
		case name == "user":
			return userName(value)
		default:
			return c.params[i].canonical(value)
		}
	}
	return value, nil
}

// plain reports whether s is text that shows as what it is.
func plain(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) })
}

func (p param) canonical(value string) (string, error) {
	const lower, digits = "abcdefghijklmnopqrstuvwxyz", "0123456789"
	switch {
	case value == "":
		return "", errors.New("cannot be empty")
	case len(value) > maxValue:
		return "", fmt.Errorf("is longer than %d bytes", maxValue)
	case redact.Shapes(value) != value:
		return "", errors.New("looks like a credential, and arguments are logged as they are")
	case !plain(value):
		return "", fmt.Errorf("%q holds a control character or is not UTF-8", value)
	}
	switch p.kind {
	case integer:
		n, err := strconv.Atoi(strings.TrimSuffix(value, ".0")) // as some JSON writers put it
		if err != nil || n < 1 || n > p.most {
			return "", fmt.Errorf("%q is not a whole number from 1 to %d", value, p.most)
		}
		return strconv.Itoa(n), nil
	case path:
		if !filepath.IsAbs(value) {
			return "", fmt.Errorf("%q is not a whole path; start it with /", value)
		}
		return filepath.Clean(value), nil
	case serviceName:
		return value, config.CheckName(value)
	case signalName:
		value = strings.TrimPrefix(strings.ToUpper(value), "SIG")
	case packageName:
		if !strings.ContainsAny(value[:1], lower+digits) || strings.Trim(value, lower+digits+"+.-:") != "" {
			return "", fmt.Errorf("%q is not the name of one package", value)
		}
	case packageVersion:
		if !strings.Contains(digits, value[:1]) || strings.Trim(strings.ToLower(value), lower+digits+"+.-:~") != "" {
			return "", fmt.Errorf("%q is not a version such as 1.22.1-9", value)
		}
	case text:
		if p.choices != nil {
			value = strings.ToLower(value)
		}
	}
	if p.choices != nil {
		return value, config.OneOf("value", value, p.choices)
	}
	return value, nil
}

func schema(params []param) json.RawMessage {
	type property struct {
		Type        string          `json:"type"`
		Description string          `json:"description"`
		Enum        []string        `json:"enum,omitempty"`
		Pattern     string          `json:"pattern,omitempty"`
		Minimum     int             `json:"minimum,omitempty"`
		Maximum     int             `json:"maximum,omitempty"`
		Default     json.RawMessage `json:"default,omitempty"`
	}
	object := struct {
		Type       string              `json:"type"`
		Properties map[string]property `json:"properties"`
		Required   []string            `json:"required,omitempty"`
		Additional bool                `json:"additionalProperties"`
	}{Type: "object", Properties: map[string]property{}}
	for _, p := range params {
		one := property{Type: "string", Description: p.about, Enum: p.choices, Maximum: p.most}
		switch {
		case p.kind == integer:
			one.Type, one.Minimum, one.Default = "integer", 1, json.RawMessage(p.fallback)
		case p.kind == path:
			one.Pattern = "^/"
		case p.fallback != "":
			one.Default = marshal(p.fallback)
		}
		object.Properties[p.name] = one
		if p.required {
			object.Required = append(object.Required, p.name)
		}
	}
	return marshal(object)
}

// number returns an integer argument, or 0 if it was not given.
func (k *call) number(name string) int {
	n, _ := strconv.Atoi(k.Resolved[name])
	return n
}

// resolve replaces a path argument by where it leads.
func (k *call) resolve(name string) (string, error) {
	resolved, err := filepath.EvalSymlinks(k.Resolved[name])
	if err != nil {
		return "", fmt.Errorf("cannot find %s %q: %w", name, k.Resolved[name], cmp.Or(errors.Unwrap(err), err))
	}
	if !plain(resolved) {
		return "", fmt.Errorf("cannot use %s: it leads to %q, which is not plain text", name, resolved)
	}
	k.Resolved[name] = resolved
	return resolved, nil
}
