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

// largeBody is the size from which such a caller's calls are read one at a time.
const largeBody = 64 << 10

// rates holds an *allowance for each uid.
type rates struct{ sync.Map }

type allowance struct {
	posts *rate.Limiter
	large sync.Mutex
}

// serve runs a call within its caller's allowance. Operators have no limit.
func (r *rates) serve(c *call, exempt bool, serve func(*call) error) error {
	if exempt || c.Method == http.MethodGet {
		return serve(c)
	}
	stored, _ := r.LoadOrStore(c.UID, &allowance{posts: rate.NewLimiter(postsPerSecond, postBurst)})
	allowed := stored.(*allowance)
	if !allowed.posts.Allow() {
		return &api.Error{Status: http.StatusTooManyRequests, Message: fmt.Sprintf("too many calls: the limit is %d a second after the first %d; wait a moment", postsPerSecond, postBurst)}
	}
	if c.ContentLength < 0 || c.ContentLength > largeBody {
		allowed.large.Lock()
		defer allowed.large.Unlock()
	}
	return serve(c)
}
