package executor

import (
	"os"
	"strings"
	"testing"

	"sermo/config"
	"sermo/events"
	"sermo/events/stream"
	"sermo/executor/probe"
	"sermo/projector"
	"sermo/signer/journal"
)

// Rules 12 and 17: a request that panics has one outcome, and leaves
// its operation lock free.
func TestAPanicEndsInAnOutcome(t *testing.T) {
	dir := t.TempDir()
	text := "paths: {runtime: ., state: .}\nservices: {api: {command: [x]}}"
	if err := os.WriteFile(dir+"/sermo.yml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg := must(config.Read(dir + "/sermo.yml"))
	j := must(journal.Open(journal.Options{Paths: cfg.Paths}))
	defer j.Close()
	x := must(New(cfg, must(ReadPolicy(cfg, "")), j, projector.New()))
	s := must(stream.Open(stream.Options{Dir: dir + "/stream", Log: j}, 0))
	ended := make(chan error)
	go func() { ended <- s.Run(t.Context(), x.Deliver) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	defer func() { _ = x.Close(t.Context()) }()

	cfg.Services["api"].Command = config.Argv{} // which no file could say
	for range 2 {
		outcome := must(x.Do(&events.Event{Service: "api", Action: events.Start, Source: events.Manual, Actor: &events.Actor{}}))
		if outcome.Result != events.Failed || !strings.Contains(outcome.Message, "internal error") || len(must(os.ReadDir(cfg.Paths.Ops()))) > 0 {
			t.Errorf("%+v", outcome)
		}
	}

	// Nor does one on a goroutine of the request's end the daemon.
	turn := &turn{Executor: x, request: &events.Event{Service: "api", Action: events.Stop}, waitFor: func(string) {}}
	closing := turn.unlessPanic(func() []*events.Event {
		turn.ask(t.Context(), "guard", map[string]*config.Probe{"a": nil}, probe.Subject{}.Run)
		return nil
	})
	if len(closing) != 2 || !strings.Contains(closing[1].Message, "internal error") {
		t.Errorf("%+v", closing)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
