package config

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// execStart returns the words of a unit's last ExecStart=, drop-ins included.
func execStart(unit string) (words []string) {
	_, file := job{systemd, strings.TrimSuffix(unit, ".service")}.locate()
	dropIns := map[string]string{}
	for _, dir := range slices.Backward(unitFolders) { // of two with one name, the earlier folder's counts
		files, _ := filepath.Glob(filepath.Join(dir, unit+".d", "*.conf"))
		for _, dropIn := range files {
			dropIns[filepath.Base(dropIn)] = dropIn
		}
	}
	files := []string{file}
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		files = append(files, dropIns[name])
	}
	for _, file := range files {
		text, _ := os.ReadFile(file)
		for line := range strings.Lines(strings.ReplaceAll(string(text), "\\\n", " ")) {
			if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "ExecStart" {
				words = strings.Fields(value)
			}
		}
	}
	return words
}

// withOptionsOf makes a check read the files that a unit's own command does. For
// each of the options to which that gives a plain path, the check gets the same.
func withOptionsOf(unit string, options []string, check Argv) Argv {
	words := execStart(unit)
	for _, option := range options {
		var given []string
		for i := 1; i < len(words); i++ {
			if path := strings.Trim(words[i], `"'`); words[i-1] == option && filepath.IsAbs(path) && !strings.ContainsAny(path, "$%") {
				given = append(given, option, path)
			}
		}
		if i := slices.Index(check, option); given != nil && i >= 0 {
			check = slices.Delete(check, i, i+2)
		}
		check = append(check, given...)
	}
	return check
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
