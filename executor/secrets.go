package executor

import (
	"fmt"

	"sermo/config"
	"sermo/events"
	"sermo/events/redact"
	"sermo/executor/initscript"
)

// current returns a service with its unit or script yet to be read, or nil if there is none.
func (x *Executor) current(service string) *config.Service {
	if service != "" {
		if spec, _ := x.Config().Service(service); spec != nil {
			return spec.Current(initscript.Read)
		}
	}
	return nil
}

// strip takes the secrets of a service, which may be nil, out of text. If they cannot
// be read, none of the text is left. For empty text it reads nothing.
func strip(spec *config.Service, text string) string {
	if spec == nil || text == "" {
		return new(redact.Secrets).Strip(text)
	}
	secrets, err := spec.Secrets()
	if err != nil {
		return fmt.Sprintf("[withheld, as it may hold secrets: %v]", err)
	}
	return secrets.Strip(text)
}

// clean is strip for text that is to be signed.
func clean(spec *config.Service, text string) string { return events.Clip(strip(spec, text)) }

// Clean makes text from or about a service fit to be signed or shown to an agent.
func (x *Executor) Clean(service, text string) string {
	if text == "" {
		return ""
	}
	return clean(x.current(service), text)
}
