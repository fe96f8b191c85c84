package projector

import (
	"math"
	"time"

	"sermo/config"
	"sermo/events"
)

// Cooldown returns how long the next automatic action still has to wait.
//
// With backoff the wait grows with each action in a row. A row ends when the
// service goes twice the longest wait without one.
func (s Service) Cooldown(p config.Policy, now events.Moment) time.Duration {
	last := len(s.Automatic) - 1
	if last < 0 {
		return 0
	}
	wait := p.Cooldown.D()
	if longest := p.Backoff.Max.D(); longest > 0 {
		first := last
		for first > 0 && s.Automatic[first].Since(s.Automatic[first-1]) < 2*longest {
			first--
		}
		wait = time.Duration(min(float64(wait)*math.Pow(p.Backoff.Factor, float64(last-first)), float64(longest)))
	}
	return max(0, wait-now.Since(s.Automatic[last]))
}

// Budget returns how long it is until the window holds fewer than max_actions
// automatic actions. How long the service ran between them makes no difference.
func (s Service) Budget(p config.Policy, now events.Moment) time.Duration {
	oldest := len(s.Automatic) - int(p.MaxActions)
	if p.MaxActions == 0 || oldest < 0 {
		return 0
	}
	return max(0, p.Window.D()-now.Since(s.Automatic[oldest]))
}
