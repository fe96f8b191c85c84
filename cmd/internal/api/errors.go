package api

import "strings"

// Exit codes of sermo and sermod, from sysexits.h where it has one.
const (
	ExitFailed     = 1
	ExitNotAllowed = 2
	ExitNotRunning = 3
	ExitUsage      = 64
	ExitNoDaemon   = 69
	ExitBlocked    = 75 // from sermod: another daemon has the folders
	ExitForbidden  = 77
	ExitConfig     = 78
)

// Error is the body of every answer whose status is not 200.
type Error struct {
	Message string `json:"error"`
	Status  int    `json:"status"`
}

func (e *Error) Error() string { return e.Message }

// ExitCode is how a command ends that got this answer.
func (e *Error) ExitCode() int {
	switch e.Status {
	case 400, 404, 413:
		return ExitUsage
	case 403:
		return ExitForbidden
	case 409, 429, 507:
		return ExitBlocked
	case 422:
		return ExitConfig
	case 503:
		return ExitNoDaemon
	}
	return ExitFailed
}

// Misconfigured turns what sermod printed before it exited with ExitConfig into
// the answer that a running one would have given.
func Misconfigured(said []byte) *Error {
	return &Error{Status: 422, Message: strings.TrimSpace(strings.TrimPrefix(string(said), "sermod: "))}
}
