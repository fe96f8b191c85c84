package hostfile

import (
	"cmp"
	"os"
	"path/filepath"
)

// WritePrivate replaces a file that only this user may read, and makes its folder
// if need be. It returns once the text is on disk, and a crash never leaves a part.
func WritePrivate(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	if err = cmp.Or(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return cmp.Or(os.Rename(f.Name(), path), dir.Sync())
}
