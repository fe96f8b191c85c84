package trusted

import (
	"encoding/json"
	oldrand "math/rand"
	"math/rand/v2"
	"reflect"
	"testing"
	"testing/quick"

	"sermo/events"
)

// Each field of an event is filled at random, so that a new one is covered too.
func TestCodecsAgreeWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	var fill func(v reflect.Value, depth int)
	fill = func(v reflect.Value, depth int) {
		if !v.CanSet() || depth > 6 || depth > 0 && random.IntN(3) == 0 || v.Type() == reflect.TypeFor[json.RawMessage]() {
			return
		}
		switch v.Kind() {
		case reflect.Struct:
			for _, field := range v.Fields() {
				fill(field, depth+1)
			}
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem(), depth+1)
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0), depth+1)
		case reflect.String:
			if random.IntN(2) == 0 {
				v.SetString("plain-" + string(rune(random.IntN(128))))
				return
			}
			fallthrough
		default:
			if value, ok := quick.Value(v.Type(), oldrand.New(oldrand.NewSource(random.Int64()))); ok {
				v.Set(value)
			}
		}
	}
	for range 2000 {
		e := events.Event{Moment: events.Now()}
		fill(reflect.ValueOf(&e).Elem(), 0)
		line, _ := json.Marshal(e)
		want, wantErr := events.Decode(line)
		body, err := e.Body()
		e.Seq, e.Moment, e.Host, e.Version = 0, events.Moment{}, "", ""
		if bare, _ := json.Marshal(e); err != nil || string(body) != string(bare) {
			t.Fatalf("the body is\n%s (%v)\nnot\n%s", body, err, bare)
		}
		for _, decode := range []func([]byte) (*events.Event, error){Decode, Adopt} {
			if got, err := decode(line); err != nil || wantErr != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s\nis %+v (%v)\nnot %+v (%v)", line, got, err, want, wantErr)
			}
		}
	}
}
