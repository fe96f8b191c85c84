package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ReadFile reads a file that tells a daemon what to do, refusing one that any
// user could have written.
func ReadFile(file string) ([]byte, error) {
	return readFile(file, func(info fs.FileInfo) error {
		if info.Mode()&0o002 != 0 {
			return errors.New("any user can write to it; run chmod o-w on it")
		}
		return nil
	})
}

// ReadGuarded reads a file that says who may do what, refusing one that anybody
// but root and this user could have written or replaced.
func ReadGuarded(file string) ([]byte, error) {
	foreign := func(info fs.FileInfo) bool {
		owner := int(info.Sys().(*syscall.Stat_t).Uid)
		return owner != 0 && owner != os.Geteuid()
	}
	return readFile(file, func(info fs.FileInfo) error {
		if info.Mode()&0o022 != 0 || foreign(info) {
			return errors.New("others can write to it; give it to the daemon's user, and run chmod go-w on it")
		}
		if dir, err := os.Stat(filepath.Dir(file)); err == nil && (foreign(dir) || dir.Mode()&(0o002|fs.ModeSticky) == 0o002) {
			return errors.New("others can replace it, since they can write to its folder")
		}
		return nil
	})
}

// ReadInput reads a file that has no more authority than the caller who names it.
func ReadInput(file string) ([]byte, error) {
	return readFile(file, func(fs.FileInfo) error { return nil })
}

func readFile(file string, check func(fs.FileInfo) error) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, &Error{File: file, Err: errors.Unwrap(err)}
	}
	defer f.Close()
	var text bytes.Buffer
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		if err := check(info); err != nil {
			return nil, &Error{File: file, Err: err}
		}
		text.Grow(int(min(info.Size(), maxFileSize)) + bytes.MinRead)
	}
	_, err = text.ReadFrom(io.LimitReader(f, maxFileSize+1))
	if err == nil && text.Len() > maxFileSize {
		err = fmt.Errorf("larger than the limit of %s", Size(maxFileSize))
	}
	if err != nil {
		return nil, &Error{File: file, Err: err}
	}
	return text.Bytes(), nil
}
