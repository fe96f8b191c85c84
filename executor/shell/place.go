package shell

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// wholeFolder holds the globs that match about everything in a folder.
var wholeFolder = []string{"*", "**", ".*", "*.*", ".[!.]*", ".[^.]*", ".??*", "..?*"}

// touch judges an act on each file, as it is written and where its symlinks lead.
func (w *walker) touch(act string, files []string, options ...option) {
	if len(w.book.patterns[act]) == 0 {
		return
	}
	for _, file := range files {
		if file == "" || !w.spend(1) {
			continue
		}
		w.touchPath(act, w.resolve(file), options)
		if act == "file:scan" { // which harms nothing
			continue
		}
		w.withEitherLinks(func() {
			for _, reached := range w.elsewhere(file, followsLast(act, options)) {
				w.touchPath(act, reached, options)
			}
		})
	}
}

// touchPath judges an act whose operand is a resolved path, with "~" for the home folder.
// A path such as dir/* is given as dir, with the option --contents.
func (w *walker) touchPath(act, file string, options []option) {
	options = slices.Clip(options)
	if slices.Contains(wholeFolder, path.Base(file)) {
		options = append(options, option{name: "--contents"})
		for slices.Contains(wholeFolder, path.Base(file)) {
			file = cmp.Or(file[:strings.LastIndexByte(file, '/')], "/")
		}
	}
	glob := isGlob(path.Base(file))
	options = append(options, w.ownership(file)...)
	options = append(options, option{"--place", w.place(file)})
	if within(file, w.project) {
		options = append(options, option{"--relative", strings.TrimPrefix(file[len(w.project):], "/")})
	}
	if strings.HasPrefix(path.Base(file), "*.") {
		options = append(options, option{"--every", path.Ext(file)})
	}
	if w.home != "/" && within(file, w.home) {
		file = "~" + file[len(w.home):]
	}
	w.check(&call{program: act, operands: []string{file}, options: options, glob: glob})
}

// expandsTo reports whether a path whose last name is a glob covers file, whose folder may begin with "*".
func expandsTo(glob, file string) bool {
	dir, pattern := path.Split(glob)
	fileDir, name := path.Split(file)
	if ending, anywhere := strings.CutPrefix(fileDir, "*"); dir != fileDir && (!anywhere || !strings.HasSuffix(dir, ending)) {
		return false
	}
	hits, _ := path.Match(pattern, name)
	return hits && strings.HasPrefix(name, ".") == strings.HasPrefix(pattern, ".")
}

// ownership gives --own=file for what the guard depends on, and --own=parent for a folder above that.
func (w *walker) ownership(file string) (options []option) {
	for _, own := range w.in.Own {
		switch {
		case w.remote:
		case within(file, own) || expandsTo(file, own):
			return []option{{"--own", "file"}}
		case within(own, file):
			options = []option{{"--own", "parent"}}
		}
	}
	return options
}

var scratchFolders = words{"/tmp/*", "/var/tmp/*", "/dev/shm/*", "/private/tmp/*", "/var/folders/*/*/*/*"}

// place says what a resolved path is to the person at the keyboard.
func (w *walker) place(file string) string {
	if before, _, ok := strings.Cut(file, unknown); ok {
		// An unknown name may be empty, which leaves the folder that holds it.
		if dir, whole := strings.CutSuffix(before, "/"); before == "" || whole && (dir == "" || within(w.home, dir) || within(w.project, dir)) && dir != "/tmp" {
			return "unknown"
		}
	}
	switch {
	case within(w.home, file):
		return "home" // or above it
	case within(w.project, file):
		return "worktree" // or above it
	case within(file, w.project):
		return "project"
	case scratchFolders.match(file) && !within(file, w.home):
		return "scratch"
	}
	return "outside"
}
