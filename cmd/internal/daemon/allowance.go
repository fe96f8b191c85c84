package daemon

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"sermo/cmd/internal/api"
	"sermo/config"
	"sermo/events"
)

// What a caller who is not an operator may have recorded. It is far more than an
// agent at work needs.
const (
	postsPerSecond = 5
	postBurst      = 1000

	// Its share for a day is a hundredth of the disk's free space, within these.
	leastShare, mostShare = 1 << 20, 256 << 20
	// Use is counted in parts of a share, so that what a caller recorded on an
	// empty disk does not keep it from proposing to clear a full one.
	shareParts = 1 << 30

	largeBody = 64 << 10 // from this size its calls are read one at a time
)

// allowances keeps those callers from starving an operator or filling the disk.
type allowances struct {
	byUID    sync.Map // of *allowance
	free     func() int64
	refusals chan error // for want of a share
}

type allowance struct {
	posts, disk *rate.Limiter
	large       sync.Mutex
}

func newAllowances(free func() int64) *allowances {
	return &allowances{free: free, refusals: make(chan error, 1)}
}

func (a *allowances) of(uid uint32) *allowance {
	stored, ok := a.byUID.Load(uid)
	if !ok {
		stored, _ = a.byUID.LoadOrStore(uid, &allowance{
			posts: rate.NewLimiter(postsPerSecond, postBurst),
			disk:  rate.NewLimiter(shareParts/rate.Limit((24*time.Hour).Seconds()), shareParts),
		})
	}
	return stored.(*allowance)
}

func (a *allowances) share() int64 { return min(max(a.free()/100, leastShare), mostShare) }

// serve runs a call within its caller's allowance.
func (a *allowances) serve(c *call, serve func(*call) error) error {
	allowed := a.of(c.UID)
	if !allowed.posts.Allow() {
		return tooMany("too many calls: the limit is %d a second after the first %d; wait a moment", postsPerSecond, postBurst)
	}
	if c.PathValue("id") == "" && allowed.disk.Tokens() <= 0 { // a plan that waits can always be taken to its end
		return a.refuse("too many calls: uid %d has used up its share of the audit log's disk, which is %s a day; wait a while", c.UID)
	}
	if c.ContentLength < 0 || c.ContentLength > largeBody || c.URL.Path == "/v1/plans" { // a short plan can have long lists
		allowed.large.Lock()
		defer allowed.large.Unlock()
	}
	return serve(c)
}

// refuse fills in a uid and the share, and has the alert raised.
func (a *allowances) refuse(format string, uid uint32) error {
	err := tooMany(format, uid, config.Size(a.share()))
	select {
	case a.refusals <- err:
	default:
	}
	return err
}

// limited returns the allowance of a caller who has one. An operator who gave up its rights has none.
func (a *allowances) limited(by *events.Actor) *allowance {
	if by == nil || !by.Agent {
		return nil
	}
	stored, _ := a.byUID.Load(by.UID)
	allowed, _ := stored.(*allowance)
	return allowed
}

// cost returns the parts of a share that e takes.
func (a *allowances) cost(e *events.Event) int {
	const commit = 450  // bytes of stamp and checkpoint, if the event is committed alone
	body, _ := e.Body() // the journal refuses one that JSON cannot hold
	return int(shareParts * int64(len(body)+commit) / a.share())
}

// Pay implements plan.Room. A proposal can be a thousand times the size of any
// other event, so it alone is paid for beforehand.
func (a *allowances) Pay(proposal *events.Event, record func() error) error {
	allowed := a.limited(proposal.Actor)
	if allowed == nil {
		return record()
	}
	cost := a.cost(proposal)
	if !allowed.disk.AllowN(time.Now(), cost) {
		return a.refuse("the plan is larger than what uid %d has left of its share of the audit log's disk, which is %s a day; split it, or wait a while", proposal.Actor.UID)
	}
	err := record()
	if err != nil {
		allowed.disk.ReserveN(time.Now(), -cost)
	}
	return err
}

// Fits implements plan.Room.
func (a *allowances) Fits(by *events.Actor, lists int) bool {
	return a.limited(by) == nil || int64(lists) <= a.share()
}

func tooMany(format string, args ...any) error {
	return &api.Error{Status: http.StatusTooManyRequests, Message: fmt.Sprintf(format, args...)}
}

// meter returns a listener that charges such callers for their events, and for
// the verdicts and outcomes of their requests.
func (a *allowances) meter() func(*events.Event) {
	open := map[string]*events.Actor{}
	return func(e *events.Event) {
		by := e.Actor
		if by == nil {
			by = open[e.Request]
		}
		allowed := a.limited(by)
		if allowed == nil || e.Proposal != nil {
			return
		}
		switch e.Type {
		case events.Requested:
			open[e.Request] = by
		case events.Outcome:
			delete(open, e.Request)
		}
		allowed.disk.ReserveN(time.Now(), a.cost(e))
	}
}

// watchFloods has an alert stand until no caller has been refused its share for an hour.
func (d *daemon) watchFloods(ctx context.Context) error {
	for calm := time.NewTimer(0); ; {
		select {
		case refusal := <-d.allowances.refusals:
			_ = d.executor.SetAlert("", "flood", true, refusal.Error()) // fails only on a full disk, which has its own
			calm.Reset(time.Hour)
		case <-calm.C:
			_ = d.executor.SetAlert("", "flood", false, "no caller is over its share of the disk")
		case <-ctx.Done():
			return nil
		}
	}
}
