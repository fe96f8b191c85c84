package events_test

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"testing"

	"sermo/events"
)

var shapely = []string{
	`{"seq":43,"type":"verdict","request":"01J","service":"é1","action":"stop","source":"rule","approved":true,"checks":[{"t1pe":"\\\"]}","n":10}],"t1pe":1.50}`,
	`{"seq":10,"type":"checkpoint","note":"a\n9\nb+/=\n\n— a b\n","time":"2027-01-02T03:04:05.6Z","plat":"x","tyme":7}`,
	` { "seq" : 7 , "type" : "outcome" , "source" : "pl4n" , "result":"ok","host":"1234567890" , "approved" : false }`,
}

// peeksAlike reads the lines in a row, and checks that a Peeker answers as Peek does.
func peeksAlike(t *testing.T, p *events.Peeker, lines ...[]byte) {
	t.Helper()
	for _, line := range lines {
		var got, want events.Head
		if gotErr, wantErr := p.Peek(line, &got), events.Peek(line, &want); !errors.Is(gotErr, wantErr) || gotErr == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("after %q, %q is\n%+v, %v, not\n%+v, %v", lines[0], line, got, gotErr, want, wantErr)
		}
	}
}

func TestAPeekerAgreesOnEveryChangeOfOneByte(t *testing.T) {
	var p events.Peeker
	for _, line := range shapely {
		for i := range len(line) {
			for c := range 256 {
				changed := []byte(line)
				changed[i] = byte(c)
				peeksAlike(t, &p, []byte(line), changed)
			}
		}
	}
}

func TestAPeekerAgreesAsLinesDrift(t *testing.T) {
	const likely = `"\,:{}[] 0019;anplyé`
	random := rand.New(rand.NewPCG(9, 9))
	var p events.Peeker
	for range 5000 {
		line := []byte(shapely[random.IntN(len(shapely))])
		for range 8 {
			peeksAlike(t, &p, line)
			for i := random.IntN(len(line)); i < len(line) && random.IntN(3) > 0; i++ {
				line[i] = likely[random.IntN(len(likely))]
			}
		}
	}
}

func FuzzPeeker(f *testing.F) {
	for _, line := range append(shapely, ambiguous...) {
		f.Add([]byte(line), 9, []byte("0"))
	}
	f.Fuzz(func(t *testing.T, line []byte, at int, change []byte) {
		changed := append([]byte{}, line...)
		copy(changed[min(max(at, 0), len(line)):], change)
		peeksAlike(t, new(events.Peeker), line, changed, line)
	})
}
