package config

import (
	"encoding"
	"encoding/json"
	"reflect"
)

// schema is as much of JSON Schema as the configuration's types need.
type schema struct {
	Dialect    string             `json:"$schema,omitempty"`
	Title      string             `json:"title,omitempty"`
	Ref        string             `json:"$ref,omitempty"`
	Type       []string           `json:"type,omitempty"`
	Enum       []string           `json:"enum,omitempty"`
	Items      *schema            `json:"items,omitempty"`
	Properties map[string]*schema `json:"properties,omitempty"`
	Others     any                `json:"additionalProperties,omitempty"` // false, or a *schema
	Defs       map[string]*schema `json:"$defs,omitempty"`
}

// Schema returns a JSON Schema of sermo.yml, for editors. It knows keys, types
// and fixed values; only Read knows which of them go together.
func Schema() []byte {
	defs := map[string]*schema{}
	root := objectSchema(reflect.TypeFor[Config](), defs)
	root.Dialect, root.Title, root.Defs = "https://json-schema.org/draft/2020-12/schema", "sermo.yml", defs
	text, _ := json.MarshalIndent(root, "", "  ") // it holds nothing that cannot be encoded
	return append(text, '\n')
}

// schemaOf follows Document.decode, case for case.
func schemaOf(t reflect.Type, defs map[string]*schema) *schema {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	text := &schema{Type: []string{"string", "number", "boolean"}} // YAML needs no quotes around 8080
	switch value := reflect.New(t).Interface().(type) {
	case encoding.TextUnmarshaler:
		return text
	case Enum:
		return &schema{Enum: value.Values()}
	}
	switch t.Kind() {
	case reflect.Struct:
		if _, known := defs[t.Name()]; t.Name() == "" {
			return objectSchema(t, defs)
		} else if !known {
			defs[t.Name()] = nil // for a type that holds itself
			defs[t.Name()] = objectSchema(t, defs)
		}
		return &schema{Ref: "#/$defs/" + t.Name()}
	case reflect.Map:
		return &schema{Type: []string{"object", "null"}, Others: schemaOf(t.Elem(), defs)}
	case reflect.Slice:
		return &schema{Type: []string{"array"}, Items: schemaOf(t.Elem(), defs)}
	case reflect.String:
		return text
	case reflect.Bool:
		return &schema{Type: []string{"boolean"}}
	case reflect.Float64:
		return &schema{Type: []string{"number"}}
	default:
		return &schema{Type: []string{"integer"}}
	}
}

func objectSchema(t reflect.Type, defs map[string]*schema) *schema {
	object := &schema{Type: []string{"object", "null"}, Properties: map[string]*schema{}, Others: false}
	fields := fieldsOf(t)
	for i, key := range fields.keys {
		object.Properties[key] = schemaOf(t.FieldByIndex(fields.index[i]).Type, defs)
	}
	return object
}
