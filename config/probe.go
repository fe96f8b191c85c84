package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Probe asks one yes-or-no question about the host.
type Probe struct {
	// Exactly one of these is the probe's kind.
	Command Argv      `yaml:"command,omitempty"`
	TCP     Address   `yaml:"tcp,omitempty"`
	Unix    Path      `yaml:"unix,omitempty"`
	HTTP    URL       `yaml:"http,omitempty"`
	TLS     Address   `yaml:"tls,omitempty"`
	File    Path      `yaml:"file,omitempty"`
	Process *Identity `yaml:"process,omitempty"`
	Metric  Metric    `yaml:"metric,omitempty"`

	Timeout    Duration   `yaml:"timeout,omitempty"`
	User       User       `yaml:"user,omitempty"`
	Send       string     `yaml:"send,omitempty"`
	Expect     string     `yaml:"expect,omitempty"`
	Status     Count      `yaml:"status,omitempty"`
	CA         Path       `yaml:"ca,omitempty"`
	ServerName string     `yaml:"server_name,omitempty"`
	MinDays    Count      `yaml:"min_days,omitempty"`
	MaxAge     Duration   `yaml:"max_age,omitempty"`
	Above      *Threshold `yaml:"above,omitempty"`
	Below      *Threshold `yaml:"below,omitempty"`
	Path       Path       `yaml:"path,omitempty"`

	// Within is what a unit or script gives its own program, for a command that checks that.
	Within *Runs `yaml:"-" json:"-"`
	// Folders are made by the service's start, so a command that runs before it is lent them.
	Folders []Folder `yaml:"-" json:"-"`
	// Impossible, in place of a kind, says why a profile could not make this probe.
	Impossible string `yaml:"-" json:"-"`
}

// probeOptions lists what each kind of probe takes besides a timeout.
var probeOptions = map[string][]string{
	"command": {"user", "expect"},
	"tcp":     {"send", "expect"},
	"unix":    {"send", "expect"},
	"http":    {"status", "expect", "ca", "server_name"},
	"tls":     {"min_days", "ca", "server_name"},
	"file":    {"max_age"},
	"metric":  {"above", "below", "path"},
}

func (p *Probe) validate() error {
	p.Timeout = cmp.Or(p.Timeout, defaultProbeTimeout)
	kinds := chosen(choice{"command", p.Command != nil}, choice{"tcp", p.TCP != ""}, choice{"unix", p.Unix != ""},
		choice{"http", p.HTTP != ""}, choice{"tls", p.TLS != ""}, choice{"file", p.File != ""},
		choice{"process", p.Process != nil}, choice{"metric", p.Metric != ""})
	if err := exactlyOne(kinds, "a probe needs one kind: command, tcp, unix, http, tls, file, process or metric"); err != nil {
		return err
	}
	for _, option := range chosen(choice{"user", p.User != ""}, choice{"send", p.Send != ""},
		choice{"expect", p.Expect != ""}, choice{"status", p.Status != 0}, choice{"ca", p.CA != ""},
		choice{"server_name", p.ServerName != ""}, choice{"min_days", p.MinDays != 0}, choice{"max_age", p.MaxAge != 0},
		choice{"above", p.Above != nil}, choice{"below", p.Below != nil}, choice{"path", p.Path != ""}) {
		if !slices.Contains(probeOptions[kinds[0]], option) {
			return At(fmt.Errorf("a %s probe has no %s", kinds[0], option), option)
		}
	}
	if p.Metric == "" {
		return nil
	}
	bounds := chosen(choice{"above", p.Above != nil}, choice{"below", p.Below != nil})
	if err := exactlyOne(bounds, "a metric needs above or below"); err != nil {
		return err
	}
	if units := metricUnits[p.Metric]; !slices.Contains(units, cmp.Or(p.Above, p.Below).Unit) {
		return At(fmt.Errorf("%s takes %s", p.Metric, strings.Join(Strings(units), " or ")), bounds[0])
	}
	if p.Path != "" && p.Metric != Disk {
		return At(errors.New("only the disk metric has a path"), "path")
	}
	return nil
}

// Metric is something that can be measured.
type Metric string

// A service's own metrics, summed over all its processes.
const (
	Memory      Metric = "memory"
	CPU         Metric = "cpu"
	Descriptors Metric = "descriptors"
	Processes   Metric = "processes"
)

// The host's metrics.
const (
	TotalMemory Metric = "total_memory"
	TotalCPU    Metric = "total_cpu"
	Load        Metric = "load"
	Disk        Metric = "disk"
)

var metricUnits = map[Metric][]Unit{
	Memory: {Bytes, Percent}, CPU: {Percent, Number}, Descriptors: {Number}, Processes: {Number},
	TotalMemory: {Bytes, Percent}, TotalCPU: {Percent, Number}, Load: {Number}, Disk: {Bytes, Percent},
}

// OfHost reports whether the metric measures the host rather than a service.
func (m Metric) OfHost() bool { return m == TotalMemory || m == TotalCPU || m == Load || m == Disk }

// Values implements Enum.
func (Metric) Values() []string {
	return Strings([]Metric{Memory, CPU, Descriptors, Processes, TotalMemory, TotalCPU, Load, Disk})
}

// Threshold is a limit on a metric: 8, 90% or 2GiB.
type Threshold struct {
	Value float64
	Unit  Unit
}

// Unit is what a Threshold counts.
type Unit string

// The units of thresholds.
const (
	Number  Unit = "a plain number"
	Percent Unit = "a percentage such as 90%"
	Bytes   Unit = "a size such as 2GiB"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Threshold) UnmarshalText(text []byte) error {
	digits, percent := strings.CutSuffix(string(text), "%")
	var size Size
	if n, err := parseNumber(digits); err == nil && n >= 0 {
		*t = Threshold{n, Number}
		if percent {
			t.Unit = Percent
		}
	} else if size.UnmarshalText(text) == nil {
		*t = Threshold{float64(size), Bytes}
	} else {
		return fmt.Errorf("%q is not %s, %s or %s", text, Number, Percent, Bytes)
	}
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (t Threshold) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

func (t Threshold) String() string {
	if t.Unit == Bytes {
		return Size(t.Value).String()
	}
	text := strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(t.Value, 'f', 2, 64), "0"), ".")
	if t.Unit == Percent {
		text += "%"
	}
	return text
}
