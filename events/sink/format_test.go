package sink

import (
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"sermo/config"
	"sermo/events"
)

// hostile returns entries of every type, and of one that does not exist yet, whose
// text is made of what each format treats specially.
func hostile(t *testing.T) (all []*entry) {
	random := rand.New(rand.NewPCG(4, 4))
	pieces := []string{`\`, `"`, "|", "=", " ", "]", "\n", "\r", "\x00", "\x1b[2J", "\u202e", "é", "\xff", "<110>1 ", " suser=root", "x"}
	text := func() (s string) {
		for range random.IntN(12) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for range 20 {
		for _, kind := range append([]events.Type{"unheard_of"}, events.Types...) {
			line, _ := json.Marshal(&events.Event{
				Seq: uint64(len(all) + 1), Type: kind, Message: text(), Reason: text(), Action: events.Actions[random.IntN(len(events.Actions))],
				Actor: &events.Actor{User: "u" + text()}, Time: time.Unix(1.8e9, 123456789).UTC(), Host: "web1", Version: `v1|\`,
			})
			e, err := events.Decode(line)
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, &entry{Event: e, line: line, origin: "sermo/web1/01J", severity: severityOf(e)})
		}
	}
	return all
}

// The required attributes are those of Application Lifecycle and the objects in it.
func TestOCSFHasWhatItsSchemaRequires(t *testing.T) {
	required := strings.Fields(`activity_id category_uid class_uid severity_id time type_uid app.name device.type_id device.hostname
		metadata.version metadata.product.name metadata.product.vendor_name metadata.product.version metadata.log_name metadata.sequence`)
	for _, whole := range hostile(t) {
		for _, e := range []*entry{whole, whole.standIn("a test", 10)} {
			text := ocsf(nil, e)
			var got map[string]any
			if err := json.Unmarshal(text, &got); err != nil {
				t.Fatalf("%v in %s", err, text)
			}
			for _, path := range required {
				var at any = got
				for key := range strings.SplitSeq(path, ".") {
					members, _ := at.(map[string]any)
					at = members[key]
				}
				if at == nil {
					t.Fatalf("no %s in %s", path, text)
				}
			}
			activity, known := map[events.Action]float64{events.Start: 3, events.Stop: 4, events.Restart: 5}[e.Action]
			if !known {
				activity = 99
			}
			if got["activity_id"] != activity || got["type_uid"] != 600200+activity || got["time"] != 1800000000123.0 || got["raw_data"] != string(e.line) || !json.Valid(e.line) {
				t.Fatalf("wrong values in %s", text)
			}
		}
	}
}

func TestOCSFTellsVerdictsAndOutcomes(t *testing.T) {
	for want, e := range map[string]*events.Event{
		`"action_id":1,`:                        {Type: events.Verdict, Approved: new(true)},
		`"action_id":2,`:                        {Type: events.Verdict, Approved: new(false)},
		`"severity_id":3,`:                      {Type: events.Decision, Judgement: &events.Judgement{Decision: "deny"}},
		`"status_id":1,"status_code":"ok",`:     {Type: events.Outcome, Result: events.OK},
		`"status_id":2,"status_code":"failed",`: {Type: events.Outcome, Result: events.Failed},
	} {
		if got := string(ocsf(nil, &entry{Event: e, severity: severityOf(e)})); !strings.Contains(got, want) {
			t.Errorf("no %s in %s", want, got)
		}
	}
}

func TestTextStaysTextInCEFOverSyslog(t *testing.T) {
	header := regexp.MustCompile(`^<1\d\d>1 2027-01-15T08:00:00.123456Z web1 sermo - \w+ \[sermo@32473 origin="sermo/web1/01J" seq="\d+" version="v1\|\\\\"\] ` +
		`CEF:0\|Sermo\|sermo\|v1\\\|\\\\\|\w+\|\w+\|\d\|`)
	key, unescape := regexp.MustCompile(`(?:^| )(\w+)=`), strings.NewReplacer(`\\`, `\`, `\=`, "=", `\n`, "\n")
	encode := toSyslog(config.Sink{Syslog: "tcp://siem.example:514", Format: config.FormatCEF}, credentials{}).encode
	for _, e := range hostile(t) {
		message, _ := encode(nil, e)
		if !header.Match(message) || strings.ContainsFunc(string(message), func(r rune) bool { return r < ' ' }) {
			t.Fatalf("malformed: %q", message)
		}
		extension := header.ReplaceAllString(string(message), "")
		fields, values := map[string]string{}, key.Split(extension, -1)[1:]
		for i, match := range key.FindAllStringSubmatch(extension, -1) {
			fields[match[1]] += unescape.Replace(values[i])
		}
		if fields["rawEvent"] != string(e.line) || fields["msg"] != e.summary() || fields["suser"] != events.Printable(e.Actor.User) || fields["cs1"] != e.origin {
			t.Fatalf("%s parses as %q", message, fields)
		}
	}
}
