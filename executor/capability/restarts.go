package capability

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"sermo/events"
	"sermo/executor/proc"
)

// Without systemd, a service that a package's script starts is apt's descendant, and
// could never leave apt's sandbox. So the scripts find sermod in the place of these
// programs, and it answers as they do under a policy-rc.d that forbids the action.
var serviceTools = []string{"invoke-rc.d", "rc-service", "service"}

// dpkgPath is the PATH that apt gives dpkg, unless it is told another.
const dpkgPath = "/usr/sbin:/usr/bin:/sbin:/bin"

// standIns is a folder of links to sermod, and of the list of what they have held back.
type standIns string

func newStandIns(parent string) (standIns, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(parent, "apt-")
	for _, tool := range serviceTools {
		if _, absent := proc.LookPath(tool, dpkgPath); err == nil && absent == nil {
			err = os.Symlink(self, filepath.Join(dir, tool))
		}
	}
	return standIns(dir), err
}

func (s standIns) list() string { return filepath.Join(string(s), "held") }

// aftermath returns a line for each thing that is left to do once apt has ended.
func (s standIns) aftermath(apt events.Process) (lines string) {
	text, _ := os.ReadFile(s.list())
	for _, name := range slices.Compact(slices.Sorted(strings.FieldsSeq(string(text)))) {
		lines += fmt.Sprintf("\n%s was left as it is; if it runs, it needs sermo request restart %[1]s", events.Printable(name))
	}
	for _, stray := range strays(apt) {
		lines += "\n" + stray + " was started by a package's script itself, and is in apt's sandbox until it is restarted"
	}
	return lines
}

// standIn is sermod under the name of a tool, to which it passes on mere questions.
func standIn(tool string, args []string) error {
	words := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	if len(words) < 2 || words[1] == "status" || slices.Contains(args, "--query") {
		program, err := proc.LookPath(tool, dpkgPath)
		if err != nil {
			return err
		}
		return syscall.Exec(program, append([]string{program}, args...), os.Environ())
	}
	fmt.Fprintf(os.Stderr, "sermo held back %s %s\n", words[0], words[1])
	link, err := exec.LookPath(tool)
	if err != nil {
		return err
	}
	list, err := os.OpenFile(standIns(filepath.Dir(link)).list(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer list.Close()
	_, err = fmt.Fprintln(list, words[0])
	return err
}

// strays lists the daemons in apt's sandbox, which a script has started by other means.
func strays(apt events.Process) (found []string) {
	table, _ := proc.Table()
	for _, p := range table {
		if p.Parent != 1 || p.StartTicks < apt.StartTicks {
			continue
		}
		if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID)); strings.Contains(string(status), "\nNoNewPrivs:\t1\nSeccomp:\t2\n") {
			exe, _ := proc.Exe(p.PID)
			found = append(found, events.Printable(fmt.Sprintf("pid %d (%s)", p.PID, exe)))
		}
	}
	return found
}
