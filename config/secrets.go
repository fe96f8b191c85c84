package config

import (
	"regexp"
	"strings"
	"sync"
	"unicode"

	"sermo/events/redact"
)

// Secrets returns the values in the service's configuration, and in its unit's or
// script's command and environment, that must not be shown. It fails if those files
// cannot be read in time.
func (s *Service) Secrets() (*redact.Secrets, error) {
	secrets := new(redact.Secrets)
	secrets.AddEnv(s.Env)
	if l := s.launch(); l != nil {
		if l.unread {
			return nil, l.Err
		}
		secrets.AddEnv(l.Runs.Env)
		secrets.AddArgs(l.Command)
	}
	for _, argv := range s.Commands() {
		secrets.AddArgs(argv)
	}
	for _, p := range s.Probes() {
		secrets.AddURL(string(p.HTTP))
		for _, credential := range credentialsIn(p.Send) {
			secrets.AddArgs([]string{"password=" + credential})
		}
	}
	return secrets, nil
}

// login matches AUTH, PASS and LOGIN as Redis, SMTP, POP, FTP and IMAP have them.
// Its groups are the last argument, quoted or not. Redis may frame each with its length.
var login = sync.OnceValue(func() *regexp.Regexp {
	const gap = `(?: +|\r\n\$\d+\r\n)`
	return regexp.MustCompile(`(?i)(?:^|\s)(?:auth|pass|login)` + gap + `(?:[^\s"]+` + gap + `|"[^"\n]*" +)*(?:"([^"\n]*)"|(\S+))`)
})

// credentialsIn picks them out of what a probe sends, since a server that
// repeats one seldom repeats the whole text.
func credentialsIn(send string) (found []string) {
	if send == "" {
		return nil
	}
	for _, match := range login().FindAllStringSubmatch(send, -1) {
		found = append(found, match[1]+match[2])
	}
	shown := redact.Shapes(send)
	for word := range strings.FieldsFuncSeq(send, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"'=&;,:`, r) }) {
		if !strings.Contains(shown, word) {
			found = append(found, word)
		}
	}
	return found
}
