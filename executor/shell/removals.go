package shell

import (
	"path"
	"slices"
	"strings"
)

// A symlink can take a name that the command has freed. A name that it gives to rm or mv is
// taken to be free. One that it may reach by a glob, a search or a folder is judged both ways.

// A sweep is a removal of what a pattern matches.
type sweep struct {
	pattern []string // a path's names
	folders bool     // they go too, with all that is in them
}

// vacate records that the command removes these files.
func (w *walker) vacate(files []string, folders bool) {
	for _, at := range w.sweep(files, folders) {
		w.vacated[at] = true
	}
}

// sweep records that it may remove them, and returns their places.
func (w *walker) sweep(files []string, folders bool) (places []string) {
	for _, file := range files {
		if at := w.entryOf(strings.TrimSuffix(file, "/")); at != "" {
			w.sweeps, places = append(w.sweeps, sweep{strings.Split(at, "/"), folders}), append(places, at)
		}
	}
	return places
}

// occupy records that it makes these folders again, and those above them.
func (w *walker) occupy(folders ...string) {
	if len(w.sweeps) == 0 {
		return
	}
	for _, folder := range folders {
		for at := w.entryOf(folder); len(at) > 1 && w.spend(len(at)/8); at = path.Dir(at) {
			delete(w.vacated, at)
			w.remade[at] = len(w.sweeps)
		}
	}
}

// addLinkIfSwept allows for a symlink in the place of a file that may be gone by this point of the command.
func (w *walker) addLinkIfSwept(at, target string) {
	if at == "" || len(w.sweeps) == 0 {
		return
	}
	old, err := w.readlinkNow(at)
	names, since, dotglob := strings.Split(at, "/"), w.sweeps[w.remade[at]:], w.option("dotglob")
	covers := func(pattern, name string) bool {
		return pattern == name || isGlob(pattern) && matches(pattern, name, dotglob)
	}
	if err == nil && w.spend(len(since)/8) && slices.ContainsFunc(since, func(s sweep) bool {
		n := len(s.pattern)
		return (s.folders && n <= len(names) || old != "" && n == len(names)) && slices.EqualFunc(s.pattern, names[:n], covers)
	}) {
		w.possible[at], w.remade[at] = target, len(w.sweeps)
	}
}

// withEitherLinks runs judge as the command leaves its symlinks, then as if it had
// failed to remove any, and then as if its sweeps had made way for all.
func (w *walker) withEitherLinks(judge func()) {
	judge()
	for _, others := range []map[string]string{w.former, w.possible} {
		swap := func() {
			for at := range others {
				w.links[at], others[at] = others[at], w.links[at]
			}
		}
		if len(others) > 0 && w.spend(len(others)) {
			swap()
			judge()
			swap()
		}
	}
}
