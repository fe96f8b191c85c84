package daemon

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"sermo/config"
)

// followFiles has a daemon that was started on demand take up edits before each
// call, just as a new one would. Nobody started it, so nobody thinks to reload it.
func (d *daemon) followFiles(c *call) error {
	if !d.OnDemand || c.URL.Path == "/v1/handover" || c.URL.Path == "/v1/config/reload" {
		return nil
	}
	d.reloading.Lock()
	defer d.reloading.Unlock()
	stamp := stampFiles(d.executor.Config().Site)
	if stamp == d.stamp {
		return nil
	}
	files, err := read(d.Options)
	if err == nil {
		err = d.apply(files, nil)
	}
	if err == nil {
		d.stamp = stamp
	} else if c.Method == http.MethodGet { // looking still works
		return nil
	}
	return err
}

// stampFiles returns a text that changes whenever one of the daemon's files does.
func stampFiles(site config.Site) string {
	paths := []string{site.File, site.Beside("policy.yml")}
	for _, dir := range []string{site.Beside("services"), site.Beside("packs")} {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	var stamp strings.Builder
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&stamp, path, info.Size(), info.Sys().(*syscall.Stat_t).Ctim)
		}
	}
	return stamp.String()
}
