// Package e2e drives the built programs as their users do. Its tests run as root,
// and touch only the folders and processes that they make.
package e2e

import (
	"testing"

	"sermo/cmd/internal/hosttest"
)

func TestMain(m *testing.M) { hosttest.Main(m) }

func TestRequests(t *testing.T) { hosttest.RunScripts(t, "request", nil) }

func TestConfiguration(t *testing.T) { hosttest.RunScripts(t, "config", nil) }

func TestSafety(t *testing.T) { hosttest.RunScripts(t, "safety", nil) }

func TestMonitor(t *testing.T) { hosttest.RunScripts(t, "monitor", nil) }

func TestProcesses(t *testing.T) { hosttest.RunScripts(t, "process", nil) }

// An ordinary user's daemon, or one in a container, has no cgroups to go by.
func TestProcessesWithoutCgroups(t *testing.T) {
	hosttest.RunScripts(t, "process", nil, "unshare", "--mount", "sh", "-c", `mount -t tmpfs none /sys/fs/cgroup && exec "$@"`, "sh")
}

func TestLimits(t *testing.T) { hosttest.RunScripts(t, "limits", nil) }
