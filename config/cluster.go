package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sermo/config/hostfile"
)

// cluster is one of Debian's PostgreSQL servers, such as 15-main.
type cluster struct {
	name string
	auto bool // it starts with the host
}

func clusters() (all []cluster) {
	files, _ := filepath.Glob("/etc/postgresql/*/*/postgresql.conf")
	for _, file := range files {
		dir := filepath.Dir(file)
		c := cluster{name: filepath.Base(filepath.Dir(dir)) + "-" + filepath.Base(dir), auto: true}
		text, _ := os.ReadFile(dir + "/start.conf")
		for line := range strings.Lines(string(text)) {
			if mode, _, _ := strings.Cut(line, "#"); strings.TrimSpace(mode) != "" {
				c.auto = strings.TrimSpace(mode) == "auto"
			}
		}
		all = append(all, c)
	}
	return all
}

// startedClusters returns the units of the clusters that start with the host or
// run now, which leaves out the one that an upgrade has retired. If there is no
// such cluster, it returns them all.
func startedClusters() (units []string) {
	var idle []string
	for _, c := range clusters() {
		if unit := "postgresql@" + c.name; c.auto || exists("/run/postgresql/"+c.name+".pid") {
			units = append(units, unit)
		} else {
			idle = append(idle, unit)
		}
	}
	if units == nil {
		return idle
	}
	return units
}

// diverted says why a cluster may not read the configuration in its folder, which
// is the one that the catalog checks. options is its pg_ctl.conf, and l may be nil.
func diverted(options Path, l *Launch) error {
	var given []string
	if l != nil && l.unread {
		return l.Err
	} else if l != nil && l.Command != nil {
		if given = slices.Clone(l.Command); filepath.Base(given[0]) != "pg_ctlcluster" {
			return fmt.Errorf("it runs %s in place of pg_ctlcluster", given[0])
		}
	}
	text, err := hostfile.Read(string(options))
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(text)) {
		setting, _, _ := strings.Cut(line, "#")
		given = append(given, setting)
	}
	for word := range strings.FieldsFuncSeq(strings.Join(given, " "), func(r rune) bool { return strings.ContainsRune(" \t\r\n'\"=", r) }) {
		if word[0] == '-' && !MatchesAny(controlOptions, word) {
			return fmt.Errorf("its unit or %s gives it the option %s", options, word)
		}
	}
	return nil
}

// controlOptions are those of pg_ctlcluster and pg_ctl that change nothing that the server reads.
var controlOptions = []string{
	"--", "--skip-systemctl-redirect", "--foreground", "--stdlog", "-[wWsc]", "--wait", "--no-wait", "--silent", "--core-files",
	"-[tlm]*", "--timeout", "--log", "--mode",
}
