package signer

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sermo/events"
)

// The files of a journal folder.
const (
	LinesExt   = ".jsonl"
	HashesExt  = ".hashes" // the leaf hashes of a pruned file
	WriterLock = "writer.lock"
)

// FileName names the file whose first line has that seq. Such names sort in log order.
func FileName(first uint64) string { return fmt.Sprintf("%020d%s", first, LinesExt) }

// File is one file of a journal.
type File struct {
	Path   string
	Size   int64
	First  uint64        // seq of its first line, or 0 if that cannot be read
	Pruned *events.Event // its first line, if that records a pruning
}

// Files lists a journal's files in log order.
func Files(dir string) ([]File, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the journal: %w", err)
	}
	var files []File
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), LinesExt) {
			continue
		}
		file, err := describe(filepath.Join(dir, entry.Name()))
		if errors.Is(err, fs.ErrNotExist) { // a daemon has just removed it
			continue
		} else if err != nil {
			return nil, fmt.Errorf("cannot read the journal: %w", err)
		}
		files = append(files, file)
	}
	return files, nil
}

// IsJournal reports whether dir holds any of a journal's files.
func IsJournal(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return strings.HasSuffix(entry.Name(), LinesExt) })
}

func describe(path string) (File, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return File{}, err
	}
	if !info.Mode().IsRegular() {
		return File{}, fmt.Errorf("%s is not a regular file", path)
	}
	file := File{Path: path, Size: info.Size()}
	line, _ := bufio.NewReader(io.LimitReader(f, events.MaxLine)).ReadBytes('\n')
	if first, err := events.Decode(line); err == nil {
		file.First = first.Seq
		if first.Type == events.Pruned && first.Log != nil {
			file.Pruned = first
		}
	}
	return file, nil
}

// Kept splits off the files that the newest recorded pruning removes, and returns
// that record. Unless a crash came in between, they are gone already. The record
// counts only if it is in a file that stays, where a signature will cover it.
func Kept(files []File) (kept []File, pruned *events.Event) {
	for i, record := range slices.Backward(files) {
		if record.Pruned == nil {
			continue
		}
		if first := slices.IndexFunc(files[:i+1], func(f File) bool { return f.First == record.Pruned.Log.Through+1 }); first >= 0 {
			return files[first:], record.Pruned
		}
		break
	}
	return files, nil
}

// Writing reports whether a daemon has the journal open.
func Writing(dir string) bool {
	f, err := os.OpenFile(filepath.Join(dir, WriterLock), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}
