package journal

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"sermo/signer"
)

// A posting is the hash of a request, service or type in its high half, and the
// offset of a line that has it in its low half.
type posting = uint64

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

func hashKey(key []byte) posting { return uint64(crc32.Checksum(key, castagnoli())) << 32 }

// An index file only saves time: one that is missing, damaged or out of date is
// made again. It is a table of offsets, then the sections that those bound, each
// with its own checksum: the postings by their top byte, and last the summary.
const (
	buckets  = 256
	sections = buckets + 1
)

// summary is what start-up needs to know of a segment without reading it.
type summary struct {
	Size, Changed int64 // unlike mtime, ctime cannot be set back
	Newest        int64
	Sum           uint32
	Tree          signer.Tree
}

var order = binary.LittleEndian

func (o Options) indexDir() string { return o.Paths.State.Join("index") }

func (o Options) indexPath(segmentPath string) string {
	return filepath.Join(o.indexDir(), strings.TrimSuffix(filepath.Base(segmentPath), signer.LinesExt)+".idx")
}

func changedAt(path string) int64 {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return -1
	}
	return st.Ctim.Nano()
}

// sectionSum ties a section to its place, and a bucket to its segment.
func sectionSum(s *segment, i int, data []byte) uint32 {
	seed := uint32(i)
	if i < buckets {
		seed += s.sum
	}
	return crc32.Update(seed, castagnoli(), data)
}

// saveIndex writes the index of a finished segment, and reports whether it could.
func (j *Journal) saveIndex(s *segment, postings []posting) bool {
	var parts [sections][]byte
	var sizes [buckets]int
	for _, p := range postings {
		sizes[p>>56] += 8
	}
	for i, size := range sizes {
		parts[i] = make([]byte, 0, size)
	}
	for _, p := range postings {
		parts[p>>56] = order.AppendUint64(parts[p>>56], p)
	}
	parts[buckets], _ = binary.Append(nil, order, summary{s.size, changedAt(s.path), s.newest.UnixNano(), s.sum, *s.tree}) // it has a fixed size
	data := make([]byte, 4*(sections+1), 8*(len(postings)+sections+1)+len(parts[buckets]))
	for i, part := range parts {
		order.PutUint32(data[4*i:], uint32(len(data)))
		data = order.AppendUint32(append(data, part...), sectionSum(s, i, part))
	}
	order.PutUint32(data[4*sections:], uint32(len(data)))
	return os.MkdirAll(j.indexDir(), 0o700) == nil && os.WriteFile(j.indexPath(s.path), data, 0o600) == nil
}

// readSections returns the wanted sections of s's index, joined, if all are sound.
func (j *Journal) readSections(s *segment, wanted ...int) (data []byte, ok bool) {
	f, err := os.Open(j.indexPath(s.path))
	if err != nil {
		return nil, false
	}
	defer f.Close()
	for _, i := range wanted {
		var bounds [8]byte
		_, err := f.ReadAt(bounds[:], int64(4*i))
		from, to := int64(order.Uint32(bounds[:])), int64(order.Uint32(bounds[4:]))
		if err != nil || to-from < 4 || to-from > s.size+1<<12 {
			return nil, false
		}
		start, end := len(data), len(data)+int(to-from)-4
		data = slices.Grow(data, int(to-from))[:end+4]
		if _, err := f.ReadAt(data[start:], from); err != nil || order.Uint32(data[end:]) != sectionSum(s, i, data[start:end]) {
			return nil, false
		}
		data = data[:end]
	}
	return data, true
}

// loadSummary fills s in from its index, if its file is as it was when indexed.
func (j *Journal) loadSummary(s *segment, size int64) bool {
	data, _ := j.readSections(s, buckets)
	var was summary
	_, err := binary.Decode(data, order, &was)
	if err != nil || was.Size != size || was.Changed != changedAt(s.path) {
		return false
	}
	s.size, s.last, s.sum, s.newest, s.tree = size, was.Tree.Size, was.Sum, time.Unix(0, was.Newest), &was.Tree
	return true
}

// offsets returns, in order, where s may have lines with any of the keys, or
// with no keys where all its lines are.
func (j *Journal) offsets(s *segment, keys []string) (offsets []uint32, err error) {
	var hashes []posting
	for _, key := range keys {
		hashes = append(hashes, hashKey([]byte(key)))
	}
	postings := s.postings
	if postings == nil && s.tree != nil {
		if postings, err = j.readPostings(s, hashes); err != nil {
			return nil, err
		}
	}
	for _, p := range postings {
		if hashes == nil || slices.Contains(hashes, p>>32<<32) {
			offsets = append(offsets, uint32(p))
		}
	}
	slices.Sort(offsets)
	return slices.Compact(offsets), nil
}

// readPostings returns at least those postings of s that have the hashes.
func (j *Journal) readPostings(s *segment, hashes []posting) ([]posting, error) {
	var wanted []int
	for i := range buckets {
		if hashes == nil || slices.ContainsFunc(hashes, func(hash posting) bool { return int(hash>>56) == i }) {
			wanted = append(wanted, i)
		}
	}
	data, ok := j.readSections(s, wanted...)
	if !ok {
		var again segment
		if err := s.each(again.extend); err != nil {
			return nil, err
		}
		j.saveIndex(s, again.postings)
		return again.postings, nil
	}
	postings := make([]posting, len(data)/8)
	for i := range postings {
		postings[i] = order.Uint64(data[8*i:])
	}
	return postings, nil
}
