// Package hosttest runs the built programs on a scratch host: a folder with its
// own configuration, daemon and services, all of which end with the test.
package hosttest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// Main sets these.
var (
	Root string // the project's top folder
	Bin  string // holds the built programs and the fixture service
)

// Main is a TestMain that builds the programs first. Under the race detector the
// daemon is built with it too.
func Main(m *testing.M) {
	if err := build(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(Bin)
	m.Run()
}

func build() error {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return err
	}
	Root = filepath.Dir(strings.TrimSpace(string(module)))
	if Bin, err = os.MkdirTemp("", "sermo-bin-"); err != nil {
		return err
	}
	if err := os.Chmod(Bin, 0o755); err != nil { // tests call as other users too
		return err
	}
	linked, err := os.MkdirTemp("", "sermo-link-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(linked)
	builds := [][]string{{"CGO_ENABLED=0", "./cmd/...", "./testdata/fixture"}}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		builds = append(builds, []string{"CGO_ENABLED=1", "-race", "-tags=osusergo,netgo", "./cmd/sermod"})
	}
	for _, b := range builds {
		cmd := exec.Command("go", slices.Concat([]string{"build", "-trimpath", "-ldflags=-s -w", "-o", linked + "/"}, b[1:])...)
		cmd.Dir, cmd.Env = Root, append(os.Environ(), b[0])
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("cannot build the programs: %w\n%s", err, out)
		}
	}
	// Copied as by an install. The linker leaves a file in small pages, from which it starts more slowly.
	return os.CopyFS(Bin, os.DirFS(linked))
}
