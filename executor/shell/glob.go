package shell

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
)

func isGlob(name string) bool { return strings.ContainsAny(name, "*?[") }

// goPattern respells a shell's pattern for path.Match.
var goPattern = strings.NewReplacer("[!", "[^", someName, "*")

// matches reports whether a shell's pattern for one name could cover it.
func matches(pattern, name string, dotglob bool) bool {
	hits, err := path.Match(goPattern.Replace(pattern), name)
	return (hits || err != nil || strings.Contains(pattern, "[:")) && (dotglob || name[0] != '.' || pattern[0] == '.')
}

// globbed returns a path and, after it, the paths that its globs stand for and that may go through
// a symlink. The last name is expanded only if last is set.
func (w *walker) globbed(file string, last bool) []string {
	full := w.absolute(file)
	if !isGlob(full) && !strings.Contains(full, anyDepth) || !w.canLook(file) {
		return []string{file}
	}
	paths, names := []string{""}, strings.Split(full[1:], "/")
	for i, name := range names {
		inner := i < len(names)-1
		var longer []string
		for _, dir := range paths {
			if !w.spend(1 + len(dir)/8) {
				return nil
			}
			switch {
			case name == anyDepth:
				longer = append(longer, w.below(dir, true, map[string]bool{})...)
			case name == "**" && inner && w.option("globstar"):
				longer = append(longer, w.below(dir, false, map[string]bool{})...)
			default:
				longer = append(longer, dir+"/"+name)
				if isGlob(name) && (inner || last) {
					longer = append(longer, w.matching(dir, name, inner)...)
				}
			}
		}
		paths = longer
	}
	return paths
}

// matching returns the symlinks in dir that a pattern covers and, if asked, the folders.
func (w *walker) matching(dir, pattern string, folders bool) (paths []string) {
	for _, e := range w.listing(w.followLinks(dir+"/", true)) {
		if (e.link || folders) && w.spend(1+len(pattern)/8) && matches(pattern, e.name, w.option("dotglob")) {
			paths = append(paths, dir+"/"+e.name)
		}
	}
	return paths
}

// below returns dir and the folders and symlinks at any depth in it. A search, as by find -L,
// enters symlinks and hidden folders, and "**" does not.
func (w *walker) below(dir string, search bool, seen map[string]bool) []string {
	paths, at := []string{dir}, w.followLinks(dir+"/", true)
	if seen[at] {
		return paths
	}
	seen[at] = true
	for _, e := range w.listing(at) {
		switch {
		case !search && e.name[0] == '.' && !w.option("dotglob"):
		case !search && e.link:
			paths = append(paths, dir+"/"+e.name)
		default:
			paths = append(paths, w.below(dir+"/"+e.name, search, seen)...)
		}
	}
	return paths
}

// An entry is a folder or a symlink. Other files lead nowhere.
type entry struct {
	name string
	link bool
}

// listing returns the entries that a folder whose path has no symlink will have.
func (w *walker) listing(dir string) []entry {
	entries := w.listingNow(dir)
	for _, original := range w.originals(dir) {
		entries = append(entries, w.listingNow(original)...)
	}
	return entries
}

// listingNow reads each folder once.
func (w *walker) listingNow(dir string) []entry {
	entries, known := w.listings[dir]
	if !known && dir != "" && w.listed <= MaxEntries {
		all, err := w.in.Files.ReadDir(dir, MaxEntries+1-w.listed)
		if w.listed += len(all); w.listed > MaxEntries || err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			w.act("shell:limit", "links")
			return nil
		}
		for _, e := range all {
			if link := e.Type() == fs.ModeSymlink; link || e.IsDir() {
				entries = append(entries, entry{e.Name(), link})
			}
		}
		w.listings[dir] = entries
	}
	if !w.spend((len(entries) + len(w.made[dir])) / 8) {
		return nil
	}
	return slices.Concat(entries, w.made[dir])
}
