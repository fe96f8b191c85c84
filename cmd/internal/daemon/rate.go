package daemon

import (
	"fmt"
	"net/http"
	"sync"

	"golang.org/x/time/rate"

	"sermo/cmd/internal/api"
)

// How often a caller who is not an operator may have something recorded. That is
// far more than an agent at work needs, and too little to fill a disk in a hurry.
const (
	postsPerSecond = 5
	postBurst      = 1000
)

// rates holds a *rate.Limiter for each uid.
type rates struct{ sync.Map }

func (r *rates) admit(c *call) error {
	if c.role == operator || c.Method == http.MethodGet {
		return nil
	}
	limiter, ok := r.Load(c.UID)
	if !ok {
		limiter, _ = r.LoadOrStore(c.UID, rate.NewLimiter(postsPerSecond, postBurst))
	}
	if limiter.(*rate.Limiter).Allow() {
		return nil
	}
	return &api.Error{Status: http.StatusTooManyRequests, Message: fmt.Sprintf("too many calls: the limit is %d a second after the first %d; wait a moment", postsPerSecond, postBurst)}
}
