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

// mayBeSwept reports whether a file that is there now may be gone by this point of the command.
func (w *walker) mayBeSwept(at string) bool {
	if at == "" || len(w.sweeps) == 0 {
		return false
	}
	link, err := w.readlinkNow(at)
	names, since, dotglob := strings.Split(at, "/"), w.sweeps[w.remade[at]:], w.option("dotglob")
	covers := func(pattern, name string) bool {
		return pattern == name || isGlob(pattern) && matches(pattern, name, dotglob)
	}
	return err == nil && w.spend(len(since)/8) && slices.ContainsFunc(since, func(s sweep) bool {
		n := len(s.pattern)
		return (s.folders && n <= len(names) || link != "" && n == len(names)) && slices.EqualFunc(s.pattern, names[:n], covers)
	})
}

// allowFor records another target that the file at this place may have.
func (w *walker) allowFor(at, target string) {
	if w.spend(len(w.others[at])/8) && !slices.Contains(w.others[at], target) {
		w.others[at] = append(w.others[at], target)
	}
}

// withEitherLinks runs judge as the command leaves its symlinks, and again with each of their other targets.
func (w *walker) withEitherLinks(judge func()) {
	swap := func(n int) (swapped bool) {
		for at, targets := range w.others {
			if n < len(targets) {
				w.links[at], targets[n], swapped = targets[n], w.links[at], true
			}
		}
		return swapped
	}
	judge()
	for n := 0; w.spend(len(w.others)) && swap(n); n++ {
		judge()
		swap(n)
	}
}
