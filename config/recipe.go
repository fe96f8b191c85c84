package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// recipe makes a server's check from the command that runs it. The check gets all
// of that command's arguments, so it is the server that works out which files they name.
type recipe struct {
	profile *profile
	Check   // as the catalog has it
}

func (r recipe) checkOf(command Argv) Check {
	check := r.Check
	check.Command = nil
	for _, word := range r.Command {
		if word == "$ARGS" {
			check.Command = append(check.Command, without(r.profile.Omit, command[1:])...)
		} else {
			check.Command = append(check.Command, r.profile.fill(Argv{word}, strings.NewReplacer("$PROGRAM", command[0]))...)
		}
	}
	return check
}

func without(omit, args []string) (kept []string) {
	for i := 0; i < len(args); i++ {
		switch name, _, joined := strings.Cut(args[i], "="); {
		case !slices.Contains(omit, name+" VALUE") && !slices.Contains(omit, name):
			kept = append(kept, args[i])
		case !joined && !slices.Contains(omit, name):
			i++
		}
	}
	return kept
}

// CurrentPreflight is Preflight with the check that the service's unit calls for now.
// Units and their environment files change without a reload of sermo's configuration.
func (s *Service) CurrentPreflight() map[string]Check {
	if s.recipe == nil {
		return s.Preflight
	}
	u := readUnit(s.Unit)
	if len(u.settings) == 0 && u.err == nil { // the back end says that it is absent or masked
		return s.Preflight
	}
	check, err := s.recipe.checkOfUnit(u, s.User)
	if errors.Is(err, errWrapper) && u.packaged() && profileOf(s.Unit) == s.recipe.profile && !strings.Contains(s.Unit, "@") {
		return s.Preflight // the distribution's own wrapper reads the distribution's file
	} else if err != nil {
		check = Check{Optional: s.recipe.Optional}
		check.Impossible = fmt.Sprintf("cannot tell which configuration %s reads: %v; set preflight.config", s.Unit, err)
	}
	current := maps.Clone(s.Preflight)
	current["config"] = check
	return current
}

// ChecksItsUnit reports whether the service's preflight is made from its unit's files.
func (s *Service) ChecksItsUnit() bool { return s.recipe != nil }

// CheckedDropIns returns the names of the drop-ins that go into that preflight.
func (s *Service) CheckedDropIns() (names []string) {
	for _, file := range readUnit(s.Unit).sources {
		if filepath.Ext(file) == ".conf" {
			names = append(names, filepath.Base(file))
		}
	}
	return names
}

var errWrapper = errors.New("a wrapper")

// checkOfUnit runs the check where the unit runs, and as its user: the program
// and the files may be that user's to change.
func (r recipe) checkOfUnit(u *unitFile, user User) (Check, error) {
	command, privileged, err := u.command(r.profile.Files)
	if command != nil && !r.profile.runsServer(command[0]) {
		err = fmt.Errorf("%s is %w, and not %s's own program", command[0], errWrapper, r.profile.name)
	}
	if err = cmp.Or(u.err, err); err != nil {
		return Check{}, err
	}
	for _, key := range []string{"RootDirectory", "RootImage", "DynamicUser"} {
		if !slices.Contains([]string{"", "no", "false", "off", "0"}, u.last(key)) {
			return Check{}, fmt.Errorf("no check can run under its %s=", key)
		}
	}
	check := r.checkOf(command)
	check.Within = &Runs{Env: u.knownEnvironment()}
	if dir, optional := strings.CutPrefix(u.last("WorkingDirectory"), "-"); dir != "" {
		if !filepath.IsAbs(dir) {
			dir = unknown + dir + unknown
		}
		if !optional || exists(dir) || allKnown(dir) != nil {
			check.Within.Dir = Path(dir)
		}
	}
	if !privileged {
		check.User = cmp.Or(user, User(u.last("User")), check.User)
		check.Within.Groups = append(u.words("SupplementaryGroups"), strings.Fields(u.last("Group"))...)
		check.Within.LowPorts = slices.Contains(u.words("AmbientCapabilities"), "CAP_NET_BIND_SERVICE")
	}
	return check, allKnown(append([]string{string(check.Within.Dir), string(check.User)}, check.Within.Groups...)...)
}
