package capability

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"sermo/config"
	"sermo/events"
	"sermo/events/redact"
)

// undoes says how each action is undone. A restart or a reload cannot be.
var undoes = map[events.Action]string{
	events.Start: "stop it again, if it was stopped before",
	events.Stop:  "start it again, if it was running before",
}

func aimAtService(k *call) error {
	name, action := k.Resolved["service"], k.capability.Action
	var names []string
	for _, s := range k.services() {
		if names = append(names, s.Name); s.Name == name && action != "" {
			k.touches(s)
			k.Preview = events.Preview{Summary: fmt.Sprint(action, " ", name), Undo: undoes[action]}
		}
	}
	return config.OneOf("service", name, names)
}

func serviceStatus(k *call) (report, error) {
	status, err := k.host.Status(k.Resolved["service"])
	if err != nil {
		return report{}, err
	}
	output, err := json.Marshal(status)
	return report{"the state of " + k.Resolved["service"], output}, err
}

// serviceLogs keeps the newest lines if not all fit.
func serviceLogs(k *call) (report, error) {
	printed, err := k.host.Logs(k.Resolved["service"], k.number("lines"))
	if err != nil {
		return report{}, err
	}
	lines := []string{}
	for line := range strings.Lines(redact.Shapes(printed)) { // as a whole, since a key spans lines
		lines = append(lines, events.Clip(events.Printable(strings.TrimRight(line, "\r\n"))))
	}
	total := len(lines)
	slices.Reverse(lines)
	lines = lines[:fitting(lines)]
	slices.Reverse(lines)
	summary := events.Count(len(lines), "line") + " from " + k.Resolved["service"]
	return report{summary, marshal(page[string]{total, len(lines) < total, lines})}, nil
}
