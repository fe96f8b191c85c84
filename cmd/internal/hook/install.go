package hook

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// timeoutSeconds leaves room for a daemon that is started on demand.
const timeoutSeconds = 20

// orBlock follows the hook's command for agents that pass it to a shell and go ahead after any exit but 2.
// They also want a reason on stderr, which the shell gives when the program is gone.
const orBlock = " || exit 2"

var (
	//go:embed plugins/pi.ts
	piPlugin string
	//go:embed plugins/hermes.py
	hermesPlugin string
	//go:embed plugins/hermes.yaml
	hermesManifest string
)

// A Change reports what [Agent.Install] or [Agent.Uninstall] did.
type Change struct {
	Path    string // the settings file or plug-in
	Changed bool   // false if it was already as wanted
	Note    string // a step that is left to the user, if any
}

// Install makes the agent run argv before every shell command. Argv should be an absolute path, "hook",
// the agent's name and any options. An earlier hook of sermo's is replaced and all else is kept; a
// settings file that can't be understood is left alone. Home may also be a project's folder, for the
// agents that read settings from there.
func (a Agent) Install(home string, argv []string) (Change, error) {
	if len(argv) == 0 {
		return Change{}, errors.New("cannot install a hook with no command")
	}
	change, err := a.configure(home, argv, true)
	switch a {
	case Codex:
		change.Note = "Codex skips a new hook until you trust it: open /hooks in Codex"
	case Hermes:
		change.Note = "Hermes loads a plug-in once it is enabled: run hermes plugins enable sermo"
	default:
	}
	return change, err
}

// Uninstall removes the hook that runs argv, and any other of sermo's. Argv may be nil.
func (a Agent) Uninstall(home string, argv []string) (Change, error) {
	return a.configure(home, argv, false)
}

func (a Agent) configure(home string, argv []string, install bool) (Change, error) {
	if !filepath.IsAbs(home) {
		return Change{}, fmt.Errorf("cannot find the settings of %s: the home folder %q is not absolute", a, home)
	}
	switch a {
	case Pi:
		return placeFile(filepath.Join(home, ".pi/agent/extensions/sermo.ts"), plugin(piPlugin, argv, install))
	case Hermes:
		dir := filepath.Join(home, ".hermes/plugins/sermo")
		code, err := placeFile(filepath.Join(dir, "__init__.py"), plugin(hermesPlugin, argv, install))
		if err != nil {
			return code, err
		}
		manifest, err := placeFile(filepath.Join(dir, "plugin.yaml"), plugin(hermesManifest, argv, install))
		return Change{Path: dir, Changed: code.Changed || manifest.Changed}, err
	default:
	}
	s, ok := a.settings(shellJoin(argv))
	if !ok {
		_, err := Lookup(string(a))
		return Change{}, err
	}
	file := filepath.Join(home, s.file)
	return rewriteFile(file, func(text []byte) ([]byte, error) {
		text, err := editDocument(text, func(root json.RawMessage) (json.RawMessage, error) { return s.edit(root, install) })
		if err != nil {
			return nil, fmt.Errorf("cannot change %s, and left it alone: it %w", file, err)
		}
		return text, nil
	})
}

// plugin fills in a plug-in's source, or returns nil if it is to be removed.
func plugin(source string, argv []string, install bool) []byte {
	if !install {
		return nil
	}
	return []byte(strings.Replace(source, `["sermo"]`, string(marshal(argv)), 1))
}

// settings says where in which JSON file an agent keeps its hooks.
type settings struct {
	agent    Agent
	file     string
	list     []string // the path to the list of hooks
	matcher  string   // if set, the list holds groups of hooks, each with a matcher
	handler  handler
	requires []string // the path to a value without which no hook runs
	required string   // and that value
}

type handler struct {
	Type       string `json:"type,omitempty"`
	Command    string `json:"command,omitempty"`
	Bash       string `json:"bash,omitempty"`
	Timeout    int    `json:"timeout,omitempty"`
	TimeoutSec int    `json:"timeoutSec,omitempty"`
	TimeoutMs  int    `json:"timeoutMs,omitempty"`
	OnFailure  string `json:"onFailure,omitempty"`
	OnError    string `json:"onError,omitempty"`
	FailClosed bool   `json:"failClosed,omitempty"`
}

