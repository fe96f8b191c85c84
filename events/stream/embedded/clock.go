package embedded

import (
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server/ats"
)

// clock stops the coarse clock by which JetStream ages its caches. That ticks ten
// times a second while any stream is registered with it, which would be most of an
// idle daemon's work. So the server's one stream is unregistered while it is quiet.
//
// The stream unregisters itself when it stops, and ats panics if that is once too
// often. Hence stopResting.
type clock struct {
	mu      sync.Mutex
	timer   *time.Timer
	resting bool
	stopped bool
}

const (
	quiet   = 12 * time.Second // by then the store has let go of its caches
	refresh = time.Minute      // how stale the clock may get
)

// Wake says that the server's only stream is about to be used. The first call lets
// the server rest between uses, and that stream must not be deleted afterwards.
func (s *Server) Wake() {
	c := &s.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.run(); c.timer == nil {
		c.timer = time.AfterFunc(quiet, c.rest)
	}
	c.timer.Reset(quiet)
}

func (c *clock) run() {
	if c.resting {
		ats.Register()
		c.resting = false
	}
}

func (c *clock) rest() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stopped {
		c.run() // which sets the time
		ats.Unregister()
		c.resting = true
		c.timer.Reset(refresh)
	}
}

func (c *clock) stopResting() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.run()
	c.stopped = true
}
