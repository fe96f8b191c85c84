// Package redact keeps secrets out of the log, which nobody can edit afterwards.
//
// It removes two kinds: values that it was told about, such as a service's
// environment, and text shaped like a credential wherever it stands.
package redact

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"sermo/events"
)

const mask = "[redacted]"

const (
	secretWord = `(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|auth|(?:api|access|private|secret|signing|unlock)[_-]?key|[_-]key|signature)`
	value      = `(?:"[^"\n]*"|'[^'\n]*'|[^\s"'&;,]+)`
)

// shapes are credentials that can be told by sight. Group 1 stays, the rest of
// the match goes, and group 2, if any, stays too.
var shapes = sync.OnceValue(func() (all []*regexp.Regexp) {
	for _, shape := range []string{
		`(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z)`,
		`()(?:[\w+/=]+\r?\n)+-----END [A-Z ]*PRIVATE KEY-----`, // the tail of some text may start within a key
		`()` + events.UnlockPrefix + `\w+`,
		`(://[^/\s:@]*:)[^\s/]+(@)`,
		`(://[\w.-]+:)\d*[^\s\d/][^\s@?]*(@)`, // with a slash in it, and so not a port and a path
		`(://)[^/\s:@]{16,}(@)`,
		`(?i)(cookie["']?\s*[:=]\s*["']?)[^\s"';]+(?:; ?[^\s"';=]+=[^\s"';]*)*`,
		`(?i)(authorization["']?\s*[:=]\s*["']?(?:[a-z]+ )?)[^\s"']+`,
		`(?i)(\bbearer )[\w.~+/=-]{8,}`,
		`(?i)(` + secretWord + `["']?\s*=\s*)` + value + `(?:,[^\s"'&;,=]+\b)*`,
		`((?:PASSWORD|SECRET|TOKEN)_[A-Z0-9_]+=)(?:"[^"\n]*"|'[^'\n]*'|[^\s"'&;,/][^\s"'&;,]*)`,
		`(?i)((?:password|passwd|passphrase|secret|token|\bpass|(?:api|access|auth|private|secret)[_-]?key)\\?["']?:[ \t]*)(?:\\"[^"\n]*"|` + value + `)`,
		`(?i)(\b(?:set|config) \w*(?:secret|password|token)\w* )` + value,
		`(?i)([?&](?:key|sig|code)=)` + value,
		`(?i)(\s--?[\w-]*` + secretWord + `[ \t]+)(?:"[^"\n]*"|'[^'\n]*'|[^\s"'-]\S*)`,
		`(?i)(\b(?:identified by|password)\s+)(?:'[^'\n]*'|"[^"\n]*")`,
		`(\b(?:mysql|mariadb)\w*\s(?:[^\n|;&]*?\s)?-p)` + value,
		`(\b(?:sshpass|mongo\w*|login)\s(?:[^\n|;&]*?\s)?-p ?)` + value,
		`(\bredis-cli\s(?:[^\n|;&]*?\s)?-a )` + value,
		`(\s(?:-u|--user)[ =]?["']?[\w.@-]+:)[^\s"']*[^\s"'\d][^\s"']*`,
		`(\b(?:echo|printf) (?:-\w+ )?)[^|\n;&]+( ?\| ?(?:sudo (?:-\w+ )*-\w*S\b|(?:sudo )?(?:chpasswd|passwd)\b|[^|\n;&]*--password-stdin))`,
		`(\bhtpasswd -\w*b\w* (?:\S+ ){2}|\bopenssl enc\s(?:[^\n|;&]*?\s)?-[kK] )` + value,
		`(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]+`,
		`()\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|hv[sb]\.|AIza|npm_)[\w-]{16,}`,
		`()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b`,
		`()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`,
	} {
		all = append(all, regexp.MustCompile(shape))
	}
	return all
})

var secretName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + secretWord + `(?:$|[_-])`)
})

// Shapes masks whatever in s looks like a credential.
func Shapes(s string) string {
	for _, shape := range shapes() {
		s = shape.ReplaceAllString(s, "${1}"+mask+"${2}")
	}
	return s
}

// Secrets is a set of known values to remove. The zero value knows none.
type Secrets struct{ known []secret }

type secret struct{ value, stand string }

// AddEnv learns an environment. Any value may be a secret, so each is replaced
// by its variable's name, which keeps the message readable. Paths, and values
// too short to be worth hiding, stay unless the name says otherwise.
func (s *Secrets) AddEnv(env map[string]string) {
	for name, v := range env {
		if secretName().MatchString(name) || len(v) >= 6 && !isPath(v) {
			s.add(v, "[$"+name+"]")
		}
		s.AddURL(v)
	}
}

// isPath tells a path from a secret that happens to start with a slash.
func isPath(v string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(v, "/"), "/")
	return strings.HasPrefix(v, "/") && strings.Trim(top, "abcdefghijklmnopqrstuvwxyz") == ""
}

// AddArgs learns the values of a command's secret-looking options and URLs.
func (s *Secrets) AddArgs(argv []string) {
	for i, arg := range argv {
		name, v, joined := strings.Cut(arg, "=")
		switch {
		case !secretName().MatchString(name):
		case joined:
			s.add(v, mask)
		case strings.HasPrefix(arg, "-") && i+1 < len(argv):
			s.add(argv[i+1], mask)
		}
		s.AddURL(arg)
	}
}

// AddURL learns the password and the longer query values of a URL.
func (s *Secrets) AddURL(raw string) {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		return
	}
	password, _ := u.User.Password()
	s.add(password, mask)
	for name, values := range u.Query() {
		for _, v := range values {
			if len(v) >= 8 || secretName().MatchString(name) {
				s.add(v, mask)
			}
		}
	}
}

// add learns a value as it is, and as an error message or a URL would spell it.
func (s *Secrets) add(v, stand string) {
	if len(v) < 4 { // it would match all over the message
		return
	}
	quoted := strconv.Quote(v)
	for _, spelling := range slices.Compact([]string{quoted[1 : len(quoted)-1], v, url.QueryEscape(v)}) {
		s.known = append(s.known, secret{spelling, stand})
	}
	slices.SortStableFunc(s.known, func(a, b secret) int { return cmp.Compare(len(b.value), len(a.value)) })
}

// Strip removes the secrets from text of any length.
func (s *Secrets) Strip(text string) string {
	if text == "" {
		return ""
	}
	for _, k := range s.known {
		text = strings.ReplaceAll(text, k.value, k.stand)
	}
	return Shapes(text)
}

// Clean makes outside text fit to be signed: free of secrets, then clipped.
func (s *Secrets) Clean(text string) string { return events.Clip(s.Strip(text)) }

// Clean is Secrets.Clean with no known values.
func Clean(text string) string { return new(Secrets).Clean(text) }
