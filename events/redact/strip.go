package redact

import "strings"

// Strip removes the secrets from text of any length, which may be the tail of more.
func (s *Secrets) Strip(text string) string {
	for _, k := range s.known {
		text = strings.ReplaceAll(text, k.value, k.stand)
	}
	text = Shapes(text)
	const keyEnd = "PRIVATE KEY-----" // of one whose start was cut off
	if i := strings.LastIndex(text, keyEnd); i >= 0 {
		return mask + text[i+len(keyEnd):]
	}
	return text
}
