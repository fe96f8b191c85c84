package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sermo/cmd/internal/api"
	"sermo/cmd/internal/cli"
	"sermo/cmd/internal/fleet/hub"
	"sermo/cmd/internal/fleet/witness"
	"sermo/config"
	"sermo/events"
)

// hostStatus is one line of fleet status.
type hostStatus struct {
	Host   string            `json:"host"`
	Labels map[string]string `json:"labels,omitempty"`
	*hub.Report
	Problem string `json:"problem,omitempty"`
}

func waitFlag(c *cli.Call, wait *config.Duration, usual time.Duration) {
	*wait = config.Duration(usual)
	c.Duration(wait, "wait", fmt.Sprintf("give up on a host that has not answered for this `DURATION` (default %s)", usual))
}

func status(c *cli.Call) func([]string) error {
	choice := choiceFlags(c, false)
	var wait config.Duration
	waitFlag(c, &wait, 3*time.Second)
	return func(args []string) error {
		client, hosts, err := choice.dial()
		if err != nil {
			return err
		}
		defer client.Conn.Close()
		findings, err := witness.Findings(client.Fleet)
		if err != nil {
			return err
		}
		_, streamErr := client.Prepare(c) // hosts can answer without it
		question := hub.Question{Service: strings.Join(args, ""), Services: len(args) == 0}
		all := make([]hostStatus, len(hosts))
		hub.Each(hosts, func(i int, host string) {
			all[i] = hostStatus{Host: host, Labels: client.Members[host].Labels, Problem: findings[host].Fault}
			var err error
			if all[i].Report, err = client.Report(c, host, question, wait.D()); err != nil {
				all[i].Problem = cmp.Or(all[i].Problem, err.Error())
			}
		})
		rows := [][]string{{"HOST", "LABELS", "SERVICES", "LAG", "NOTES"}}
		for _, s := range all {
			rows = append(rows, s.row())
			c.PrintJSON(s)
		}
		c.Printf("%s", api.Table(rows))
		if slices.ContainsFunc(all, func(s hostStatus) bool { return s.Report == nil }) {
			c.Printf("a host that was just enrolled can answer only after sermo fleet reload\n")
		} else if len(args) > 0 && !slices.ContainsFunc(all, func(s hostStatus) bool { return len(s.Services) > 0 }) {
			return cli.Usagef("none of these hosts has a service %q", args[0])
		}
		if streamErr == nil && slices.ContainsFunc(all, func(s hostStatus) bool { return s.Problem != "" }) {
			return cli.Exit(api.ExitFailed)
		}
		return streamErr
	}
}

func (s hostStatus) row() []string {
	if s.Report == nil {
		return []string{s.Host, showLabels(s.Labels), "-", "-", s.Problem}
	}
	notes := []string{s.Problem}
	if s.Frozen {
		notes = append(notes, "frozen")
	}
	for _, rule := range slices.Sorted(maps.Keys(s.Alerts)) {
		notes = append(notes, "alert "+rule)
	}
	running := 0
	for _, service := range s.Services {
		if service.State == events.Running {
			running++
		}
		for _, rule := range slices.Sorted(maps.Keys(service.Alerts)) {
			notes = append(notes, "alert "+rule+" on "+service.Service)
		}
	}
	services := fmt.Sprintf("%d of %d running", running, len(s.Services))
	switch len(s.Services) {
	case 0:
		services = "none"
	case 1:
		services = s.Services[0].Service + " " + string(s.Services[0].State)
	}
	return []string{s.Host, showLabels(s.Labels), services, fmt.Sprint(s.Lag), strings.TrimPrefix(strings.Join(notes, "; "), "; ")}
}

func history(c *cli.Call) func([]string) error {
	choice := choiceFlags(c, false).orRevoked()
	follow := c.Flags.BoolP("follow", "f", false, "go on to print new events as they come")
	return func([]string) error {
		client, hosts, err := choice.dial()
		if err != nil {
			return err
		}
		defer client.Conn.Close()
		stream, err := client.Prepare(c)
		if err != nil {
			return err
		}
		var subjects []string
		if choice.narrows() {
			for _, host := range hosts {
				subjects = append(subjects, client.Subject(host))
			}
		}
		_, err = hub.Read(c, stream, subjects, 0, *follow, func(b hub.Block) error {
			sender := client.Sender(b.Subject)
			quoted, _ := json.Marshal(sender) // it is a string
			for line := range events.Lines(b.Lines) {
				if c.JSON {
					if events.Peek(line, new(events.Head)) == nil && json.Valid(line) {
						// It goes last, where it overrides a field that the host gave that name.
						fmt.Fprintf(c.Out, "%s,\"enrolled_as\":%s}\n", line[:len(line)-1], quoted)
					}
				} else if e, err := events.Decode(line); err == nil && e.Type != events.Checkpoint {
					c.Printf("%s\n", strings.Join(strings.Fields(fmt.Sprintln(e.Time.Local().Format(time.DateTime), sender, e.Type, e.Service, e.Summary())), " "))
				}
			}
			return c.Out.Flush()
		})
		return err
	}
}
