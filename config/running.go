package config

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// running says how a server's process shows which files it was started with. Unless
// a profile says otherwise, its command line or title has all the options in Files.
type running struct {
	Hides     []string          `yaml:"hides"`     // the options that it does not show
	Brackets  bool              `yaml:"brackets"`  // its title has the value of the others in brackets, and no option
	Flags     string            `yaml:"flags"`     // the letters that an option may be bundled after
	Below     map[string]string `yaml:"below"`     // options that name a folder, and the file in it that is read if no other says
	Variables map[string]string `yaml:"variables"` // a control program turns each into this option
	Usual     []string          `yaml:"usual"`     // patterns of what it reads if no option says
}

// ChecksAnother reports whether a server with this command line or title reads other
// files at a reload than the profile's check does.
func (s *Service) ChecksAnother(commandLine string) bool {
	p := s.checker
	if p == nil {
		return false
	}
	check := s.CurrentPreflight()["config"]
	if check.Command == nil { // it is impossible, and says so itself
		return false
	}
	started, checked := p.filesIn(commandLine), p.filesIn(p.impliedBy(check, s.Env)+strings.Join(check.Command, " "))
	if _, file, titled := strings.Cut(commandLine, "("); titled && p.Running.Brackets {
		started = []namedFile{{path: filepath.Clean(strings.TrimSuffix(strings.TrimSpace(file), ")"))}}
	}
	if len(started) == 0 || len(checked) == 0 {
		return slices.ContainsFunc(append(started, checked...), func(f namedFile) bool { return !MatchesAny(p.Running.Usual, f.path) })
	}
	return !slices.Equal(started, checked)
}

// impliedBy returns the options that a control program adds to the check's, each followed by a space.
func (p *profile) impliedBy(check Check, own map[string]string) (options string) {
	if p.installOf(check.Command[0]) >= 0 { // the server itself
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(p.Running.Variables)) {
		value := own[name]
		if value == "" && check.Within != nil {
			value = check.Within.Env[name]
		}
		if value != "" {
			options += p.Running.Variables[name] + " " + value + " "
		}
	}
	return options
}

type namedFile struct{ option, path string }

// filesIn returns the configurations that a command line names, as far as a running server would show them.
func (p *profile) filesIn(commandLine string) (named []namedFile) {
	words := strings.Fields(commandLine)
	var implied []namedFile
	for i, word := range words {
		if bundle, ok := strings.CutPrefix(word, "-"); ok {
			word = "-" + strings.TrimLeft(bundle, p.Running.Flags)
		}
		for _, option := range p.Files {
			value, ok := strings.CutPrefix(word, option)
			if !ok || option[0] != '-' || slices.Contains(p.Running.Hides, option) {
				continue
			}
			if value == "" && i+1 < len(words) {
				value = words[i+1]
			}
			switch value = strings.TrimPrefix(value, "="); {
			case p.Running.Below[option] != "":
				implied = []namedFile{{path: filepath.Join(value, p.Running.Below[option])}}
			case p.Running.Brackets: // the last one counts, however it is spelt
				named = []namedFile{{path: filepath.Clean(value)}}
			default:
				named = append(named, namedFile{option, value})
			}
		}
	}
	if named == nil {
		return implied
	}
	return named
}
