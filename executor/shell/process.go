package shell

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// processActs turns the many ways to signal a process or control a service into the acts
// process:signal and service:control.
func (w *walker) processActs(c *call) {
	switch c.program {
	case "kill", "pkill", "killall":
		w.kill(c)
	case "systemctl":
		verb := c.operand(0)
		if c.has("--now") && verb != "enable" && verb != "unmask" && verb != "reenable" {
			verb = "stop"
		}
		if verb == "kill" && slices.ContainsFunc(c.values("-s", "--signal"), words{"*HUP", "*USR1"}.match) {
			verb = "reload"
		}
		elsewhere := c.has("-H", "--host", "-M", "--machine")
		for i := 1; i < len(c.operands) && w.spend(len(verb)); i++ {
			w.control(verb, c.operands[i], elsewhere)
		}
	case "service":
		w.control(c.operand(1), c.operand(0), false)
	case "rc-update", "sv", "supervisorctl":
		w.control(c.operand(0), c.operand(1), false)
	case "nginx":
		for _, verb := range c.values("-s") {
			w.control(verb, "nginx", false)
		}
	case "pg_ctl", "pg_ctlcluster", "apachectl", "mysqladmin":
		elsewhere := c.has("-h", "--host")
		for _, verb := range c.operands {
			w.control(verb, controlled(c.program), elsewhere)
		}
	default:
		if strings.Contains(c.file, "/init.d/") || strings.Contains(c.file, "/rc.d/") {
			w.control(c.operand(0), c.program, false)
		}
	}
}

// controlled returns the executable that a server's own control program starts and stops.
func controlled(program string) string {
	switch program {
	case "apachectl":
		return "apache2"
	case "mysqladmin":
		return "mysqld"
	}
	return "postgres"
}

func unitName(unit string) string {
	return strings.TrimSuffix(strings.TrimSuffix(unit, ".service"), ".socket")
}

func (w *walker) control(verb, unit string, elsewhere bool) {
	c := &call{program: "service:control", operands: []string{unitName(unit)}, options: []option{{"--verb", verb}}}
	if strings.Contains(unit, "*") {
		c.selector = w.selector(strings.ReplaceAll(regexp.QuoteMeta(c.operands[0]), `\*`, ".*") + "$")
	}
	if !elsewhere {
		w.markManaged(c)
	}
	w.check(c)
}

// markManaged adds --managed to an act whose operand refers to one of sermo's services.
func (w *walker) markManaged(c *call) {
	if w.remote {
		return
	}
	for _, s := range w.in.Managed {
		var names words
		for _, exe := range s.Executables {
			names = append(names, path.Base(exe))
		}
		if c.program == "service:control" {
			names = append(names, s.Name)
			for _, unit := range s.Units {
				names = append(names, unitName(unit))
			}
		}
		for _, pid := range s.PIDs {
			if text := strconv.Itoa(pid); strings.TrimPrefix(c.operands[0], "-") == text {
				names = append(names, c.operands[0])
			}
		}
		if c.names(0, names) {
			c.service = s.Name
			c.options = append(c.options, option{name: "--managed"})
			return
		}
	}
}

var signalNames = words{
	"HUP", "INT", "QUIT", "ABRT", "KILL", "TERM", "STOP", "TSTP", "CONT", "USR1", "USR2", "WINCH", "SEGV", "ALRM", "PIPE",
}

// takeSignal separates a signal given as -9 or -KILL, which would read as bundled options, from the rest.
func takeSignal(args []string) (signal string, rest []string) {
	for i, arg := range args {
		name, isOption := strings.CutPrefix(strings.ToUpper(arg), "-")
		name = strings.TrimPrefix(name, "SIG")
		if arg == "--" || arg == "-s" {
			break
		}
		if _, err := strconv.Atoi(name); isOption && (err == nil || signalNames.match(name)) {
			return name, slices.Concat(args[:i], args[i+1:])
		}
	}
	return "", args
}

