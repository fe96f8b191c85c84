// Package cli is what the commands of sermo and sermo-agent share: flags, help,
// output and exit codes.
package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"sermo/cmd/internal/api"
	"sermo/config"
	"sermo/events"
)

// Command is one verb.
type Command struct {
	Name    string // one word, or two as in "config check"
	Args    string // as help shows them; [optional], and ... for any number
	Summary string
	// Setup declares the verb's flags on c.Flags and returns what runs it.
	Setup func(c *Call) func(args []string) error
	// Program, in place of Setup, names the program that the verb is handed over to.
	Program string
	// Closed makes every failure exit 2, which alone keeps an agent from going ahead.
	Closed bool
	// NoDryRun marks a verb that can only change something, so SERMO_DRY_RUN refuses it.
	NoDryRun bool
	// Quoted marks a verb whose one argument may have several words.
	Quoted bool
}

// Group is the commands under one heading of the help.
type Group struct {
	Title    string
	Commands []Command
}

// Call is one run of a command.
type Call struct {
	context.Context
	Flags        *pflag.FlagSet
	Config       string
	JSON         bool
	Out          *bufio.Writer
	closed, help bool
}

// Exit is an error that has been reported already, and only sets the exit code.
type Exit int

func (e Exit) Error() string { return fmt.Sprint("exit status ", int(e)) }

// UsageError is a mistake in how a command was called.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Usagef returns a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Main runs the command that args name and returns its exit code.
func Main(groups []Group, args []string) int {
	c := &Call{Context: context.Background(), Flags: pflag.NewFlagSet("sermo", pflag.ContinueOnError), Out: bufio.NewWriterSize(os.Stdout, 32<<10)}
	err := c.run(groups, args)
	if flushErr := c.Out.Flush(); err == nil {
		err = flushErr
	}
	if exit, ok := errors.AsType[Exit](err); ok || err == nil {
		return int(exit)
	}
	fmt.Fprintln(os.Stderr, "sermo:", events.Printable(err.Error()))
	if c.closed {
		return api.ExitNotAllowed
	}
	return exitCode(err)
}

func exitCode(err error) int {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.ExitCode()
	}
	_, usage := errors.AsType[UsageError](err)
	_, misconfigured := errors.AsType[*config.Error](err)
	switch {
	case usage, errors.Is(err, config.ErrNoService):
		return api.ExitUsage
	case misconfigured:
		return api.ExitConfig
	case errors.Is(err, api.ErrNoDaemon):
		return api.ExitNoDaemon
	}
	return api.ExitFailed
}

func (c *Call) run(groups []Group, args []string) error {
	c.Flags.SetOutput(io.Discard)
	c.Flags.SortFlags = false
	if len(args) > 0 && args[0] == completeVerb {
		return c.complete(groups, args[1:])
	} else if slices.Equal(args, []string{manualVerb}) {
		c.manual(groups)
		return nil
	}
	command, rest, err := find(groups, args)
	if err != nil || command == nil {
		if err == nil {
			c.overview(groups)
		}
		return err
	}
	if command.Program != "" {
		return handOver(command.Program, args)
	}
	run := c.declare(command)
	usage := strings.TrimSpace("usage: sermo " + command.Name + " " + command.Args)
	if err := c.Flags.Parse(rest); err != nil {
		return Usagef("%w\nsee sermo %s --help", err, command.Name)
	}
	if c.help {
		fmt.Fprintf(c.Out, "%s\n\n%s\n\n%s", usage, command.Summary, c.Flags.FlagUsages())
		return nil
	}
	switch least, most := arity(command.Args); {
	case c.Flags.NArg() > most && command.Quoted:
		return Usagef("wrong number of arguments; put quotes around the %s\n%s", strings.ToLower(command.Args), usage)
	case c.Flags.NArg() < least || c.Flags.NArg() > most:
		return Usagef("wrong number of arguments\n%s", usage)
	case command.NoDryRun && DryRunByEnvironment():
		return Usagef("SERMO_DRY_RUN is set, so nothing was done: sermo %s has no dry run", command.Name)
	}
	return run(c.Flags.Args())
}

// declare gives the call the command's flags and the shared ones.
func (c *Call) declare(command *Command) (run func([]string) error) {
	run, c.closed = command.Setup(c), command.Closed
	c.Flags.StringVar(&c.Config, "config", "", "the configuration `FILE` (or set SERMO_CONFIG)")
	c.Flags.BoolVar(&c.JSON, "json", false, "print JSON")
	c.Flags.BoolVarP(&c.help, "help", "h", false, "print this help")
	return run
}

func handOver(program string, args []string) error {
	path, err := api.Sibling(program)
	if err == nil {
		err = syscall.Exec(path, append([]string{program}, args...), os.Environ())
	}
	return fmt.Errorf("cannot hand over to %s, which belongs beside sermo: %w", program, err)
}

