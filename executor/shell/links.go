package shell

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
)

// maxLinks is how many symlinks the kernel follows in one path.
const maxLinks = 40

// followsLast reports whether an act on a symlink is one on its target.
func followsLast(act string, options []option) bool {
	if act == "file:delete" || act == "file:move" {
		return slices.Contains(options, shredding)
	}
	return !slices.Contains(options, replacing)
}

// reach is resolve with symlinks followed: in the last name only if last is set or a slash comes after it.
func (w *walker) reach(file string, last bool) string {
	written := w.resolve(file)
	if w.in.Readlink == nil || w.remote || !path.IsAbs(written) {
		return written
	}
	if !path.IsAbs(file) {
		file = w.text("PWD") + "/" + file // not cleaned: "link/.." is the folder above the target
	}
	if reached := w.followLinks(file, last); reached != "" && reached != written {
		return w.familiar(reached)
	}
	return written
}

// followLinks walks an absolute path as the kernel does, and takes what is missing as it is written.
// It returns "" if the path leads nowhere, or if it can't tell, which draws a finding.
func (w *walker) followLinks(rest string, last bool) string {
	at := "/"
	for links := 0; rest != ""; {
		name, after, slash := strings.Cut(rest, "/")
		next := path.Join(at, name)
		follow := slash || last
		if !follow && links == 0 { // after a symlink it is still looked up, since that may lead to a plain file
			return next
		}
		if links > maxLinks || !w.spend(len(next)/8) {
			return ""
		}
		switch target, err := w.readlink(next); {
		case errors.Is(err, fs.ErrNotExist):
			return path.Join(next, after)
		case errors.Is(err, syscall.ENOTDIR):
			return ""
		case err != nil:
			w.act("shell:limit", "links")
			return ""
		case target == "" || !follow:
			at, rest = next, after
		default:
			if links++; path.IsAbs(target) {
				at = "/"
			}
			rest = target + rest[len(name):]
			w.spend(len(rest) / 8)
		}
	}
	return at
}

// readlink asks only once about a file that exists.
func (w *walker) readlink(file string) (target string, err error) {
	target, known := w.links[file]
	if !known {
		if target, err = w.in.Readlink(file); err == nil {
			w.links[file] = target
		}
	}
	return target, err
}

// familiar spells a path without symlinks as the rules know it, for the project, the home and
// the like may themselves lie behind one. The innermost of those folders counts.
func (w *walker) familiar(file string) string {
	if w.landmarks == nil {
		w.landmarks = map[string]string{}
		home := w.followLinks(w.home, true)
		for _, name := range slices.Concat([]string{"/tmp", w.home + "/.cache", w.project, w.home}, w.in.Own) {
			if at := w.followLinks(name, true); name != "" && (name != w.project || isProject(at, home)) {
				w.landmarks[at] = name
			}
		}
	}
	for dir := file; dir != "/" && w.spend(len(dir)/8); dir = path.Dir(dir) {
		if name, ok := w.landmarks[dir]; ok {
			return path.Join(name, file[len(dir):])
		}
	}
	return file
}
