package main

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v4"

	"sermo/cmd/internal/cli"
	"sermo/config"
	"sermo/events/redact"
)

func configShow(c *cli.Call) func([]string) error {
	return func(args []string) error {
		cfg, err := config.Read(c.Config)
		if err != nil {
			return err
		}
		s, err := cfg.Service(args[0])
		if profile := cfg.Profile(args[0]); errors.Is(err, config.ErrNoService) && profile != nil && profile.Uses == args[0] {
			c.Printf("# only the catalog's profile: %s\n", err)
			s, err = profile, nil
		}
		if err != nil {
			return err
		}
		if s.Preflight = s.CurrentPreflight(); s.Preflight["config"].Impossible != "" {
			c.Printf("# %s\n", s.Preflight["config"].Impossible)
		}
		var shown yaml.Node
		if err := shown.Encode(struct {
			Name           string `yaml:"service"`
			config.Service `yaml:",inline"`
		}{s.Name, *s}); err != nil {
			return err
		}
		secrets, err := s.Secrets()
		if err != nil {
			return err
		}
		maskSecrets(&shown, "", secrets)
		text, err := yaml.Dump(&shown, yaml.WithIndent(2), yaml.WithLineWidth(-1))
		c.Printf("%s", text)
		var plain any
		err = errors.Join(err, shown.Decode(&plain))
		c.PrintJSON(plain)
		return err
	}
}

const masked = "[redacted]"

// maskSecrets hides every variable's value, all that a probe sends, and whatever
// else the log would hide. key is the one that node stands under.
func maskSecrets(node *yaml.Node, key string, secrets *redact.Secrets) {
	switch node.Kind {
	case yaml.MappingNode:
		for i := 1; i < len(node.Content); i += 2 {
			if name, value := node.Content[i-1].Value, node.Content[i]; value.Kind == yaml.ScalarNode && (key == "env" || name == "send") {
				value.SetString(masked)
			} else {
				maskSecrets(value, name, secrets)
			}
		}
	case yaml.SequenceNode:
		node.Style = yaml.FlowStyle
		var line []string // some secrets show only by what precedes them, as in redis-cli -a SECRET
		for _, item := range node.Content {
			was := item.Value
			maskSecrets(item, key, secrets)
			if line = append(line, was); item.Value == was && !strings.HasSuffix(redact.Shapes(strings.Join(line, " ")), was) {
				item.SetString(masked)
			}
		}
	default:
		if clean := secrets.Clean(node.Value); clean != node.Value {
			node.SetString(clean)
		}
	}
}
