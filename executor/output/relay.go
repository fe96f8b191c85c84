package output

import (
	"os"
	"os/signal"
	"slices"
	"syscall"

	"sermo/config"
)

// A command that opens its output anew, as a shell does for >/dev/stderr, would
// empty a file. It gets a pipe instead, and a relay process that appends to the log.

// RelayCommand is the daemon's own program in the role of a relay.
var RelayCommand = config.Argv{"/proc/self/exe", "--relay-output"}

// RelayMain copies standard input to standard output if this process was started
// as RelayCommand, and otherwise returns false at once.
//
// A relay has to last as long as its writers, who would get SIGPIPE without it. So
// it outlives the daemon, the signals of a shutdown and a full disk.
func RelayMain() (handled bool) {
	if !slices.Equal(os.Args, RelayCommand) {
		return false
	}
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	_ = os.WriteFile("/proc/self/comm", []byte("sermo-relay"), 0)
	for buf := make([]byte, blockSize); ; {
		n, err := os.Stdin.Read(buf)
		if err != nil {
			return true
		}
		_, _ = os.Stdout.Write(buf[:n])
	}
}
