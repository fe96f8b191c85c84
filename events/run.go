package events

import "time"

// What a model-driven agent reports of a run. The daemon vouches for who
// reported it and when, not for the content.
const (
	RunStarted Type = "run"        // Message is the goal
	ModelCall  Type = "model_call" // never with the prompt
	Flagged    Type = "flagged"    // host output that reads like an instruction; Message quotes it
	RunEnded   Type = "run_result" // Result is ok if the goal was met, and Message says why
)

// Model is one call of a model.
type Model struct {
	Provider     string        `json:"provider"`
	Name         string        `json:"name"`
	InputTokens  int           `json:"input_tokens"`
	OutputTokens int           `json:"output_tokens"`
	Took         time.Duration `json:"took_ns"`
	Stop         string        `json:"stop,omitempty"` // why the reply ended
}
