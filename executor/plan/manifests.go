package plan

import (
	"os"
	"path/filepath"
	"sync"

	"sermo/events"
)

// maxManifests bounds the lists of one caller's waiting plans: some million files.
const maxManifests = 128 << 20

// manifests stores the whole lists of what waiting plans would touch, each under
// its digest, which is the part that an approval covers.
type manifests struct {
	dir string
	// A plan to free a full disk must still work, so what there is no room for stays here.
	unwritten sync.Map
}

func (m *manifests) put(list []byte, fits bool) {
	if list == nil {
		return
	}
	digest := events.Digest(string(list))
	_, unwritten := m.unwritten.Load(digest) // another caller's may not have fitted
	if _, stored := m.get(digest); stored && !unwritten {
		return
	}
	if !fits || os.MkdirAll(m.dir, 0o700) != nil || os.WriteFile(filepath.Join(m.dir, digest), list, 0o600) != nil {
		m.unwritten.Store(digest, list)
	}
}

// get returns nil for the empty digest of a step that has no list.
func (m *manifests) get(digest string) (list []byte, ok bool) {
	if digest == "" {
		return nil, true
	}
	if list, ok := m.unwritten.Load(digest); ok {
		return list.([]byte), true
	}
	list, err := os.ReadFile(filepath.Join(m.dir, digest))
	return list, err == nil && events.Digest(string(list)) == digest
}

func (m *manifests) size(digest string) int {
	if list, ok := m.unwritten.Load(digest); ok {
		return len(list.([]byte))
	}
	if info, err := os.Stat(filepath.Join(m.dir, digest)); err == nil && digest != "" {
		return int(info.Size())
	}
	return 0
}

func (m *manifests) keepOnly(needed map[string]bool) {
	entries, _ := os.ReadDir(m.dir)
	for _, entry := range entries {
		if !needed[entry.Name()] {
			_ = os.Remove(filepath.Join(m.dir, entry.Name()))
		}
	}
	m.unwritten.Range(func(digest, _ any) bool {
		if !needed[digest.(string)] {
			m.unwritten.Delete(digest)
		}
		return true
	})
}
