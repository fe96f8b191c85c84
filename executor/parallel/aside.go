package parallel

import (
	"log/slog"
	"runtime/debug"
)

// Aside runs f on a goroutine of its own, and returns a function that waits for it.
// A panic in f goes on from there, where the caller can recover from it.
func Aside(f func()) (wait func()) {
	var cause any
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if cause = recover(); cause != nil {
				slog.Error("a goroutine panicked", "cause", cause, "stack", string(debug.Stack()))
			}
		}()
		f()
	}()
	return func() {
		if <-done; cause != nil {
			panic(cause)
		}
	}
}
