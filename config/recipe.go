package config

import (
	"cmp"
	"fmt"
	"maps"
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

// CurrentPreflight is Preflight with the check that the service's unit or script calls for now,
// and the folders that its start would make.
func (s *Service) CurrentPreflight() map[string]Check {
	if len(s.Preflight) == 0 {
		return s.Preflight
	}
	current, folders := maps.Clone(s.Preflight), s.folders
	l := s.launch()
	if s.options != "" {
		if err := diverted(s.options, l); err != nil {
			current["config"] = s.impossible(current["config"], err)
		}
	}
	if l != nil { // or else the back end says that it is absent or masked
		if s.recipe != nil {
			current["config"] = s.checkOfLaunch(l)
		}
		if s.Unit != "" {
			folders = l.folders
		}
	}
	for name, check := range current {
		check.Folders = folders
		current[name] = check
	}
	return current
}

// checkOfLaunch runs the check where the server runs, and as its user: the program
// and the files may be that user's to change.
func (s *Service) checkOfLaunch(l *Launch) Check {
	r, err := s.recipe, l.Err
	switch wrapped := l.Command != nil && !r.profile.runsServer(l.Command[0]); {
	case (wrapped || l.Command == nil) && s.isUsual(l):
		return s.Preflight["config"]
	case wrapped:
		err = fmt.Errorf("%s is a wrapper, and not %s's own program", l.Command[0], r.profile.name)
	case err == nil:
		check := r.checkOf(l.Command)
		check.Within, check.User = &l.Runs, cmp.Or(s.User, l.Runs.User, check.User)
		return check
	}
	return s.impossible(r.Check, err)
}

// impossible returns a check that fails in place of one that would read the wrong files.
func (s *Service) impossible(usual Check, why error) Check {
	impossible := fmt.Sprintf("cannot tell which configuration %s reads: %v; set preflight.config", s.starter(), why)
	return Check{Optional: usual.Optional, Impossible: impossible}
}

// ChecksItsUnit reports whether the service's preflight is made from its unit's files.
func (s *Service) ChecksItsUnit() bool { return s.recipe != nil && s.Unit != "" }

// CheckedDropIns returns the names of the drop-ins that go into that preflight.
func (s *Service) CheckedDropIns() []string {
	if l := s.launch(); l != nil {
		return l.dropIns
	}
	return nil
}

// CheckedAsEmpty returns the variables in the unit's command that its files do not set.
func (s *Service) CheckedAsEmpty() []string {
	if !s.ChecksItsUnit() || s.launch() == nil {
		return nil
	}
	return s.launch().unset
}