// find picks the command's name out of args, in which the shared flags may come
// first. It returns no command if the overview is asked for.
func find(groups []Group, args []string) (command *Command, rest []string, err error) {
	var words []string
	for len(args) > 0 && command == nil {
		switch arg := args[0]; {
		case arg == "--config" && len(args) > 1:
			rest, args = append(rest, arg, args[1]), args[1:]
		case arg == "help" && words == nil:
			rest = append(rest, "--help")
		case arg == "--version":
			words = []string{"version"}
		case strings.HasPrefix(arg, "-"):
			rest = append(rest, arg)
		default:
			words = append(words, arg)
		}
		args, command = args[1:], lookup(groups, strings.Join(words, " "))
	}
	if command != nil {
		if len(args) > 0 { // "hook install" is not "hook"
			if longer := lookup(groups, command.Name+" "+args[0]); longer != nil {
				command, args = longer, args[1:]
			}
		}
		return command, append(rest, args...), nil
	}
	if words == nil || slices.Contains(rest, "--help") {
		return nil, nil, nil
	}
	var all, related []string
	for _, group := range groups {
		for _, command := range group.Commands {
			if all = append(all, command.Name); strings.HasPrefix(command.Name, words[0]+" ") {
				related = append(related, command.Name)
			}
		}
	}
	if slices.Contains(events.Actions, events.Action(words[0])) {
		return nil, nil, Usagef("unknown command %q; did you mean sermo request %s?", words[0], strings.Join(words, " "))
	}
	if related != nil {
		return nil, nil, UsageError{config.OneOf("command", strings.Join(words[:min(2, len(words))], " "), related)}
	}
	return nil, nil, Usagef("%w\nsee sermo --help", config.OneOf("command", words[0], all))
}

func lookup(groups []Group, name string) *Command {
	for _, group := range groups {
		if i := slices.IndexFunc(group.Commands, func(c Command) bool { return c.Name == name }); i >= 0 {
			return &group.Commands[i]
		}
	}
	return nil
}

func arity(args string) (least, most int) {
	required, optional, _ := strings.Cut(args, "[")
	least = len(strings.Fields(required))
	if strings.Contains(args, "...") {
		return least, 1 << 30
	}
	return least, least + len(strings.Fields(optional))
}

func (c *Call) overview(groups []Group) {
	fmt.Fprintln(c.Out, "Sermo is the one gate through which people, automation and agents change this host.")
	for _, group := range groups {
		fmt.Fprintf(c.Out, "\n%s\n", group.Title)
		for _, command := range group.Commands {
			summary, _, _ := strings.Cut(command.Summary, "\n")
			fmt.Fprintf(c.Out, "  %-32s %s\n", command.Name+" "+command.Args, summary)
		}
	}
	fmt.Fprintln(c.Out, "\nEvery command takes --config FILE, --json and --help.")
}

// Client returns a client of the daemon that the configuration names.
func (c *Call) Client() (*api.Client, error) {
	site, err := config.Locate(c.Config)
	return &api.Client{Site: site}, err
}

// Open calls the daemon and returns its answer to be read as it comes.
func (c *Call) Open(method, path string, body any) (io.ReadCloser, error) {
	client, err := c.Client()
	if err != nil {
		return nil, err
	}
	return client.Open(c, method, path, body)
}

// Relay prints the daemon's answer at path as it comes.
func (c *Call) Relay(path string) error {
	answer, err := c.Open(api.GET, path, nil)
	if err != nil {
		return err
	}
	defer answer.Close()
	_, err = io.Copy(c.Out, answer)
	return err
}

// Ask calls the daemon and decodes its answer. With --json it prints the answer
// as it came, and the caller's Printf does nothing.
func Ask[Reply any](c *Call, method, path string, body any) (*Reply, error) {
	Expect[Reply]()
	answer, err := c.Open(method, path, body)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	text, err := io.ReadAll(answer)
	if err != nil {
		return nil, err
	}
	if c.JSON {
		_, _ = c.Out.Write(text)
	}
	reply := new(Reply)
	return reply, json.Unmarshal(text, reply)
}

// Expect has the JSON package study a type while the daemon works on the answer.
// For an event that is a tenth of the whole command.
func Expect[Reply any]() {
	go func() { _ = json.Unmarshal([]byte("{}"), new(Reply)) }()
}

// Printf prints text for a person, unless JSON was asked for. Whatever the
// arguments hold, a terminal will only display it.
func (c *Call) Printf(format string, args ...any) {
	if !c.JSON {
		_, _ = c.Out.WriteString(events.Printable(fmt.Sprintf(format, args...)))
	}
}

// PrintJSON prints v if JSON was asked for.
func (c *Call) PrintJSON(v any) {
	if c.JSON {
		_ = json.NewEncoder(c.Out).Encode(v) // Main reports a failure to write
	}
}

// Duration declares a flag that takes a positive duration, in days too.
func (c *Call) Duration(target *config.Duration, name, usage string) {
	c.Flags.Func(name, usage, func(text string) error { return target.UnmarshalText([]byte(text)) })
}

// Indent puts prefix before each line of text, and ends it with a newline. Lines
// of outside text then cannot pass for sermo's own.
func Indent(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + strings.ReplaceAll(text, "\n", "\n"+prefix) + "\n"
}
