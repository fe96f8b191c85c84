package journal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"sermo/signer"
)

// disk makes every change that the log's durability rests on, so that a test
// can fail each one in turn.
type disk struct {
	fault func(op, path string) error
}

func (d disk) do(op, path string, call func() error) error {
	if d.fault != nil {
		if err := d.fault(op, path); err != nil {
			return &fs.PathError{Op: op, Path: path, Err: err}
		}
	}
	return call()
}

func (d disk) write(f *os.File, data []byte, offset int64) error {
	return d.do("write", f.Name(), func() error {
		_, err := f.WriteAt(data, offset)
		return err
	})
}

func (d disk) sync(f *os.File) error {
	return d.do("sync", f.Name(), func() error { return os.NewSyscallError("fdatasync", unix.Fdatasync(int(f.Fd()))) })
}

func (d disk) truncate(f *os.File, size int64) error {
	return d.do("truncate", f.Name(), func() error { return f.Truncate(size) })
}

// syncParent makes the name of path durable.
func (d disk) syncParent(path string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return d.do("sync", dir.Name(), dir.Sync)
}

func (d disk) rename(from, to string) error { return d.move(from, to, os.Rename) }

func (d disk) move(from, to string, how func(from, to string) error) error {
	if err := d.do("rename", to, func() error { return how(from, to) }); err != nil {
		return err
	}
	return d.syncParent(to)
}

// replace puts data at path, whole or not at all.
func (d disk) replace(path string, data []byte, mode fs.FileMode) error {
	return d.place(path, data, mode, os.Rename)
}

// create is replace for a path that must not exist yet.
func (d disk) create(path string, data []byte, mode fs.FileMode) error {
	return d.place(path, data, mode, os.Link)
}

const partialPrefix = ".sermo-partial-"

// removePartial deletes what a crash in place left, which may be a copy of a key.
func removePartial(dirs ...string) {
	for _, dir := range dirs {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), partialPrefix) {
				_ = os.Remove(filepath.Join(dir, entry.Name()))
			}
		}
	}
}

func (d disk) place(path string, data []byte, mode fs.FileMode, how func(from, to string) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), partialPrefix+"*")
	if err != nil {
		return &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)}
	}
	defer os.Remove(f.Name())
	defer f.Close()
	if err := errors.Join(f.Chmod(mode), d.write(f, data, 0), d.sync(f)); err != nil {
		return err
	}
	return d.move(f.Name(), path, how)
}

// CreateKey stores a new key in file, and its public half in file.pub. It
// overwrites neither.
func CreateKey(file string) (signer.Key, error) {
	key := signer.NewKey()
	for _, path := range []string{file, file + ".pub"} {
		if _, err := os.Lstat(path); err == nil {
			return key, &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
		}
	}
	if err := (disk{}).create(file, key.Marshal(), 0o600); err != nil {
		return key, err
	}
	return key, disk{}.create(file+".pub", key.Public().OpenSSH(), 0o644)
}
