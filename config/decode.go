package config

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"
)

// Limits on one file, well above ten thousand services.
const (
	maxFileSize = 16 << 20
	maxNodes    = 4 << 20 // with aliases expanded
)

// Enum is a string type with a fixed set of values.
type Enum interface{ Values() []string }

// A validator checks, and may complete, a value that was just decoded.
type validator interface{ validate() error }

// Document is a parsed YAML file.
type Document struct {
	file  string
	root  *yaml.Node // nil for an empty file
	nodes int
}

// Parse checks the syntax of text, which came from file.
func Parse(file string, text []byte) (*Document, error) {
	doc := &Document{file: file}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var node yaml.Node
		err := decoder.Decode(&node)
		if errors.Is(err, io.EOF) {
			return doc, nil
		}
		if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
			return nil, &Error{File: file, Line: syntax.Mark.Line, Err: syntaxError(syntax)}
		}
		if err != nil {
			return nil, &Error{File: file, Err: err}
		}
		if len(node.Content) == 0 || isNull(node.Content[0]) {
			continue
		}
		if doc.root != nil {
			return nil, &Error{File: file, Line: node.Line, Err: errors.New("a second document starts here; a file holds one")}
		}
		doc.root = node.Content[0]
	}
}

func syntaxError(e *yaml.LoadError) error {
	if e.ContextMsg == "" || e.ContextMark.Line == e.Mark.Line {
		return fmt.Errorf("not valid YAML: %s", e.Message)
	}
	return fmt.Errorf("not valid YAML: %s, %s that starts on line %d", e.Message, e.ContextMsg, e.ContextMark.Line)
}

// Decode stores the document in the struct that into points to. What the
// document leaves out keeps its value, which is how defaults and profiles layer.
func (d *Document) Decode(into any) error {
	if d.root == nil {
		return nil
	}
	return d.decode(d.root, reflect.ValueOf(into).Elem(), "")
}

// skipTag marks a value that decode is to pass over.
const skipTag = "!sermo-skip"

func (d *Document) decode(node *yaml.Node, v reflect.Value, key string) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if d.nodes++; d.nodes > maxNodes {
		return d.errorAt(node, key, fmt.Errorf("the file expands to more than %d values", maxNodes))
	}
	if node.Tag == skipTag && node.Style&yaml.TaggedStyle == 0 {
		return nil
	}
	if v.Kind() == reflect.Pointer {
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = v.Elem()
	}
	var err error
	_, isText := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr())
	switch {
	case !isText && (v.Kind() == reflect.Struct || v.Kind() == reflect.Map):
		err = d.mapping(node, v, key)
	case !isText && v.Kind() == reflect.Slice:
		err = d.sequence(node, v, key)
	default:
		err = d.scalar(node, v)
	}
	if value, ok := reflect.TypeAssert[validator](v.Addr()); ok && err == nil {
		err = value.validate()
	}
	return d.errorAt(node, key, err)
}

