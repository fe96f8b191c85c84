// Package initscript works out which command an init script would start, from its
// text and that of the files that it sources. It runs none of them, and a value that
// only running them would give is an error wherever it is used.
package initscript

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"sermo/config"
)

// IsNative tells an openrc-run script from a plain one, which rc-service only executes.
func IsNative(text []byte) bool {
	line := firstLine(text)
	return bytes.Contains(line, []byte("openrc-run")) || bytes.Contains(line, []byte("runscript"))
}

func firstLine(text []byte) []byte {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	return line
}

// Read is a [config.ScriptReader]. It knows a start by start-stop-daemon or
// supervise-daemon, and OpenRC's own from the variable "command".
func Read(file string, env map[string]string, isServer func(string) bool) config.Launch {
	text, err := readRegular(file)
	if err != nil {
		return config.Launch{Err: err}
	}
	sh := newShell(file, env)
	sh.bash = bytes.Contains(firstLine(text), []byte("bash"))
	if IsNative(text) {
		sh.sourceSettings(file)
	}
	sh.run(file, text, always)
	starts := sh.starts()
	if IsNative(text) && !slices.Contains(sh.functions, "start") {
		starts = [][]string{sh.defaultStart()}
	}

	var found *config.Launch
	for _, words := range starts {
		l := launchOf(words, sh.environment())
		switch {
		case l == nil, !slices.Contains(words, "--") && !isServer(l.Command[0]): // a helper, or a wrapper
		case found != nil && !reflect.DeepEqual(found, l):
			sh.fail(errors.New("it has several ways to start"))
		default:
			found = l
		}
	}
	if found == nil {
		usual := sh.err == nil && !sh.settingsExport && len(env) == 0 && packaged(file, text)
		return config.Launch{Usual: usual, Err: cmp.Or(sh.err, errors.New("it does not give the server to start-stop-daemon"))}
	}
	if found.Err = cmp.Or(sh.err, found.Err); isUnknown(found.Command[0]) {
		found.Command = nil
	}
	return *found
}

// sourceSettings reads what openrc-run does before a script; see openrc-run(8).
func (sh *shell) sourceSettings(script string) {
	name := filepath.Base(script)
	level, _ := os.ReadFile("/run/openrc/softlevel")
	maps.Copy(sh.values, map[string]string{"RC_SVCNAME": name, "SVCNAME": name, "RC_SERVICE": script, "RC_RUNLEVEL": strings.TrimSpace(string(level))})
	etc := filepath.Dir(filepath.Dir(script))
	more, _ := filepath.Glob(etc + "/rc.conf.d/*.conf")
	files := append([]string{etc + "/rc.conf"}, more...)
	family, _, _ := strings.Cut(name, ".")
	for _, name := range slices.Compact([]string{family, name}) {
		file := etc + "/conf.d/" + name
		if _, err := os.Stat(file + "." + sh.values["RC_RUNLEVEL"]); err == nil {
			file += "." + sh.values["RC_RUNLEVEL"]
		}
		files = append(files, file)
	}
	for _, file := range files {
		sh.source(file, always, false)
	}
}

// defaultStart returns the words of OpenRC's own start, which it passes through eval.
func (sh *shell) defaultStart() []string {
	const common = `--start --exec $command ${chroot:+--chroot} $chroot ${directory:+--chdir} $directory ${command_user:+--user} $command_user `
	switch supervisor := sh.values["supervisor"]; supervisor {
	case "", "start-stop-daemon":
		return sh.split(strings.Join(sh.split(common+`$start_stop_daemon_args -- $command_args $command_args_background`), " "))
	case "supervise-daemon":
		return sh.split(strings.Join(sh.split(common+`${supervise_daemon_args:-$start_stop_daemon_args} -- $command_args $command_args_foreground`), " "))
	}
	sh.fail(errors.New("its supervisor is not one of OpenRC's own"))
	return nil
}

// launchOf reads the arguments of start-stop-daemon, and returns nil if they start nothing.
func launchOf(words []string, env map[string]string) *config.Launch {
	options, args := words, []string(nil)
	if i := slices.Index(words, "--"); i >= 0 {
		options, args = words[:i], words[i+1:]
	}
	all := func(names ...string) (values []string) {
		for i, word := range options {
			if name, value, joined := strings.Cut(word, "="); slices.Contains(names, name) {
				if !joined && i+1 < len(options) {
					value = options[i+1]
				}
				values = append(values, value)
			}
		}
		return values
	}
	last := func(names ...string) string {
		values := append([]string{""}, all(names...)...)
		return values[len(values)-1]
	}
	program := cmp.Or(last("--startas", "-a"), last("--exec", "-x"))
	if all("--start", "-S") == nil || all("--test", "-t") != nil || program == "" {
		return nil
	}
	for _, assignment := range all("--env", "-e") {
		name, value, _ := strings.Cut(assignment, "=")
		env[name] = value
	}
	user, group, _ := strings.Cut(cmp.Or(last("--chuid", "-c"), last("--user", "-u")), ":")
	l := &config.Launch{Command: append(config.Argv{program}, args...), Runs: config.Runs{
		User: config.User(user), Dir: config.Path(last("--chdir", "-d")), Env: env, Groups: strings.Fields(group + " " + last("--group", "-g")),
	}}
	used := slices.Concat(l.Command, l.Runs.Groups, slices.Sorted(maps.Values(env)), []string{user, string(l.Runs.Dir)})
	maps.DeleteFunc(env, func(_, value string) bool { return isUnknown(value) })
	for i, word := range options { // it could be any option, unless it is the value of one that does not matter
		if i == 0 || !slices.Contains([]string{"--pidfile", "-p", "--name", "-n", "--retry", "-R", "--wait", "-w"}, options[i-1]) {
			used = append(used, word)
		}
	}
	if i := slices.IndexFunc(used, isUnknown); i >= 0 {
		l.Err = fmt.Errorf("only running it would give the value of %s", strings.Split(used[i], unknown)[1])
	} else if all("--chroot", "-r") != nil {
		l.Err = errors.New("no check can run in its chroot")
	}
	return l
}

// packaged reports whether dpkg installed the script with this very text.
func packaged(file string, text []byte) bool {
	status, _ := os.ReadFile("/var/lib/dpkg/status")
	return bytes.Contains(status, fmt.Appendf(nil, "\n %s %x\n", file, md5.Sum(text)))
}

// readRegular opens no pipe, which could hold up a request for ever.
func readRegular(file string) ([]byte, error) {
	if info, err := os.Stat(file); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", file)
	}
	return config.ReadInput(file)
}
