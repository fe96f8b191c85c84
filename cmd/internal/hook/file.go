package hook

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// pluginMark is in the first line of every plug-in, so that a user's file of the same name is safe.
const pluginMark = "Written by sermo hook install"

// placeFile writes a plug-in or, given nil, removes it.
func placeFile(file string, content []byte) (Change, error) {
	return rewriteFile(file, func(old []byte) ([]byte, error) {
		if len(old) > 0 && !bytes.Contains(old, []byte(pluginMark)) {
			return nil, fmt.Errorf("cannot change %s: sermo did not write it; move it away first", file)
		}
		return content, nil
	})
}

// rewriteFile replaces a file's content in one step, keeping its mode and owner and any symlink to it.
// A missing file reads as nil, and nil removes the file.
func rewriteFile(file string, edit func([]byte) ([]byte, error)) (Change, error) {
	change := Change{Path: file}
	target, err := followLinks(file)
	if err != nil {
		return change, err
	}
	old, err := os.ReadFile(target)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return change, fmt.Errorf("cannot read the agent's settings: %w", err)
	}
	content, err := edit(old)
	switch {
	case err != nil || bytes.Equal(content, old):
		return change, err
	case content == nil:
		err = os.Remove(target)
	default:
		err = replaceFile(target, content)
	}
	if err != nil {
		return change, fmt.Errorf("cannot change %s: %w", file, err)
	}
	change.Changed = true
	return change, nil
}

// followLinks returns the file that a path leads to, whether or not that exists yet.
func followLinks(file string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		if dir, err := filepath.EvalSymlinks(filepath.Dir(file)); err == nil {
			file = filepath.Join(dir, filepath.Base(file))
		}
		target, _ := os.Readlink(file) // if this is no link, reading it will tell what else is wrong
		switch {
		case target == "":
			return file, nil
		case filepath.IsAbs(target):
			file = target
		default:
			file = filepath.Join(filepath.Dir(file), target)
		}
	}
	return "", fmt.Errorf("cannot follow %s: its symlinks form a loop", file)
}

func replaceFile(file string, content []byte) (err error) {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(file), ".sermo-*")
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.Remove(temp.Name()))
		}
	}()
	_, err = temp.Write(content)
	if err := errors.Join(err, inherit(temp, file), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), file)
}

// inherit gives a new file the mode and owner of the one it replaces.
func inherit(temp *os.File, file string) error {
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok {
		// Only root can give a file away; anyone else keeps what the system allows.
		if err := temp.Chown(int(owner.Uid), int(owner.Gid)); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return temp.Chmod(info.Mode().Perm())
}
