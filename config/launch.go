package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sermo/config/hostfile"
)

// Launch is how a unit or a script starts its server, going by the files on disk.
type Launch struct {
	Command Argv // nil if a script leaves that to another program
	Runs    Runs
	Usual   bool  // it is all as a package installed it, so even a wrapper reads the distribution's file
	Err     error // why no check can be made from it

	unread  bool     // its files were not read in time, so Err is all that is known
	dropIns []string // the names of those that set the command or the environment
	unset   []string // the variables that the command takes for empty
	folders []Folder
}

// Folder is one that is made for a service as it starts, such as its RuntimeDirectory=.
type Folder struct {
	Path  Path
	User  User   // root if empty
	Group string // the user's if empty
	Mode  uint32 // 0755 if zero
}

// A ScriptReader works out what an init script would start. It is the daemon's to
// supply, since a shell's grammar would slow each start of the CLI.
type ScriptReader func(file string, env map[string]string, isServer func(program string) bool) Launch

// Current returns a copy of the service that reads its unit or script once, when
// first asked. Those files change without a reload of sermo's configuration.
func (s *Service) Current(read ScriptReader) *Service {
	current := *s
	current.launched = sync.OnceValue(func() *Launch { return s.readLaunch(read) })
	return &current
}

// launch returns nil if there is nothing to read, or the unit is absent or masked.
func (s *Service) launch() *Launch {
	if s.launched != nil {
		return s.launched()
	}
	return s.readLaunch(func(file string, _ map[string]string, _ func(string) bool) Launch {
		return Launch{Err: fmt.Errorf("only the daemon reads %s, as sermo request start %s --dry-run shows", file, s.Name)}
	})
}

func (s *Service) readLaunch(read ScriptReader) *Launch {
	if s.Unit == "" && s.recipe == nil {
		return nil
	}
	l, err := hostfile.InTime("the files of "+s.starter(), hostfile.Patience, func() *Launch { return s.readFiles(read) })
	if err != nil {
		return &Launch{Err: err, unread: true}
	}
	return l
}

func (s *Service) readFiles(read ScriptReader) *Launch {
	switch {
	case s.recipe == nil:
		return readUnit(s.Unit).launch(nil)
	case s.Unit != "":
		return readUnit(s.Unit).launch(s.recipe.profile.Files)
	case s.OpenRC != "":
		if _, file := s.job().locate(); file != "" {
			return new(read(file, nil, s.recipe.profile.runsServer))
		}
		return nil
	case filepath.Dir(s.Script.Start[0]) != InitScripts:
		return &Launch{Command: s.Script.Start}
	case !slices.Equal(s.Script.Start[1:], Argv{"start"}):
		return &Launch{Err: errors.New(`its script gets other arguments than "start"`)}
	}
	return new(read(s.Script.Start[0], s.Env, s.recipe.profile.runsServer))
}

// starter names the unit, script or program that starts the service.
func (s *Service) starter() string {
	if s.Script != nil {
		return s.Script.Start[0]
	}
	return cmp.Or(s.Unit, s.OpenRC)
}

// isUsual reports whether the service is its profile's own unit or script, and no instance.
func (s *Service) isUsual(l *Launch) bool {
	return l.Usual && profileOf(filepath.Base(s.starter())) == s.recipe.profile && !strings.Contains(s.starter(), "@")
}
