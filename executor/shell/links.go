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
	if !w.canLook(file) {
		return written
	}
	if reached := w.followLinks(w.absolute(file), last); reached != "" && reached != written {
		return w.familiar(reached)
	}
	return written
}

// canLook reports whether a path is a known one on the caller's file system.
func (w *walker) canLook(file string) bool {
	return w.in.Files != nil && !w.remote && path.IsAbs(w.resolve(file))
}

// realpath is where a path leads. Of a glob's matches it takes the first that leads elsewhere.
func (w *walker) realpath(file string) string {
	return append(w.elsewhere(file, true), w.resolve(file))[0]
}

// elsewhere returns where a path or its glob's matches lead, if that is not where they seem to.
func (w *walker) elsewhere(file string, last bool) (places []string) {
	for _, match := range w.globbed(file, last) {
		if reached := w.reach(match, last); reached != w.resolve(match) {
			places = append(places, reached)
		}
	}
	return places
}

func (w *walker) isFolder(file string) bool { return w.isFolderBy(file, w.readlink) }

func (w *walker) isFolderBy(file string, readlink func(string) (string, error)) bool {
	if !w.canLook(file) {
		return false
	}
	at := w.followLinks(w.absolute(file), true)
	if at == "" {
		return false
	}
	_, err := readlink(at + "/.")
	return err == nil
}

func keepsLinks(c *call) bool {
	return c.program == "mv" || c.program == "cp" && !c.has("-L", "--dereference") &&
		c.has("-a", "-d", "-P", "-r", "-R", "--archive", "--no-dereference", "--recursive")
}

// carryLinks records the symlinks that ln, mv or cp leaves at or below target.
func (w *walker) carryLinks(c *call, source, target string, replaced, alone bool) {
	matches := []string{source}
	if keepsLinks(c) {
		matches = w.globbed(source, false)
	}
	for _, match := range matches {
		link := w.linkMadeBy(c, match)
		if link == "" {
			if keepsLinks(c) {
				w.addCopy(target, match)
			}
			continue
		}
		force, at := c.program == "mv" || c.has("-f", "--force"), w.entryOf(target)
		mayBecome := alone && !strings.HasSuffix(target, "/")
		replaced := replaced || mayBecome && w.vacated[at]
		inside := !replaced && (!mayBecome || w.isFolder(target))
		if replaced || mayBecome && len(w.made[at]) == 0 && !w.isFolderBy(target, w.readlinkNow) { // both, if only a copy may have made it one
			w.addLink(target, link, force)
		} else if mayBecome && !slices.Contains([]string{".", ".."}, path.Base(target)) {
			w.addLinkIfSwept(at, link)
		}
		if inside {
			w.addLink(target+"/"+path.Base(match), link, force)
		}
	}
}

// entryOf returns the place of a file's own name, which may be a symlink, or "" if that is not known.
func (w *walker) entryOf(file string) string {
	if !w.canLook(file) {
		return ""
	}
	return w.followLinks(w.absolute(file), false)
}

// linkMadeBy returns the target of the symlink that ln, mv or cp makes of source, or "".
func (w *walker) linkMadeBy(c *call, source string) (target string) {
	switch symbolic := c.program == "ln" && c.has("-s", "--symbolic"); {
	case symbolic && c.has("-r", "--relative"):
		return w.absolute(source)
	case symbolic:
		return source
	case keepsLinks(c) && !c.has("-H"):
		if at := w.entryOf(source); at != "" {
			target, _ = w.readlink(at) // what can't be read has drawn a finding, or is no symlink
		}
	}
	return target
}

// addLink records a symlink that the command makes. Unless forced or removed, one that is there stays.
func (w *walker) addLink(file, target string, force bool) {
	at := w.entryOf(file)
	if at == "" || at == "/" {
		return
	}
	if old, err := w.readlinkNow(at); err != nil || force || w.vacated[at] {
		if old != "" && !force && w.former[at] == "" {
			w.former[at] = old
		}
		w.add(at, target)
		delete(w.vacated, at)
	} else {
		w.addLinkIfSwept(at, target)
	}
}

// add records a symlink or, with no target, a folder.
func (w *walker) add(at, target string) {
	for ; at != "/" && w.spend(len(at)); at, target = path.Dir(at), "" { // its folders may be new as well
		if _, known := w.links[at]; known && target == "" {
			return
		}
		w.links[at] = target
		w.made[path.Dir(at)] = append(w.made[path.Dir(at)], entry{path.Base(at), target != ""})
	}
}

// addCopy records that the command moves or copies source to target, with the symlinks in it.
// Whether target is a folder by then may depend on the command, so both are allowed for.
func (w *walker) addCopy(target, source string) {
	places := []string{target + "/" + path.Base(source), target}
	if isGlob(path.Base(source)) {
		source, places = path.Dir(source), places[1:]
	}
	if !w.canLook(target) || !w.isFolder(source) {
		return
	}
	w.occupy(target)
	from := w.followLinks(w.absolute(source), true)
	sources := append(w.originals(from), from)
	for _, place := range places {
		if at := w.followLinks(w.absolute(place), true); len(at) > 1 && w.spend(len(sources)) {
			w.copies[at] = append(w.copies[at], sources...)
			w.add(path.Dir(at), "") // and not at itself, which may turn out to be a symlink
			w.made[path.Dir(at)] = append(w.made[path.Dir(at)], entry{path.Base(at), false})
		}
	}
}

// originals returns where a file in a folder that the command moves or copies may be now.
func (w *walker) originals(file string) (all []string) {
	for dir := file; len(w.copies) > 0 && len(dir) > 1 && w.spend(len(dir)/8+len(w.copies[dir])); dir = path.Dir(dir) {
		for _, from := range w.copies[dir] {
			all = append(all, from+file[len(dir):])
		}
	}
	return all
}

// followLinks walks an absolute path as the kernel does, and takes what is missing as it is written.
// It returns "" if the path leads nowhere, or if it can't tell, which draws a finding.
func (w *walker) followLinks(rest string, last bool) string {
	at, links, wantsFolder := "/", 0, strings.HasSuffix(rest, "/")
	for rest = strings.ReplaceAll(rest, anyDepth, "."); rest != ""; {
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
	if links > 0 && wantsFolder {
		if _, err := w.readlink(at + "/."); errors.Is(err, syscall.ENOTDIR) {
			return ""
		}
	}
	return at
}

// readlink returns the target that file will have, or "" if it will be no symlink.
func (w *walker) readlink(file string) (target string, err error) {
	if target, err = w.readlinkNow(file); !errors.Is(err, fs.ErrNotExist) {
		return target, err
	}
	for _, original := range w.originals(file) {
		if link, failed := w.readlinkNow(original); link != "" {
			return link, nil
		} else if failed == nil {
			err = nil
		}
	}
	return "", err
}

// readlinkNow asks only once about a file that exists.
func (w *walker) readlinkNow(file string) (target string, err error) {
	target, known := w.links[file]
	if !known {
		if target, err = w.in.Files.Readlink(file); err == nil {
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
