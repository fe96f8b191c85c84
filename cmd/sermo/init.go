package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"sermo/cmd/internal/cli"
	"sermo/config"
	"sermo/events"
)

func initialize(c *cli.Call) func([]string) error {
	dry := c.Flags.Bool("dry-run", false, "print the configuration, and write nothing")
	return func([]string) error {
		site, err := config.Locate(c.Config)
		if site.File == "" { // all that matters is where it goes
			return err
		}
		found := config.Discover()
		text := firstConfiguration(found)
		names := []string{}
		for _, s := range found {
			names = append(names, s.Name)
		}
		if *dry {
			c.Printf("%s", text)
		} else if err := create(site.File, text); err != nil {
			return err
		} else {
			c.Printf("wrote %s, with %s\n", site.File, strings.TrimSuffix(events.Count(len(names), "service")+": "+strings.Join(names, ", "), ": "))
			c.Printf("edit it, then run sermo config check and sermo config reload\n")
		}
		c.PrintJSON(struct {
			File     string   `json:"file"`
			Services []string `json:"services"`
			Text     string   `json:"text"`
		}{site.File, names, text})
		return nil
	}
}

func create(file, text string) error {
	err := os.MkdirAll(filepath.Dir(file), 0o755)
	var f *os.File
	if err == nil {
		f, err = os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return fmt.Errorf("cannot write %s: it exists, and init never overwrites\nsermo init --dry-run prints what it would hold", file)
	case err != nil:
		return fmt.Errorf("cannot write the configuration: %w", err)
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}

// firstConfiguration makes sermo do nothing of its own accord.
func firstConfiguration(found []*config.Service) string {
	var b strings.Builder
	b.WriteString(`# Sermo's configuration. "sermo config show SERVICE" prints all that applies to a service.
# Any installed unit can be acted on without being listed here.

defaults:
  policy: {cooldown: 30s} # the least time between two automatic actions on a service

services:
`)
	for _, s := range found {
		fmt.Fprintf(&b, "  %s:\n", s.Name)
		switch {
		case s.Uses == s.Name:
			fmt.Fprintf(&b, "    uses: %s\n", s.Uses)
		case s.Uses != "":
			fmt.Fprintf(&b, "    %s: %s # the %s profile applies\n", s.Backend(), s.Name, s.Uses)
		default:
			fmt.Fprintf(&b, "    %s: %s\n", s.Backend(), s.Name)
		}
		b.WriteString("    # keep_running: true\n")
	}
	b.WriteString(`
  # A program that sermod runs itself, starts again if it dies, and leaves alone during a backup:
  # api:
  #   command: [/opt/api/bin/api, --port, "8080"]
  #   keep_running: true
  #   postflight:
  #     health: {http: "http://127.0.0.1:8080/health"}
  #   guards:
  #     backup: {when: {file: /run/backup.flag}, blocks: [stop, restart]}
`)
	return b.String()
}
