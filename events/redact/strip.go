package redact

import "strings"

// Strip removes the secrets from text of any length.
func (s *Secrets) Strip(text string) string {
	for _, k := range s.known {
		text = strings.ReplaceAll(text, k.value, k.stand)
	}
	return Shapes(text)
}