func (a Agent) settings(command string) (settings, bool) {
	s := settings{agent: a, list: []string{"hooks", "PreToolUse"}, matcher: "Bash"}
	switch a {
	case Claude:
		s.file = ".claude/settings.json"
		s.handler = handler{Type: "command", Command: command, Timeout: timeoutSeconds, OnFailure: "block"}
	case Codex:
		s.file = ".codex/hooks.json"
		s.handler = handler{Type: "command", Command: command + orBlock, Timeout: timeoutSeconds}
	case Gemini:
		s.file, s.list, s.matcher = ".gemini/settings.json", []string{"hooks", "BeforeTool"}, "run_shell_command"
		s.handler = handler{Type: "command", Command: command + orBlock, Timeout: timeoutSeconds * 1000}
	case Cursor:
		s.file, s.list, s.matcher = ".cursor/hooks.json", []string{"hooks", "beforeShellExecution"}, ""
		s.handler = handler{Command: command, Timeout: timeoutSeconds, FailClosed: true}
		s.requires, s.required = []string{"version"}, "1"
	case Copilot: // which denies after any exit but 0
		s.file, s.list, s.matcher = ".copilot/hooks/sermo.json", []string{"hooks", "preToolUse"}, ""
		s.handler = handler{Type: "command", Bash: command, TimeoutSec: timeoutSeconds}
		s.requires, s.required = []string{"version"}, "1"
	case ZCode:
		s.file, s.list = ".zcode/cli/config.json", []string{"hooks", "events", "PreToolUse"}
		s.handler = handler{Type: "command", Command: command, TimeoutMs: timeoutSeconds * 1000, OnError: "deny"}
		s.requires, s.required = []string{"hooks", "enabled"}, "true"
	default:
		return settings{}, false
	}
	return s, true
}

func (s settings) edit(root json.RawMessage, install bool) (json.RawMessage, error) {
	var entry json.RawMessage
	if install {
		entry = marshal(s.handler)
		if s.matcher != "" {
			entry = object{{"matcher", marshal(s.matcher)}, {"hooks", marshal([]handler{s.handler})}}.encode()
		}
	}
	if install && s.agent == ZCode && s.wakesOthers(root) {
		return nil, errors.New(`has other hooks, which are off and would start to run with sermo's
remove them, or set "hooks.enabled" to true yourself, and install again`)
	}
	if install && s.requires != nil {
		var err error
		root, err = editAt(root, s.requires, func(value json.RawMessage) (json.RawMessage, error) {
			if value != nil && string(value) != s.required {
				return nil, fmt.Errorf("is %s where the hook needs %s", value, s.required)
			}
			return json.RawMessage(s.required), nil
		})
		if err != nil {
			return nil, err
		}
	}
	return editAt(root, s.list, func(list json.RawMessage) (json.RawMessage, error) { return s.replace(list, entry) })
}

// wakesOthers reports whether setting ZCode's one switch for all hooks would turn on any but sermo's.
func (s settings) wakesOthers(root json.RawMessage) bool {
	var config struct {
		Hooks struct {
			Enabled bool
			Events  map[string][]json.RawMessage
		}
	}
	_ = json.Unmarshal(root, &config) // what has another shape is no hook
	for _, items := range config.Hooks.Events {
		if slices.ContainsFunc(items, func(item json.RawMessage) bool { return s.without(item) != nil }) {
			return !config.Hooks.Enabled
		}
	}
	return false
}

// replace takes sermo's hooks out of a list and its groups. Entry, unless nil, goes where the first was.
func (s settings) replace(list, entry json.RawMessage) (json.RawMessage, error) {
	var items, kept []json.RawMessage
	if list != nil && json.Unmarshal(list, &items) != nil {
		return nil, errors.New("is not a list")
	}
	at := -1
	for _, item := range items {
		rest := s.without(item)
		if at < 0 && !bytes.Equal(rest, item) {
			at = len(kept)
		}
		if rest != nil {
			kept = append(kept, rest)
		}
	}
	switch {
	case entry == nil && at < 0:
		return list, nil
	case entry != nil && at < 0:
		kept = append(kept, entry)
	case entry != nil:
		kept = slices.Insert(kept, at, entry)
	}
	return enclose('[', kept, ']'), nil
}

// without returns a hook or a group less sermo's hooks, or nil if nothing else is left.
func (s settings) without(item json.RawMessage) json.RawMessage {
	var h struct{ Command, Bash string }
	if json.Unmarshal(item, &h) == nil && s.isOurs(h.Command+h.Bash) {
		return nil
	}
	group, err := parseObject(item)
	if err != nil || group.get("hooks") == nil {
		return item
	}
	switch hooks, err := s.replace(group.get("hooks"), nil); {
	case err != nil || bytes.Equal(hooks, group.get("hooks")):
		return item
	case hooks == nil:
		return nil
	default:
		return group.with("hooks", hooks).encode()
	}
}

// isOurs recognises the very command being installed, and "sermo hook AGENT" under any path and options.
func (s settings) isOurs(command string) bool {
	command = strings.TrimSuffix(command, orBlock)
	if command != "" && command == strings.TrimSuffix(s.handler.Command+s.handler.Bash, orBlock) {
		return true
	}
	words := strings.Fields(command)
	hook := slices.Index(words, "hook")
	return hook > 0 && slices.Contains(words[hook:], string(s.agent)) && !strings.ContainsAny(command, ";|&") &&
		slices.ContainsFunc(words[:hook], func(word string) bool { return path.Base(strings.Trim(word, `'"`)) == "sermo" })
}

func shellJoin(argv []string) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		words[i] = shellQuote(arg)
	}
	return strings.Join(words, " ")
}

func shellQuote(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./=:,+@"
	if word != "" && strings.Trim(word, plain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
