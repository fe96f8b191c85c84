package embedded

import (
	_ "unsafe" // for go:linkname

	_ "github.com/nats-io/nats-server/v2/server/pse" // which has the variable below
)

//go:linkname sampledFile github.com/nats-io/nats-server/v2/server/pse.procStatFile
var sampledFile string

// StopSampling ends nats-server's reading of this process's CPU time, which goes on
// once a second and would be half of an idle daemon's work. Servers in this process
// then report no CPU or memory use. The sampler has no switch, but it ends for good
// when it cannot read its file.
//
//go:norace
func StopSampling() { sampledFile = sampledFile[:0] } // one word changes, so no reader sees half a string
