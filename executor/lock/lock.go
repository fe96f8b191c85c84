// Package lock keeps lock files: the named locks that callers take, and the
// operation lock that a request holds while it runs. Each kind has a folder.
package lock

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"sermo/events"
	"sermo/executor/proc"
	"sermo/projector"
)

// DefaultName is the name of a lock that was not given one.
const DefaultName = "default"

// Folder holds SERVICE.lock for the default name and SERVICE+NAME.lock for others.
type Folder string

const ext = ".lock"

// Lock is a lock as its file, or the log, has it.
type Lock struct {
	projector.Lock
	Err error // the file cannot be read, so it blocks until it is released
}

// Stale says why a lock no longer holds, or returns "". One whose owner runs is
// due for renewal however late that is, and so does not expire.
func (l Lock) Stale(now events.Moment) string {
	switch {
	case l.Err != nil:
		return ""
	case l.OwnerPID == 0 && l.Left(now) <= 0:
		return "it expired"
	case l.OwnerPID != 0 && (l.Since.Boot != now.Boot || !proc.Alive(l.Owner())):
		return fmt.Sprintf("its owner, pid %d, has ended", l.OwnerPID)
	}
	return ""
}

func (f Folder) path(service, name string) string {
	if name != DefaultName {
		service += "+" + name
	}
	return filepath.Join(string(f), service+ext)
}

// Create makes a lock's file. It fails with fs.ErrExist if there is one.
func (f Folder) Create(service string, l projector.Lock) error {
	file, err := os.OpenFile(f.path(service, l.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrNotExist) && os.Mkdir(string(f), 0o755) == nil {
		return f.Create(service, l)
	}
	if err != nil {
		return err
	}
	// On a full disk an empty file still locks, and the log has the details.
	if err := errors.Join(json.NewEncoder(file).Encode(l), file.Close()); err != nil && !errors.Is(err, syscall.ENOSPC) {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

// Renew rewrites the file of a lock that this daemon holds for its owner.
func (f Folder) Renew(service string, l projector.Lock) error {
	text, err := json.Marshal(l)
	path := f.path(service, l.Name)
	if err == nil {
		err = os.WriteFile(path+".new", append(text, '\n'), 0o644)
	}
	if err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Remove deletes a lock's file, if it has one.
func (f Folder) Remove(service, name string) error { return os.RemoveAll(f.path(service, name)) }

// Listing is the names of the lock files of each service.
type Listing struct {
	folder Folder
	names  map[string][]string
	err    error
}

// List reads the folder.
func (f Folder) List() Listing {
	entries, err := os.ReadDir(string(f))
	listing := Listing{folder: f, names: map[string][]string{}}
	if !errors.Is(err, fs.ErrNotExist) {
		listing.err = err
	}
	for _, entry := range entries {
		if base, ok := strings.CutSuffix(entry.Name(), ext); ok {
			service, name, named := strings.Cut(base, "+")
			if !named {
				name = DefaultName
			}
			listing.names[service] = append(listing.names[service], name)
		}
	}
	return listing
}

// Empty reports whether the folder surely holds no lock.
func (l Listing) Empty() bool { return l.err == nil && len(l.names) == 0 }

// Of reads a service's lock files. A folder that cannot be read counts as one
// that cannot be.
func (l Listing) Of(service string) (locks []Lock) {
	if l.err != nil {
		return []Lock{unreadable(DefaultName, l.err)}
	}
	for _, name := range l.names[service] {
		path := l.folder.path(service, name)
		held, err := read(path)
		switch held.Name = name; {
		case err == nil:
			locks = append(locks, Lock{Lock: held})
		case !errors.Is(err, fs.ErrNotExist):
			locks = append(locks, unreadable(name, fmt.Errorf("cannot read %s: %w", path, err)))
		}
	}
	return locks
}

func unreadable(name string, err error) Lock {
	return Lock{projector.Lock{Name: name}, err}
}

func read(path string) (l projector.Lock, err error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return l, err
	}
	defer file.Close()
	if err := json.NewDecoder(io.LimitReader(file, 1<<16)).Decode(&l); err != nil {
		return l, err
	}
	if l.TTL <= 0 || l.Since.Time.IsZero() {
		return l, errors.New("it has no TTL")
	}
	return l, nil
}
