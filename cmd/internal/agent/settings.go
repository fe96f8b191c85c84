package agent

import (
	"cmp"
	"errors"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"sermo/cmd/internal/model"
	"sermo/config"
)

// Settings choose the model and bound a run. A zero field takes its default.
type Settings struct {
	Provider, Model, BaseURL string       // see model.Choose
	Opener                   model.Opener // it has no default

	MaxRounds      int // replies of the model
	MaxCalls       int // of tools
	MaxTokens      int // in and out, over the whole run
	MaxReplyTokens int
	Attempts       int // at each reply

	AttemptTimeout  config.Duration
	ApprovalTimeout config.Duration

	DryRun bool // stop at the plan, and leave none to be approved
}

func (s *Settings) fillDefaults() {
	s.MaxRounds = cmp.Or(s.MaxRounds, 20)
	s.MaxCalls = cmp.Or(s.MaxCalls, 50)
	s.MaxTokens = cmp.Or(s.MaxTokens, 300_000)
	s.MaxReplyTokens = cmp.Or(s.MaxReplyTokens, 8192)
	s.Attempts = cmp.Or(s.Attempts, 4)
	s.AttemptTimeout = cmp.Or(s.AttemptTimeout, config.Duration(3*time.Minute))
	s.ApprovalTimeout = cmp.Or(s.ApprovalTimeout, config.Duration(time.Hour))
}

// Flags declares a flag for each setting but DryRun.
func (s *Settings) Flags(flags *pflag.FlagSet) {
	s.fillDefaults()
	flags.StringVar(&s.Provider, "provider", s.Provider, "the provider's `NAME`: anthropic, openai or ollama (or set SERMO_PROVIDER)")
	flags.StringVar(&s.Model, "model", s.Model, "the model's `NAME` (or set SERMO_MODEL)")
	flags.StringVar(&s.BaseURL, "base-url", s.BaseURL, "the `URL` of the provider, or of a compatible server")
	flags.Var((*positive)(&s.MaxRounds), "max-rounds", "the most replies to ask the model for")
	flags.Var((*positive)(&s.MaxCalls), "max-calls", "the most tools that it may call")
	flags.Var((*positive)(&s.MaxTokens), "max-tokens", "the most tokens, in and out, of the whole run")
	flags.Var((*positive)(&s.MaxReplyTokens), "max-reply-tokens", "the most tokens of one reply")
	flags.Var((*positive)(&s.Attempts), "attempts", "how often to try for each reply")
	flags.TextVar(&s.AttemptTimeout, "attempt-timeout", s.AttemptTimeout, "the `DURATION` that each attempt may take")
	flags.TextVar(&s.ApprovalTimeout, "approval-timeout", s.ApprovalTimeout, "the `DURATION` to wait for a plan's approval")
}

// positive is the value of a flag that takes a number above zero.
type positive int

func (p *positive) String() string { return strconv.Itoa(int(*p)) }

func (*positive) Type() string { return "N" }

func (p *positive) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n <= 0 {
		return errors.New("must be a whole number above zero")
	}
	*p = positive(n)
	return nil
}
