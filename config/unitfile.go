package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// unitFile is the [Service] section of a unit, drop-ins included, as it is on disk.
type unitFile struct {
	name     string
	settings map[string][]string // each key's values since it was last emptied
	env      map[string]string
	sources  []string // the files that set its command or environment
	unset    []string // the variables that its command takes for empty
	err      error    // of the first file that could not be read
}

// knownEnvironment returns the variables that the unit sets with Environment= and
// EnvironmentFile=, as far as they can be read.
func (u *unitFile) knownEnvironment() map[string]string {
	env := maps.Clone(u.env)
	maps.DeleteFunc(env, func(_, value string) bool { return strings.Contains(value, unknown) })
	return env
}

// readUnit returns no settings for a unit that is absent or masked.
func readUnit(unit string) *unitFile {
	j, file := job{systemd, strings.TrimSuffix(unit, ".service")}.locate()
	u := &unitFile{name: j.file(), settings: map[string][]string{}, env: map[string]string{}}
	if file == "" {
		return u
	}
	for _, file := range append([]string{file}, dropIns(j)...) {
		serviceSettings(u.read(file, false), func(key, value string) {
			if key == "ExecStart" || strings.HasPrefix(key, "Environment") {
				u.sources = append(u.sources, file)
			}
			if u.settings[key] = append(u.settings[key], value); value == "" {
				delete(u.settings, key)
			}
		})
	}
	u.readEnvironment()
	return u
}

// packaged reports whether the unit's command and environment are as a package installed them.
func (u *unitFile) packaged() bool {
	return !slices.ContainsFunc(u.sources, func(file string) bool { return !strings.HasPrefix(strings.TrimPrefix(file, "/usr"), "/lib/") })
}

// read opens only a regular file, since a pipe could hold up a request for ever.
func (u *unitFile) read(file string, optional bool) string {
	var text []byte
	info, err := os.Stat(file)
	switch {
	case optional && errors.Is(err, fs.ErrNotExist), err == nil && info.Mode()&fs.ModeCharDevice != 0: // masked by /dev/null
		return ""
	case err == nil && !info.Mode().IsRegular():
		err = fmt.Errorf("%s is not a regular file", file)
	case err == nil:
		text, err = ReadInput(file)
	}
	u.err = cmp.Or(u.err, err)
	return string(text)
}

