package capability

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"sermo/config"
	"sermo/events"
	"sermo/executor/parallel"
	"sermo/executor/sandbox"
)

// removal is the output of the capabilities that delete.
type removal struct {
	Deleted int      `json:"deleted"`
	Freed   int64    `json:"freed_bytes"`
	Gone    int      `json:"already_gone"`
	Kept    int      `json:"kept"`   // changed since the listing, or in use
	Failed  int      `json:"failed"` // the system refused
	Why     []string `json:"first_not_deleted,omitempty"`
}

var errChanged = errors.New("changed since it was listed")

func withRemoval(k *call) (report, error) {
	return k.inChild(sandbox.Policy{Removable: []string{k.target.Folder.Path}})
}

// remove deletes those of the manifest's files that are still as they were listed.
func remove(k *call) (report, error) {
	root, err := k.approved.Folder.open()
	if err != nil {
		return report{}, err
	}
	defer unix.Close(root)
	total := k.approved.countFiles()
	runs := byFolder(slices.AppendSeq(make([]file, 0, total), k.approved.files()))
	results := make([][]error, len(runs))
	parallel.Each(len(runs), 1, func(i int) { // two cores in one folder would wait for each other
		if k.ctx.Err() == nil {
			results[i] = unlinkAll(root, runs[i])
		}
	})
	var r removal
	tried := 0
	for i, errs := range results {
		for n, err := range errs {
			r.count(runs[i][n], err)
		}
		tried += len(errs)
	}

	summary := fmt.Sprintf("deleted %d of %s (%s) below %q", r.Deleted, events.Count(total, "file"), config.Size(r.Freed), k.approved.Folder.Path)
	if r.Kept > 0 {
		summary += fmt.Sprintf("; kept %d that changed or came into use", r.Kept)
	}
	switch {
	case tried < total:
		err = errors.New("stopped after it " + summary)
	case r.Failed > 0:
		err = fmt.Errorf("cannot delete %s, such as %s; %s", events.Count(r.Failed, "file"), r.Why[0], summary)
	}
	return report{summary, marshal(r)}, err
}

// byFolder cuts files into runs that are each in one folder, and short enough to
// finish at a deadline.
func byFolder(files []file) (runs [][]file) {
	for len(files) > 0 {
		dir, _ := filepath.Split(files[0].name)
		n := 1
		for ; n < min(len(files), 2048); n++ {
			if next, _ := filepath.Split(files[n].name); next != dir {
				break
			}
		}
		runs, files = append(runs, files[:n]), files[n:]
	}
	return runs
}

// unlinkAll deletes files that are all in one folder, and returns each one's error.
func unlinkAll(root int, files []file) []error {
	dirName, _ := filepath.Split(files[0].name)
	dir, err := openBelow(root, "./"+dirName, unix.O_PATH|unix.O_DIRECTORY)
	errs := slices.Repeat([]error{err}, len(files))
	if err == nil {
		defer unix.Close(dir)
		for i, f := range files {
			errs[i] = unlink(dir, f.name[len(dirName):], f)
		}
	}
	return errs
}

func unlink(dir int, name string, listed file) error {
	fd, err := openIdle(dir, name)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if identify(listed.name, &st) != listed {
		return errChanged
	}
	return unix.Unlinkat(dir, name, 0)
}

func (r *removal) count(f file, err error) {
	const shown = 10
	place := len(r.Why)
	switch {
	case err == nil:
		r.Deleted, r.Freed = r.Deleted+1, r.Freed+f.size
		return
	case errors.Is(err, unix.ENOENT):
		r.Gone++
		return
	case errors.Is(err, unix.ELOOP), errors.Is(err, unix.EXDEV), errors.Is(err, unix.ENOTDIR): // now a symlink or a mount
		r.Kept, err = r.Kept+1, errChanged
	case errors.Is(err, errChanged), errors.Is(err, errInUse):
		r.Kept++
	default:
		r.Failed, place = r.Failed+1, 0
	}
	if place < shown {
		r.Why = slices.Insert(r.Why, place, events.Clip(fmt.Sprintf("%q: %v", f.name, err)))
		r.Why = r.Why[:min(len(r.Why), shown)]
	}
}
