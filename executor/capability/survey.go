package capability

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/events"
)

// The limits of one listing. What lies past them is left for another call.
const (
	maxFiles   = 250_000
	maxRecords = 32 << 20 // bytes
	maxDepth   = 32
)

func (l *litter) capability(name, description, age string) *Capability {
	return &Capability{
		Name: name, Description: description, Tier: events.TierMedium,
		params: []param{
			{name: l.argument, about: "The whole path of the folder.", kind: path, required: true},
			number("older_than_days", age, 36500, ""),
		},
		aim: l.aim, list: l.list, run: withRemoval, child: remove,
	}
}

func (l *litter) aim(k *call) error {
	dir, err := k.resolve(l.argument)
	if err != nil {
		return err
	}
	reason, err := k.host.guardFolder(dir)
	if err != nil {
		return err
	}
	if reason != "" {
		k.bar(reason)
		return nil
	}
	fd, found, err := openFolder(dir)
	if err != nil {
		return err
	}
	_ = unix.Close(fd)
	if was := k.approved; was != nil && (was.Folder == nil || *was.Folder != found) {
		return stale("%q is not the folder that was listed", dir)
	}
	k.target.Folder = &found
	if l.folder != nil {
		if err := l.folder(dir); err != nil {
			return err
		}
	}
	return l.checkNotInStore(dir)
}

// survey is a walk that writes a manifest.
type survey struct {
	*call
	litter *litter
	before int64 // a file is old if it was last used before this second
	kept   []fs.FileInfo

	underWay []chan []finding

	files int
	bytes int64
	full  bool
	left  map[string]int // how many old files, and folders, stay, by reason
}

func (l *litter) list(k *call) error {
	root, err := k.target.Folder.open()
	if err != nil {
		return err
	}
	defer unix.Close(root)
	days := k.number("older_than_days")
	s := survey{call: k, litter: l, before: time.Now().Unix() - int64(days)*24*60*60, left: map[string]int{}}
	for _, tree := range keptTrees {
		if info, err := os.Stat(tree); err == nil {
			s.kept = append(s.kept, info)
		}
	}
	err = s.walk(root, ".", 0)
	if s.enter(0); err != nil {
		return fmt.Errorf("cannot list %q: %w", k.target.Folder.Path, err)
	}
	summary := fmt.Sprintf("delete %s (%s) older than %s below %q", events.Count(s.files, l.noun), config.Size(s.bytes), events.Count(days, "day"), k.target.Folder.Path)
	var left []string
	for reason, n := range s.left {
		left = append(left, fmt.Sprintf("%s: %d", reason, n))
	}
	if slices.Sort(left); len(left) > 0 {
		summary += "; left alone (" + strings.Join(left, ", ") + ")"
	}
	if s.full {
		summary += "; that is the most for one call, and more remain"
	}
	k.Preview.Summary = summary
	return nil
}

// walk lists the folder at name below root: its files in order, then its folders.
func (s *survey) walk(root int, name string, depth int) error {
	fd, err := openBelow(root, name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil && depth == 0 {
		return err
	} else if err != nil {
		s.left["mounts and unreadable folders"]++
		return nil
	}
	dir := os.NewFile(uintptr(fd), filepath.Join(s.target.Folder.Path, name))
	defer dir.Close()
	info, err := dir.Stat()
	if err != nil {
		return err
	}
	switch {
	case depth > maxDepth:
		s.left["folders too deep"]++
		return nil
	case isStore(fd, filepath.Base(name)) || slices.ContainsFunc(s.kept, func(kept fs.FileInfo) bool { return os.SameFile(kept, info) }):
		s.left["folders of databases and the system"]++
		return nil
	}
	entries, err := dir.ReadDir(0)
	if err != nil {
		return err
	}
	if s.litter.sparesTrees && isTree(filepath.Base(name), entries) {
		s.left["unpacked trees"]++
		return nil
	}
	var files, folders []string
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, entry.Name())
		} else if entry.Type().IsRegular() {
			files = append(files, entry.Name())
		}
	}
	slices.Sort(files)
	slices.Sort(folders)
	for some := range slices.Chunk(files, 2048) {
		if s.full || s.ctx.Err() != nil {
			break
		}
		if err := s.take(fd, name, some); err != nil {
			return err
		}
	}
	for _, sub := range folders {
		if s.full || s.ctx.Err() != nil {
			break
		}
		if err := s.walk(root, filepath.Join(name, sub), depth+1); err != nil {
			return err
		}
	}
	return s.ctx.Err()
}

// take inspects some files of a folder while the walk goes on. They are entered in
// the manifest in the order in which they were taken.
func (s *survey) take(dir int, dirName string, names []string) error {
	dir, err := unix.FcntlInt(uintptr(dir), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	done := make(chan []finding, 1)
	go func() {
		defer unix.Close(dir)
		found := make([]finding, len(names))
		for i, name := range names {
			if found[i].file, found[i].stays = s.inspect(dir, name); found[i].name != "" && dirName != "." {
				found[i].name = dirName + "/" + name
			}
		}
		done <- found
	}()
	s.underWay = append(s.underWay, done)
	s.enter(min(runtime.GOMAXPROCS(0), 4))
	return nil
}

type finding struct {
	file
	stays string // why
}

// enter waits for inspections until no more than so many are under way.
func (s *survey) enter(leave int) {
	for ; len(s.underWay) > leave; s.underWay = s.underWay[1:] {
		for _, f := range <-s.underWay[0] {
			switch {
			case f.stays != "":
				s.left[f.stays]++
			case f.name == "":
			case s.files == maxFiles || len(s.target.records) > maxRecords:
				s.full = true
			default:
				s.target.add(f.file)
				s.files, s.bytes = s.files+1, s.bytes+f.size
			}
		}
	}
}

// inspect returns a file that may go, or why an old one stays, or neither.
func (s *survey) inspect(dir int, name string) (_ file, reason string) {
	var st unix.Stat_t
	err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	switch {
	case err != nil, st.Mode&unix.S_IFMT != unix.S_IFREG, st.Mtim.Sec >= s.before, s.litter.countsReads && st.Atim.Sec >= s.before:
		return file{}, ""
	case !s.litter.named(name):
		return file{}, "other files"
	case st.Nlink > 1:
		return file{}, "hard links"
	}
	fd, err := openIdle(dir, name)
	if errors.Is(err, errInUse) {
		return file{}, err.Error()
	} else if err != nil {
		return file{}, "files that cannot be checked"
	}
	defer unix.Close(fd)
	var head [512]byte
	if n, err := unix.Read(fd, head[:]); err != nil || !s.litter.begins(name, head[:n]) {
		return file{}, "other files"
	}
	return identify(name, &st), ""
}

func identify(name string, st *unix.Stat_t) file {
	return file{name: name, inode: st.Ino, size: st.Size, ctime: st.Ctim.Nano()}
}
