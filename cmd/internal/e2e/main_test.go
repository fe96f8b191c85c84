// Package e2e drives the built programs as their users do. Its tests run as root,
// and touch only the folders and processes that they make.
package e2e

import (
	"testing"

	"sermo/cmd/internal/hosttest"
)

func TestMain(m *testing.M) { hosttest.Main(m) }

func TestRequests(t *testing.T) { hosttest.RunScripts(t, "request", nil) }
