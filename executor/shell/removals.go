package shell

import (
	"path"
	"slices"
	"strings"
)

// removals tell which names a command has freed, so that a symlink can take one.
type removals struct {
	steps        int            // removals so far
	freed, taken map[string]int // the step at which each path was last removed, and last made
	globs        []string       // those of the freed paths that are patterns
}

// vacate records that the command removes these files, with all that is in them.
func (w *walker) vacate(files []string) {
	r := &w.removed
	r.steps++
	for _, file := range files {
		if at := w.entryOf(strings.TrimSuffix(file, "/")); at != "" {
			if r.freed[at] == 0 && isGlob(at) {
				r.globs = append(r.globs, at)
			}
			r.freed[at] = r.steps
		}
	}
}

// occupy records that it makes these files again, and the folders above them.
func (w *walker) occupy(files ...string) {
	if w.removed.steps == 0 {
		return
	}
	for _, file := range files {
		for at := w.entryOf(file); len(at) > 1 && w.spend(len(at)/8); at = path.Dir(at) {
			w.removed.taken[at] = w.removed.steps
		}
	}
}

// isVacant reports whether a path without symlinks has been removed, and not made again.
func (w *walker) isVacant(at string) bool {
	freed := func(file string) bool { return w.removed.freed[file] > w.removed.taken[at] }
	if len(w.originals(at)) > 0 { // a copy of its folder may have brought it back
		return freed(at)
	}
	for dir := at; len(dir) > 1 && w.spend(len(dir)/8); dir = path.Dir(dir) {
		if freed(dir) {
			return true
		}
	}
	return slices.ContainsFunc(w.removed.globs, func(glob string) bool { return w.spend(1) && freed(glob) && w.covers(glob, at) })
}

// covers reports whether a glob matches a path, or a folder above it.
func (w *walker) covers(glob, file string) bool {
	patterns, names := strings.Split(glob, "/"), strings.Split(file, "/")
	return len(patterns) <= len(names) && slices.EqualFunc(patterns, names[:len(patterns)], func(pattern, name string) bool {
		return pattern == name || matches(pattern, name, w.option("dotglob"))
	})
}
