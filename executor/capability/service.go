package capability

import (
	"encoding/json"
	"slices"
	"strings"

	"sermo/events"
	"sermo/events/redact"
)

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
