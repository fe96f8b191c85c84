package capability

import (
	"encoding/json"
	"maps"
	"os"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	for call, want := range map[string]string{
		"log_vacuum log_dir=//var/./log/ older_than_days=+07": `log_dir="/var/log" older_than_days="7"`,
		"process_kill pid=9.0 exe=/a user=b signal=sigkill":   `exe="/a" pid="9" signal="KILL" user="b" wait_seconds="10"`,
		"process_list sort=CPU":                               `limit="50" sort="cpu"`,
		"package_upgrade package=g++ version=4:12.2~rc-1":     `package="g++" version="4:12.2~rc-1"`,

		"log_vacuum log_dir=/a":                           "older_than_days is required",
		"log_vacuum log_dir=/a older_than_days=0":         "from 1 to 36500",
		"log_vacuum log_dir=/a older_than_days=1.5":       "not a whole number",
		"log_vacuum log_dir=a older_than_days=1":          "not a whole path",
		"log_vacuum log_dir= older_than_days=1":           "cannot be empty",
		"log_vacuum log_dir=/a\n/etc older_than_days=1":   "control character",
		"log_vacuum log_dir=/a\u202e older_than_days=1":   "control character",
		"log_vacuum logdir=/a older_than_days=1":          `did you mean "log_dir"`,
		"process_kill pid=-1 exe=/a user=b":               "not a whole number",
		"process_kill pid=9 exe=nginx user=b":             "not a whole path",
		"process_kill pid=9 exe=/a user=b signal=STOP":    "unknown value",
		"package_upgrade package=-oDPkg::Pre-Invoke::=id": "not the name of one package",
		"package_upgrade package=lib*":                    "not the name of one package",
		"package_upgrade package=a/unstable":              "not the name of one package",
		"package_upgrade package=a version=--force-yes":   "not a version",
		"service_stop service=../x":                       "not a valid name",
		"system_metrics verbose=1":                        "unknown argument",
	} {
		words := strings.Split(call, " ")
		i := invoke(t, Host{}, words[0], words[1:]...)
		args, err := i.Check(i.args)
		if !strings.Contains(want, `="`) {
			refused(t, err, want)
		} else if twice, _ := i.Check(args); args.String() != want || !maps.Equal(args, twice) {
			t.Errorf("%q: got %s (%v), then %s", call, args, err, twice)
		}
	}
	_, err := Find("log_vacum")
	refused(t, err, `did you mean "log_vacuum"`)
}

func TestEveryArgumentHasASchemaAndIsDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../docs/capabilities.md")
	must(t, err)
	for _, c := range All() {
		var s struct {
			Properties map[string]struct{ Type, Description string }
		}
		must(t, json.Unmarshal(c.Schema, &s))
		_, row, _ := strings.Cut(string(manual), "| `"+c.Name+"` | "+string(c.Tier)+" |")
		if row, _, _ = strings.Cut(row, "\n"); row == "" {
			t.Errorf("%s has no row with its tier", c.Name)
		}
		for _, p := range c.params {
			if s.Properties[p.name].Description == "" || !strings.Contains(row, "`"+p.name+"`") {
				t.Errorf("%s: %s is not described", c.Name, p.name)
			}
		}
	}
}
