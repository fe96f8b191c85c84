package config

import (
	"os"
	"slices"
	"strings"
)

// Discover returns the services that run on this host and are worth configuring:
// those in the catalog, and the units that were written for this host.
func Discover() (found []*Service) {
	system, running := hostInit()
	if !running {
		return nil
	}
	names := system.installed("*")
	for _, c := range clusters() {
		names = append(names, "postgresql@"+c.name)
	}
	bare := &Config{Defaults: builtinDefaults}
	for _, name := range names {
		if _, file := (job{system, name}).locate(); profileOf(name) == nil && !strings.HasPrefix(file, "/etc/systemd/system/") {
			continue
		}
		s, err := bare.lookUp(name)
		if err == nil && s.seemsUp() && !slices.ContainsFunc(found, s.Equal) && (s.Uses != "" || !s.Protected()) {
			found = append(found, s)
		}
	}
	slices.SortFunc(found, func(a, b *Service) int { return strings.Compare(a.Name, b.Name) })
	return found
}

// seemsUp also goes by the pidfile, as OpenRC keeps no state for a plain script.
func (s *Service) seemsUp() bool {
	text, _ := os.ReadFile(string(s.Pidfile))
	pid, _, _ := strings.Cut(strings.TrimSpace(string(text)), "\n")
	return s.job().active() || pid != "" && exists("/proc/"+pid+"/stat")
}