// dropIns returns a unit's drop-ins in the order in which they apply. Of several
// with one name, the first that systemd comes upon counts.
func dropIns(j job) (files []string) {
	groups := [][]string{dropInNames(j.name)}
	if p := profileOf(j.name); p != nil { // ssh has those of sshd too
		for _, alias := range p.Units {
			if alias == j.name || strings.Contains(alias, "*") {
				continue
			}
			if actual, _ := (job{systemd, alias}).locate(); actual == j {
				groups = append(groups, dropInNames(alias))
			}
		}
	}
	found := map[string]string{}
	folders := slices.DeleteFunc(slices.Clone(unitFolders), func(dir string) bool { return !exists(dir) })
	for _, names := range append(groups, []string{"service.d"}) {
		for _, dir := range folders {
			for _, name := range names {
				entries, _ := os.ReadDir(dir + "/" + name)
				for _, entry := range entries {
					if base := entry.Name(); filepath.Ext(base) == ".conf" && base[0] != '.' {
						found[base] = cmp.Or(found[base], filepath.Join(dir, name, base))
					}
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		files = append(files, found[name])
	}
	return files
}

// dropInNames returns the folders of a unit, of its template, and of each part of
// its name that ends in a dash.
func dropInNames(name string) []string {
	names := []string{name + ".service.d"}
	prefix, _, templated := strings.Cut(name, "@")
	if templated {
		names = append(names, prefix+"@.service.d")
	}
	for i := len(prefix) - 2; i > 0; i-- {
		if prefix[i] == '-' {
			names = append(names, prefix[:i+1]+".service.d")
		}
	}
	return names
}

// readEnvironment follows systemd.exec(5): files override Environment=, wherever they stand.
func (u *unitFile) readEnvironment() {
	for _, assignment := range u.words("Environment") {
		if name, value, ok := strings.Cut(assignment, "="); ok && isVariable(name) {
			u.env[name] = value
		}
	}
	for _, setting := range u.settings["EnvironmentFile"] {
		pattern, optional := strings.CutPrefix(withSpecifiers(setting, u.name), "-")
		if u.err = cmp.Or(u.err, allKnown(pattern)); !filepath.IsAbs(pattern) {
			continue
		}
		files, _ := filepath.Glob(pattern)
		if files == nil {
			files = []string{pattern}
		}
		for _, file := range files {
			readAssignments(u.read(file, optional), u.env)
		}
	}
	for _, unset := range u.words("UnsetEnvironment") {
		if name, value, only := strings.Cut(unset, "="); !only || u.env[name] == value {
			delete(u.env, name)
		}
	}
}

// words returns those of all of a key's values.
func (u *unitFile) words(key string) (words []string) {
	for _, value := range u.settings[key] {
		for _, word := range splitWords(value, true) {
			words = append(words, withSpecifiers(word, u.name))
		}
	}
	return words
}

// last returns the value of a key that has only one.
func (u *unitFile) last(key string) (value string) {
	for _, value = range u.settings[key] {
		value = withSpecifiers(value, u.name)
	}
	return value
}

// command returns what ExecStart= runs. A $NAME that the unit does not set gives
// no word, unless it follows one of needy, which cannot do without.
func (u *unitFile) command(needy []string) (argv Argv, privileged bool, err error) {
	words := u.words("ExecStart")
	if len(u.settings["ExecStart"]) != 1 || len(words) == 0 || slices.Contains(words, ";") {
		return nil, false, errors.New("it does not run exactly one command")
	}
	argv = Argv{strings.TrimLeft(words[0], "@-:+!")}
	flags := strings.TrimSuffix(words[0], argv[0])
	if words = words[1:]; strings.Contains(flags, "@") && len(words) > 0 { // the next is only argv[0]
		words = words[1:]
	}
	for _, word := range words {
		name, alone := strings.CutPrefix(word, "$")
		switch value, set := u.env[name]; {
		case strings.Contains(flags, ":"):
			argv = append(argv, word)
		case !alone || strings.HasPrefix(name, "{") || strings.HasPrefix(name, "$"):
			argv = append(argv, withVariables(word, u.env))
		case value == "" && slices.Contains(needy, filepath.Base(argv[len(argv)-1])):
			argv = append(argv, unknown+word+unknown)
		case !set:
			u.unset = append(u.unset, name)
		default:
			argv = append(argv, splitWords(value, false)...)
		}
	}
	return argv, strings.ContainsAny(flags, "+!"), allKnown(argv...)
}

// launch returns nil for a unit that is absent or masked. needy is as for command.
func (u *unitFile) launch(needy []string) *Launch {
	if len(u.settings) == 0 && u.err == nil {
		return nil
	}
	command, privileged, err := u.command(needy)
	l := &Launch{Command: command, Runs: Runs{Env: u.knownEnvironment()}, Usual: command != nil && u.err == nil && u.packaged()}
	l.folders, l.unset = u.folders(), u.unset
	for _, file := range u.sources {
		if filepath.Ext(file) == ".conf" {
			l.dropIns = append(l.dropIns, filepath.Base(file))
		}
	}
	for _, key := range []string{"RootDirectory", "RootImage", "DynamicUser"} {
		if err == nil && !slices.Contains([]string{"", "no", "false", "off", "0"}, u.last(key)) {
			err = fmt.Errorf("no check can run under its %s=", key)
		}
	}
	if dir, optional := strings.CutPrefix(u.last("WorkingDirectory"), "-"); dir != "" {
		if !filepath.IsAbs(dir) {
			dir = unknown + dir + unknown
		}
		if !optional || exists(dir) || allKnown(dir) != nil {
			l.Runs.Dir = Path(dir)
		}
	}
	if !privileged {
		l.Runs.User = User(u.last("User"))
		l.Runs.Groups = append(u.words("SupplementaryGroups"), strings.Fields(u.last("Group"))...)
		l.Runs.LowPorts = slices.Contains(u.words("AmbientCapabilities"), "CAP_NET_BIND_SERVICE")
	}
	l.Err = cmp.Or(u.err, err, allKnown(slices.Concat([]string{string(l.Runs.Dir), string(l.Runs.User)}, l.Runs.Groups, slices.Sorted(maps.Values(u.env)))...))
	return l
}

// folders returns those that systemd makes before it runs the unit; see systemd.exec(5).
func (u *unitFile) folders() (all []Folder) {
	for _, kind := range [][2]string{{"Runtime", "/run"}, {"State", "/var/lib"}, {"Cache", "/var/cache"}, {"Logs", "/var/log"}} {
		mode, _ := strconv.ParseUint(u.last(kind[0]+"DirectoryMode"), 8, 12)
		for _, word := range u.words(kind[0] + "Directory") {
			name, _, _ := strings.Cut(word, ":")
			f := Folder{Path(filepath.Join(kind[1], name)), User(u.last("User")), u.last("Group"), uint32(mode)}
			if _, err := cmp.Or(f.User, "0").Lookup(); err == nil && filepath.IsLocal(name) && allKnown(name, f.Group) == nil {
				all = append(all, f)
			}
		}
	}
	return all
}

func allKnown(words ...string) error {
	if parts := strings.Split(strings.Join(words, ""), unknown); len(parts) > 1 {
		return fmt.Errorf("the value of %s is not in its files", parts[1])
	}
	return nil
}

// Spellings returns the names under which the init system would act on the
// service: its unit or script, and those of its profile that lead there.
func (s *Service) Spellings() (names []string) {
	if s.Unit+s.OpenRC == "" {
		return nil
	}
	if p := profileOf(s.Uses); p != nil {
		names = slices.Concat(p.Units, p.Aliases, []string{p.name})
	}
	return append(names, s.Unit+s.OpenRC)
}
