package events

import (
	"runtime/debug"
	"sync"
)

// version is set by the Makefile, through the linker.
var version string

// Version names the exact build, as every event does.
func Version() string { return buildVersion() }

var buildVersion = sync.OnceValue(func() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version // from version control, under a plain go build
	}
	return "(devel)"
})
