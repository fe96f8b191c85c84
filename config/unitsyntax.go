package config

import (
	"strconv"
	"strings"
)

// serviceSettings calls set for each setting in the [Service] section of a unit
// file; see systemd.syntax(7).
func serviceSettings(text string, set func(key, value string)) {
	var section, begun string
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF") + "\n\n") {
		line = strings.TrimRight(line, "\r\n")
		if bare := strings.TrimSpace(line); strings.HasPrefix(bare, "#") || strings.HasPrefix(bare, ";") {
			continue
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			begun += line[:len(line)-1] + " "
			continue
		}
		line, begun = strings.TrimSpace(begun+line), ""
		if strings.HasPrefix(line, "[") {
			section = line
		} else if key, value, ok := strings.Cut(line, "="); ok && section == "[Service]" {
			set(strings.TrimSpace(key), strings.TrimSpace(value))
		}
	}
}

// splitWords splits at white space outside quotes, and removes the quotes. In a
// unit file a backslash begins one of C's escapes; in a variable's value it only
// protects the next character.
func splitWords(text string, cEscapes bool) (words []string) {
	var word []byte
	var quote byte
	begun := false
	for text != "" {
		c := text[0]
		rest := text[1:]
		switch {
		case c == '\\' && rest != "":
			var meant string
			meant, rest = unescape(text, cEscapes)
			word, begun = append(word, meant...), true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, begun = c, true
		case quote != 0 || !strings.ContainsRune(" \t\r\n", rune(c)):
			word, begun = append(word, c), true
		case begun:
			words, word, begun = append(words, string(word)), nil, false
		}
		text = rest
	}
	if begun {
		words = append(words, string(word))
	}
	return words
}

// unescape reads the escape with which text begins.
func unescape(text string, cEscapes bool) (meant, rest string) {
	switch {
	case !cEscapes || strings.ContainsAny(text[1:2], `"';`):
		return text[1:2], text[2:]
	case text[1] == 's':
		return " ", text[2:]
	}
	switch r, multibyte, rest, err := strconv.UnquoteChar(text, 0); {
	case err != nil:
		return text[:2], text[2:]
	case multibyte:
		return string(r), rest
	default:
		return string([]byte{byte(r)}), rest
	}
}

// readAssignments adds the variables of an EnvironmentFile= to env. It is no
// shell script: nothing is expanded, and a quote counts only at a value's start.
func readAssignments(text string, env map[string]string) {
	for text != "" {
		line, rest, _ := strings.Cut(text, "\n")
		name, _, ok := strings.Cut(line, "=")
		bare := strings.TrimSpace(name)
		if ok && !strings.HasPrefix(bare, "#") && !strings.HasPrefix(bare, ";") {
			var value string
			if value, rest = assignedValue(text[len(name)+1:]); isVariable(bare) {
				env[bare] = value
			}
		}
		text = rest
	}
}

func assignedValue(text string) (value, rest string) {
	var read []byte
	var quote byte
	kept, unquoted := 0, false // kept leaves out the white space at the end
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case c == '\\' && quote != '\'' && i+1 < len(text):
			if i++; quote != 0 && !strings.ContainsAny(text[i:i+1], "\"\\`$\n") {
				read = append(read, c)
			}
			if text[i] != '\n' {
				read = append(read, text[i])
			}
			kept, unquoted = len(read), quote == 0
		case quote == 0 && c == '\n':
			return string(read[:kept]), text[i+1:]
		case quote == 0 && !unquoted && (c == '"' || c == '\''):
			quote = c
		case quote != 0 || !strings.ContainsRune(" \t\r", rune(c)):
			read = append(read, c)
			kept, unquoted = len(read), quote == 0
		case unquoted:
			read = append(read, c)
		}
	}
	return string(read[:kept]), ""
}

func isVariable(name string) bool {
	return name != "" && (name[0] < '0' || name[0] > '9') &&
		strings.Trim(name, "_0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ") == ""
}

// unknown stands on both sides of a specifier or variable whose value cannot be
// worked out, so that it is an error only where it is used. No real word holds it.
const unknown = "\x00"

// withSpecifiers replaces %i and its like; see systemd.unit(5).
func withSpecifiers(word, unit string) string {
	before, after, found := strings.Cut(word, "%")
	if !found || after == "" {
		return word
	}
	name := strings.TrimSuffix(unit, ".service")
	prefix, instance, _ := strings.Cut(name, "@")
	last := prefix[strings.LastIndex(prefix, "-")+1:]
	value, known := map[byte]string{
		'%': "%", 'n': unit, 'N': name, 'p': prefix, 'P': unescapeName(prefix), 'i': instance, 'I': unescapeName(instance),
		'j': last, 'J': unescapeName(last), 'E': "/etc", 't': "/run", 'S': "/var/lib", 'C': "/var/cache", 'L': "/var/log",
	}[after[0]]
	if !known {
		value = unknown + "%" + after[:1] + unknown
	}
	return before + value + withSpecifiers(after[1:], unit)
}

// unescapeName undoes systemd-escape(1).
func unescapeName(name string) string {
	return strings.Join(splitWords(strings.ReplaceAll(name, "-", "/"), true), "")
}

// withVariables replaces ${NAME} and $$ within one word; see systemd.service(5).
func withVariables(word string, env map[string]string) string {
	before, after, found := strings.Cut(word, "$")
	if !found {
		return word
	}
	name, rest, closed := strings.Cut(after, "}")
	if name, braced := strings.CutPrefix(name, "{"); braced && closed {
		value, set := env[name]
		if !set {
			value = unknown + "${" + name + "}" + unknown
		}
		return before + value + withVariables(rest, env)
	}
	return before + "$" + withVariables(strings.TrimPrefix(after, "$"), env)
}
