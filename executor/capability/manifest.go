package capability

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sermo/config"
	"sermo/events"
)

// maxItems is how many entries a preview shows.
const maxItems = 50

// manifest is all that a call may touch. It is stored as one line of JSON and then
// a record for each file, "INODE SIZE CTIME NAME" and a NUL, since a name may hold
// any other byte.
type manifest struct {
	Capability string      `json:"capability"`
	Args       events.Args `json:"args"` // resolved
	Folder     *folder     `json:"folder,omitempty"`
	Process    *victim     `json:"process,omitempty"`
	Packages   []change    `json:"packages,omitempty"`

	records []byte
}

// file is a file as it was listed. Any write, rename or chmod moves its ctime,
// which nobody can set back.
type file struct {
	name        string // below the folder
	inode       uint64
	size, ctime int64
}

func (m *manifest) add(f file) {
	if cap(m.records)-len(m.records) < 512 {
		m.records = slices.Grow(m.records, len(m.records)) // append alone would copy it many times over
	}
	b := append(strconv.AppendUint(m.records, f.inode, 10), ' ')
	b = append(strconv.AppendInt(b, f.size, 10), ' ')
	b = append(strconv.AppendInt(b, f.ctime, 10), ' ')
	m.records = append(append(b, f.name...), 0)
}

func (m *manifest) countFiles() int { return bytes.Count(m.records, []byte{0}) }

// files yields the records. A damaged one matches no file.
func (m *manifest) files() iter.Seq[file] {
	return func(yield func(file) bool) {
		for rest := m.records; len(rest) > 0; {
			var record []byte
			record, rest, _ = bytes.Cut(rest, []byte{0})
			inode, text, _ := strings.Cut(string(record), " ")
			size, text, _ := strings.Cut(text, " ")
			ctime, name, _ := strings.Cut(text, " ")
			f := file{name: name}
			f.inode, _ = strconv.ParseUint(inode, 10, 64)
			f.size, _ = strconv.ParseInt(size, 10, 64)
			f.ctime, _ = strconv.ParseInt(ctime, 10, 64)
			if !yield(f) {
				return
			}
		}
	}
}

func (m *manifest) encode() []byte { return slices.Concat(marshal(m), []byte{'\n'}, m.records) }

func decode(encoded []byte) (*manifest, error) {
	header, records, _ := bytes.Cut(encoded, []byte{'\n'})
	m := &manifest{records: records}
	if err := json.Unmarshal(header, m); err != nil {
		return nil, err
	}
	if len(records) > 0 && m.Folder == nil {
		return nil, errors.New("files without a folder")
	}
	return m, nil
}

// entries yields a line of plain text for each thing in the manifest.
func (m *manifest) entries(yield func(string) bool) {
	if m.Process != nil && !yield(m.Process.String()) {
		return
	}
	for _, p := range m.Packages {
		if !yield(p.String()) {
			return
		}
	}
	for f := range m.files() {
		if !yield(fmt.Sprintf("%q (%s)", filepath.Join(m.Folder.Path, f.name), config.Size(f.size))) {
			return
		}
	}
}

// Listing returns every entry of a manifest, as a preview shows the first ones.
func Listing(manifest []byte) []string {
	m, err := decode(manifest)
	if err != nil {
		return nil
	}
	return slices.Collect(m.entries)
}

// show puts a manifest into the preview.
func (k *call) show(m *manifest, encoded []byte) {
	sum := sha256.Sum256(encoded)
	k.Manifest, k.Preview.Manifest = encoded, hex.EncodeToString(sum[:])
	for entry := range m.entries {
		if k.Preview.Items = append(k.Preview.Items, events.Clip(entry)); len(k.Preview.Items) == maxItems {
			break
		}
	}
	if k.Preview.Count = m.countFiles() + len(m.Packages); m.Process != nil {
		k.Preview.Count++
	}
}