func (d *Document) mapping(node *yaml.Node, v reflect.Value, parent string) error {
	if node.Kind != yaml.MappingNode && !isNull(node) {
		return errors.New("expected keys and values here, as in {key: value}")
	}
	seen := make(map[string]int, len(node.Content)/2)
	for key, value := range pairs(node) {
		name, path := key.Value, join(parent, key.Value)
		if line, ok := seen[name]; ok {
			return d.errorAt(key, parent, fmt.Errorf("%q was already given on line %d", name, line))
		}
		seen[name] = key.Line
		var err error
		switch {
		case key.Tag == "!!merge":
			err = d.errorAt(key, parent, errors.New("YAML merge keys are not supported; share settings through defaults or a plain alias"))
		case v.Kind() == reflect.Map:
			err = d.entry(key, value, v, path)
		default:
			err = d.field(key, value, v, parent)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// entry replaces one entry of a map, whole.
func (d *Document) entry(key, value *yaml.Node, m reflect.Value, path string) error {
	element := reflect.New(m.Type().Elem()).Elem()
	if element.Kind() != reflect.String && element.Kind() != reflect.Slice {
		if err := CheckName(key.Value); err != nil {
			return d.errorAt(key, "", err)
		}
	}
	if err := d.decode(value, element, path); err != nil {
		return err
	}
	if m.IsNil() {
		m.Set(reflect.MakeMap(m.Type()))
	}
	m.SetMapIndex(reflect.ValueOf(key.Value).Convert(m.Type().Key()), element)
	return nil
}

func (d *Document) field(key, value *yaml.Node, v reflect.Value, parent string) error {
	fields := fieldsOf(v.Type())
	i := slices.Index(fields.keys, key.Value)
	if i >= 0 {
		if isNull(value) {
			value.Value = "" // null and ~ are no text either
		}
		return d.decode(value, v.FieldByIndex(fields.index[i]), join(parent, key.Value))
	}
	if join(parent, key.Value) == "paths.locks" {
		return d.errorAt(key, "paths.locks", errors.New("locks always live in <paths.runtime>/locks; remove this key"))
	}
	return d.errorAt(key, parent, OneOf("key", key.Value, fields.keys))
}

func (d *Document) sequence(node *yaml.Node, v reflect.Value, key string) error {
	if node.Kind == yaml.ScalarNode && v.Type() == reflect.TypeFor[AnyOf]() {
		node = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{node}}
	}
	if node.Kind != yaml.SequenceNode {
		if v.Type() == reflect.TypeFor[Argv]() {
			return errors.New("a command is a list such as [/usr/bin/prog, --flag], never a string: sermo runs no shell")
		}
		return errors.New("expected a list here, as in [a, b]")
	}
	v.Set(reflect.MakeSlice(v.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		if err := d.decode(item, v.Index(i), key); err != nil {
			return err
		}
	}
	return nil
}

func (d *Document) scalar(node *yaml.Node, v reflect.Value) error {
	text := node.Value
	switch {
	case node.Kind != yaml.ScalarNode:
		return errors.New("expected a single value here")
	case text == "" && (isNull(node) || v.Type() != reflect.TypeFor[string]()):
		return errors.New("a value is missing")
	case strings.ContainsRune(text, 0):
		return errors.New("a value cannot hold a NUL")
	}
	switch target := v.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case Enum:
		v.SetString(strings.ToLower(text))
		return OneOf("value", v.String(), target.Values())
	case *Path:
		if !filepath.IsAbs(text) {
			text = filepath.Join(filepath.Dir(d.file), text)
		}
		*target = Path(filepath.Clean(text))
	case *bool:
		text = strings.ToLower(text)
		*target = text == "true" || text == "yes" || text == "on"
		return OneOf("value", text, []string{"true", "false", "yes", "no", "on", "off"})
	case *float64:
		n, err := parseNumber(text)
		*target = n
		return err
	default:
		if v.Kind() == reflect.String {
			v.SetString(text)
			return nil
		}
		n, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return fmt.Errorf("%q is not a whole number", text)
		}
		v.SetInt(n)
	}
	return nil
}

// errorAt gives err its place in the file, unless it has one.
func (d *Document) errorAt(node *yaml.Node, key string, err error) error {
	if _, placed := errors.AsType[*Error](err); err == nil || placed {
		return err
	}
	line := node.Line
	if below, ok := errors.AsType[*belowError](err); ok {
		err = below.error
		for _, name := range below.keys {
			key = join(key, name)
			if k, value := child(node, name); k != nil {
				line, node = k.Line, value
			}
		}
	}
	return &Error{File: d.file, Line: line, Key: key, Err: err}
}

func pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if node != nil && node.Kind == yaml.AliasNode {
			node = node.Alias
		}
		for i := 0; node != nil && node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
			if !yield(node.Content[i], node.Content[i+1]) {
				return
			}
		}
	}
}

func child(node *yaml.Node, name string) (key, value *yaml.Node) {
	for key, value := range pairs(node) {
		if key.Value == name {
			return key, value
		}
	}
	return nil, nil
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func join(parent, key string) string { return strings.TrimPrefix(parent+"."+key, ".") }

// fields are the keys of a struct type, and where each is stored.
type fields struct {
	keys  []string
	index [][]int
}

var fieldCache sync.Map

func fieldsOf(t reflect.Type) *fields {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(*fields)
	}
	found := new(fields)
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("yaml"), ","); key != "" && key != "-" {
			found.keys, found.index = append(found.keys, key), append(found.index, f.Index)
		}
	}
	fieldCache.Store(t, found)
	return found
}
