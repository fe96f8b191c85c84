package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"sermo/config"
	"sermo/events"
)

// The shells' completion scripts and the build of the manual page call these two
// unlisted verbs, so that both always agree with the table of commands.
const (
	completeVerb = "__complete"
	manualVerb   = "__manual"
)

// complete prints what may follow words, of which the last is still being typed.
func (c *Call) complete(groups []Group, words []string) error {
	if len(words) == 0 {
		return nil
	}
	typed, before := words[len(words)-1], words[:len(words)-1]
	var candidates []string
	for _, group := range groups {
		for _, command := range group.Commands {
			if name := strings.Fields(command.Name); len(name) > len(before) && slices.Equal(name[:len(before)], before) {
				candidates = append(candidates, name[len(before)])
			}
		}
	}
	if command, rest, _ := find(groups, before); command != nil && command.Program != "" {
		return handOver(command.Program, append([]string{completeVerb}, words...))
	} else if command != nil {
		c.declare(command)
		if strings.HasPrefix(typed, "-") {
			c.Flags.VisitAll(func(f *pflag.Flag) { candidates = append(candidates, "--"+f.Name) })
		} else if c.Flags.Parse(rest) == nil {
			candidates = append(candidates, c.arguments(command)...)
		}
	}
	slices.Sort(candidates)
	for _, candidate := range slices.Compact(candidates) {
		if strings.HasPrefix(candidate, typed) {
			fmt.Fprintln(c.Out, candidate)
		}
	}
	return nil
}

// arguments returns the values of a command's next argument that are known
// without asking the daemon.
func (c *Call) arguments(command *Command) []string {
	names := append(strings.Fields(command.Args), "")
	switch strings.Trim(names[min(c.Flags.NArg(), len(names)-1)], "[]") {
	case "ACTION":
		return config.Strings(events.Actions)
	case "SERVICE":
		if cfg, err := config.Read(c.Config); err == nil {
			return cfg.Names()
		}
	}
	return nil
}

// manual prints this program's commands as sections of a manual page.
func (c *Call) manual(groups []Group) {
	roff := strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n", "\n\\&")
	for _, group := range groups {
		commands := slices.DeleteFunc(slices.Clone(group.Commands), func(c Command) bool { return c.Program != "" })
		if len(commands) > 0 {
			fmt.Fprintf(c.Out, ".SH %q\n", strings.ToUpper(group.Title))
		}
		for _, command := range commands {
			fmt.Fprintf(c.Out, ".SS \"sermo %s\"\n\\&%s\n", roff.Replace(strings.TrimSpace(command.Name+" "+command.Args)), roff.Replace(command.Summary))
			own := &Call{Flags: pflag.NewFlagSet("", pflag.ContinueOnError)}
			command.Setup(own)
			own.Flags.VisitAll(func(f *pflag.Flag) {
				value, usage := pflag.UnquoteUsage(f)
				fmt.Fprintf(c.Out, ".TP\n.B %s\n\\&%s\n", roff.Replace(strings.TrimSpace("--"+f.Name+" "+value)), roff.Replace(usage))
			})
		}
	}
}
