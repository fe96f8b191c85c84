package hook

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Root returns the folder to give [Agent.Install]: the project's, or the home if project is empty.
// It refuses one in which the agent would not look, since a hook there would silently guard nothing.
func (a Agent) Root(project string) (string, error) {
	if project != "" {
		if !slices.Contains([]Agent{Claude, Codex, Gemini, Cursor}, a) {
			return "", fmt.Errorf("cannot hook into %s for one project\nleave out --project", a)
		}
		return filepath.Abs(project)
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	variable, folder := a.relocation()
	if moved, usual := os.Getenv(variable), filepath.Join(home, folder); moved != "" && !sameFolder(moved, usual) {
		return "", fmt.Errorf("cannot hook into %s: %s moves its settings to %s\nmake %s a symlink to that folder", a, variable, moved, usual)
	}
	return home, nil
}

// relocation returns the variable, if any, that makes an agent read another folder than this one in the home.
func (a Agent) relocation() (variable, folder string) {
	switch a {
	case Claude:
		return "CLAUDE_CONFIG_DIR", ".claude"
	case Codex:
		return "CODEX_HOME", ".codex"
	case Copilot:
		return "COPILOT_HOME", ".copilot"
	case Pi:
		return "PI_CODING_AGENT_DIR", ".pi/agent"
	case Hermes:
		return "HERMES_HOME", ".hermes"
	default:
		return "", ""
	}
}

func sameFolder(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return filepath.Clean(a) == b || errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
