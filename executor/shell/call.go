package shell

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// A tool says how a program, or one of its verbs, reads its arguments. A verb's entry ("git push")
// takes over from its program's, and inherits the long options and the dry runs.
type tool struct {
	Aliases     words `yaml:"aliases"`
	Values      words `yaml:"values"`      // options that take the next argument
	Attached    words `yaml:"attached"`    // short options whose value, if any, is attached
	DryRun      words `yaml:"dry_run"`     // options, or a last operand, with which nothing is changed
	OneDash     bool  `yaml:"one_dash"`    // -force is one option, the same as --force
	Abbreviates bool  `yaml:"abbreviates"` // --har is --hard

	Runs   *int  `yaml:"runs"`   // after this many operands comes another command
	Joins  bool  `yaml:"joins"`  // that command is joined with spaces and read as text in Language
	Remote bool  `yaml:"remote"` // it runs on another host or in a container
	Chdir  words `yaml:"chdir"`  // options that give its working folder

	Language string `yaml:"language"` // of Text, File and, lacking those, standard input
	Text     words  `yaml:"text"`     // options whose value is text to run
	File     words  `yaml:"file"`     // options whose value names a file of such text
}

var languages = []string{"", "shell", "sql", "mysql", "redis", "mongo", "python", "javascript", "perl"}

func (t *tool) takesValue(name string) bool {
	return slices.Contains(t.Values, name) || slices.Contains(t.Text, name) ||
		slices.Contains(t.File, name) || slices.Contains(t.Chdir, name)
}

// A call is one run of a program, or one act, with its arguments sorted out.
type call struct {
	program  string
	file     string   // the program as it was written
	args     []string // as given
	options  []option
	operands []string // verbs included
	inner    []string // the command that a wrapper runs
	tools    []*tool  // the program's entry, then its verbs'

	selector *regexp.Regexp // if set, the operand also stands for every name that this matches
	glob     bool           // the operand is a path whose last name is a pattern
	service  string         // the managed service that an act touches
}

type option struct{ name, value string }

var plainTool = &tool{}

// tool returns the entry of the call's innermost verb.
func (c *call) tool() *tool { return c.tools[len(c.tools)-1] }

// program returns the usual name of the program at this path, and the verbs that the name implies.
func (b *Rulebook) program(file string) (name string, verbs []string) {
	name = strings.TrimSuffix(strings.ToLower(path.Base(file)), ".exe")
	if strings.HasPrefix(name, "mkfs.ext") {
		return "mke2fs", nil
	} else if strings.HasPrefix(name, "mkfs.") {
		return "mkfs", nil
	}
	for _, spelling := range [...]string{name, strings.TrimRight(name, "0123456789.-_")} {
		if alias := b.aliases[spelling]; alias != nil {
			return alias[0], alias[1:]
		}
		if b.tools[spelling] != nil {
			return spelling, nil
		}
	}
	return name, nil
}

func (b *Rulebook) parseCall(argv []string) *call {
	name, verbs := b.program(argv[0])
	c := &call{program: name, file: argv[0], args: argv[1:], tools: []*tool{plainTool}}
	if len(verbs) > 0 {
		c.args = slices.Concat(verbs, c.args)
	}
	if t := b.tools[name]; t != nil {
		c.tools[0] = t
	}
	verbPath, sinceVerb, optionsEnded := name, 0, false
	for args := c.args; len(args) > 0; args = args[1:] {
		arg := args[0]
		switch runs := c.tool().Runs; {
		case !optionsEnded && arg == "--" && len(args) == 1: // ends nothing
		case !optionsEnded && arg == "--":
			optionsEnded = true
			c.options = append(c.options, option{name: arg})
		case !optionsEnded && len(arg) > 1 && arg[0] == '-':
			if c.addOption(arg) && len(args) > 1 {
				args = args[1:]
				c.options[len(c.options)-1].value = args[0]
			}
		case runs != nil && sinceVerb >= *runs && c.tool().Joins && c.tool().Language != "shell":
			c.inner = append(c.inner, arg) // options may follow a query
		case runs != nil && sinceVerb >= *runs:
			c.inner = args
			return c
		default:
			c.operands = append(c.operands, arg)
			if sinceVerb++; sinceVerb > 1 {
				continue
			}
			if t := b.tools[verbPath+" "+arg]; t != nil {
				verbPath, sinceVerb = verbPath+" "+arg, 0
				// "git -C dir switch" is not "git switch -C".
				c.options = slices.DeleteFunc(c.options, func(o option) bool { return slices.Contains(c.tool().Chdir, o.name) })
				c.tools = append(c.tools, t)
			}
		}
	}
	return c
}

// addOption records an option or a bundle of them, and reports whether the next argument is a value.
func (c *call) addOption(arg string) (wantsValue bool) {
	if c.tools[0].OneDash {
		arg = "-" + strings.TrimLeft(arg, "-")
	}
	if c.tools[0].OneDash || arg[1] == '-' {
		name, value, attached := strings.Cut(arg, "=")
		c.options = append(c.options, option{name, value})
		return !attached && slices.ContainsFunc(c.tools, func(t *tool) bool { return t.takesValue(name) })
	}
	for i := 1; i < len(arg); i++ {
		name, rest := "-"+arg[i:i+1], arg[i+1:]
		attached := strings.HasPrefix(rest, "=") || slices.Contains(c.tool().Attached, name)
		if attached || c.tool().takesValue(name) {
			c.options = append(c.options, option{name, strings.TrimPrefix(rest, "=")})
			return !attached && rest == ""
		}
		c.options = append(c.options, option{name: name})
	}
	return false
}

func (c *call) spelled(o option, names []string) bool {
	abbreviated := len(c.tools) > 0 && c.tools[0].Abbreviates && len(o.name) > len("--x")
	return slices.ContainsFunc(names, func(name string) bool {
		return name == o.name || abbreviated && strings.HasPrefix(name, o.name)
	})
}

// has reports whether one of the options is on. The last mention wins, and "--x=false" or "--no-x" is off.
func (c *call) has(names ...string) bool {
	for _, o := range slices.Backward(c.options) {
		if c.spelled(o, names) {
			return !strings.EqualFold(o.value, "false") && o.value != "none"
		}
		if positive, ok := strings.CutPrefix(o.name, "--no-"); ok && slices.Contains(names, "--"+positive) {
			return false
		}
	}
	return false
}

func (c *call) values(names ...string) (values []string) {
	for _, o := range c.options {
		if c.spelled(o, names) {
			values = append(values, o.value)
		}
	}
	return values
}

// operand returns the operand at index i, or "" if there is none.
func (c *call) operand(i int) string {
	if i < 0 || i >= len(c.operands) {
		return ""
	}
	return c.operands[i]
}

func (c *call) lastOperand() string { return c.operand(len(c.operands) - 1) }

// names reports whether operand i refers to one of the choices.
func (c *call) names(i int, choices words) bool {
	operand := c.operands[i]
	return choices.match(operand) || c.selector != nil && slices.ContainsFunc(choices, c.selector.MatchString) ||
		c.glob && slices.ContainsFunc(choices, func(file string) bool { return expandsTo(operand, file) })
}

// changesNothing reports whether the call only prints help or a preview.
func (c *call) changesNothing() bool {
	on := func(names ...string) bool { // Go programs read --help=0 as off
		return c.has(names...) && !slices.ContainsFunc(c.values(names...), words{"0", "f"}.match)
	}
	return on("--help", "-help") || slices.ContainsFunc(c.tools, func(t *tool) bool {
		return on(t.DryRun...) || !c.has("--") && slices.Contains(t.DryRun, c.lastOperand())
	})
}