func (w *walker) kill(original *call) {
	signal, args := takeSignal(original.args)
	c := w.book.parseCall(slices.Concat([]string{original.program}, args))
	given := c.values("-s", "--signal")
	if c.program == "pkill" { // whose -s is a session
		given = c.values("--signal")
	}
	if len(given) > 0 {
		signal = strings.TrimPrefix(strings.ToUpper(given[len(given)-1]), "SIG")
	}
	if (words{"0", "CONT", "WINCH"}).match(signal) {
		return
	}
	send := func(target string, selector *regexp.Regexp) {
		act := &call{program: "process:signal", operands: []string{target}, selector: selector}
		act.options = []option{{"--by", c.program}, {"--signal", cmp.Or(signal, "TERM")}}
		w.markManaged(act)
		w.check(act)
	}
	targets := c.operands
	if c.program == "kill" {
		targets = args // a negative pid is not an option
	} else if len(targets) == 0 && c.has("-u", "-U", "--user", "--euid", "--uid") && !c.has("-P", "-t", "-F", "-g") {
		send("-1", nil)
	}
	byPattern, ending := c.program == "pkill" || c.has("-r", "--regexp"), exactness(c)
	for i, target := range targets {
		expression, listed := strings.CutPrefix(target, pidsOf)
		switch {
		case c.program == "kill" && i > 0 && targets[i-1] == "-s":
		case listed && expression == "":
			send("-1", nil)
		case listed:
			send(expression, w.selector(expression))
		case byPattern:
			send(target, w.selector(processExpression(target)+ending))
		default:
			send(path.Base(target), nil)
		}
	}
}

func exactness(c *call) string {
	if c.has("-x", "--exact") {
		return "$"
	}
	return ""
}

// processExpression reduces a pattern for a command line to one for the name of its program.
func processExpression(pattern string) string {
	program, _, hasArguments := strings.Cut(pattern, " ")
	program = strings.ReplaceAll(program, `\|`, "|")
	if strings.HasPrefix(strings.TrimPrefix(program, "^"), "/") {
		program = path.Base(program)
	}
	if program = strings.TrimSuffix(program, ":"); hasArguments {
		return program + "$"
	}
	return cmp.Or(program, ".")
}

// selector compiles an expression that picks names by their beginning. It is nil if it can't be read.
func (w *walker) selector(expression string) *regexp.Regexp {
	const costPerByte = 128
	if (words{"*{*", `*\p*`}).match(expression) || !w.spend(costPerByte*(8+len(expression))) {
		return nil // counts and classes can compile to far more than their text
	}
	re, err := regexp.Compile("(?i)^(?:" + expression + ")")
	if err != nil {
		return nil
	}
	return re
}

// listedProcesses returns the pids that a call prints, or "" if it is no such call.
func listedProcesses(c *call) string {
	switch c.program {
	case "pgrep":
		if len(c.operands) > 0 {
			return pidsOf + processExpression(c.operands[0]) + exactness(c)
		}
		if !c.has("-P", "-t", "-F", "-g") {
			return pidsOf
		}
	case "pidof":
		names := make([]string, len(c.operands))
		for i, operand := range c.operands {
			names[i] = pidsOf + path.Base(operand) + "$"
		}
		return strings.Join(names, " ")
	case "ps":
		if names := c.values("-C"); len(names) > 0 {
			return pidsOf + names[0] + "$"
		}
		if !c.has("-p", "--pid", "--ppid") {
			return pidsOf
		}
	case "lsof":
		if slices.ContainsFunc(c.args, words{"*:22", "*:ssh"}.match) {
			return pidsOf + "sshd$"
		}
	case "systemctl":
		if slices.ContainsFunc(c.args, words{"*MainPID"}.match) {
			return pidsOf + unitName(c.lastOperand())
		}
	case "tmux":
		if slices.Contains(c.args, "#{pid}") {
			return pidsOf + "tmux$"
		}
	}
	return ""
}
