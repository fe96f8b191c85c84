package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"sermo/events"
	"sermo/signer"
)

// segment is one file of the journal. Only the last one grows.
type segment struct {
	path        string
	first, last uint64
	size        int64
	// postings index the lines. A finished segment has them in its index file
	// instead, sorted, unless that could not be written.
	postings []posting
}

// A posting is the hash of a request, service or type in its high half, and the
// offset of a line that has it in its low half.
type posting = uint64

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

func hashKey(key []byte) posting { return uint64(crc32.Checksum(key, castagnoli())) << 32 }

func appendPostings(postings []posting, lines []byte, offset int64) ([]posting, error) {
	var h events.Head
	for line := range events.Lines(lines) {
		if err := events.Peek(line, &h); err != nil {
			return nil, err
		}
		for _, key := range [...][]byte{h.Type, h.Request, h.Service} {
			if len(key) > 0 {
				postings = append(postings, hashKey(key)|uint64(offset))
			}
		}
		offset += int64(len(line)) + 1
	}
	return postings, nil
}

// roll finishes the active file and starts another. The caller holds j.writing.
func (j *Journal) roll() error {
	old := j.active()
	next := &segment{path: j.segmentPath(j.tree.Size + 1), first: j.tree.Size + 1, last: j.tree.Size}
	f, err := os.OpenFile(next.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, reserveSize); !noSpace(err) {
		err = j.disk.syncParent(next.path)
	}
	if err != nil {
		return errors.Join(err, f.Close(), os.Remove(next.path))
	}
	_ = j.file.Truncate(old.size) // only frees its reserve
	_ = j.file.Close()
	j.file, j.allocated = f, reserveSize
	j.mu.Lock()
	j.segments = append(j.segments, next)
	j.mu.Unlock()
	tree := j.tree
	j.indexing.Go(func() { j.saveIndex(old, &tree) })
	return nil
}

func (j *Journal) segmentPath(first uint64) string {
	return filepath.Join(j.Paths.Journal(), fmt.Sprintf("%020d%s", first, signer.LinesExt))
}

// An index file is a header, the sorted postings and a checksum. It only saves
// time: one that is missing or does not fit its segment is made again.
type indexHeader struct {
	Size, Changed int64 // of the segment; unlike mtime, ctime cannot be set back
	Tree          signer.Tree
}

const indexHeaderSize int64 = 8 + 8 + 8 + 64*32

func (j *Journal) indexPath(s *segment) string {
	return j.Paths.State.Join("index", strings.TrimSuffix(filepath.Base(s.path), signer.LinesExt)+".idx")
}

func stamp(path string) (size, changed int64) {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return -1, -1
	}
	return st.Size, st.Ctim.Nano()
}

// saveIndex moves a finished segment's postings to disk. tree is the tree at its end.
func (j *Journal) saveIndex(s *segment, tree *signer.Tree) {
	header := indexHeader{Tree: *tree}
	header.Size, header.Changed = stamp(s.path)
	sorted := slices.Clone(s.postings)
	slices.Sort(sorted)
	data, _ := binary.Append(nil, binary.LittleEndian, header) // both have a fixed size
	data, _ = binary.Append(data, binary.LittleEndian, sorted)
	data = binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli()))
	if os.WriteFile(j.indexPath(s), data, 0o600) == nil {
		j.mu.Lock()
		s.postings = nil
		j.mu.Unlock()
	}
}

// loadIndex returns the tree at the end of s, if s is as it was when indexed.
func (j *Journal) loadIndex(s *segment, scratch *bytes.Buffer) (tree signer.Tree, ok bool) {
	f, err := os.Open(j.indexPath(s))
	if err != nil {
		return tree, false
	}
	defer f.Close()
	scratch.Reset()
	if _, err := scratch.ReadFrom(f); err != nil || int64(scratch.Len()) < indexHeaderSize+4 {
		return tree, false
	}
	data, sum := scratch.Bytes()[:scratch.Len()-4], scratch.Bytes()[scratch.Len()-4:]
	var header indexHeader
	_, err = binary.Decode(data, binary.LittleEndian, &header)
	size, changed := stamp(s.path)
	return header.Tree, err == nil && header.Size == size && header.Changed == changed &&
		crc32.Checksum(data, castagnoli()) == binary.LittleEndian.Uint32(sum)
}

// offsets returns, in order, where s may have lines with any of the keys.
func (j *Journal) offsets(s segment, keys []string) ([]uint32, error) {
	hashes := make([]posting, len(keys))
	for i, key := range keys {
		hashes[i] = hashKey([]byte(key))
	}
	postings := s.postings
	if postings == nil && s.size > 0 {
		var err error
		if postings, err = readPostings(j.indexPath(&s), hashes); err != nil {
			return nil, fmt.Errorf("cannot read the journal's index: %w; restarting the daemon makes it again", err)
		}
	}
	var offsets []uint32
	for _, p := range postings {
		if len(keys) == 0 || slices.Contains(hashes, p>>32<<32) {
			offsets = append(offsets, uint32(p))
		}
	}
	slices.Sort(offsets)
	return slices.Compact(offsets), nil
}

// readPostings searches an index file for hashes, or reads it all if there are none.
func readPostings(path string, hashes []posting) ([]posting, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	count := int((info.Size() - indexHeaderSize) / 8)
	read := func(from, to int) []posting {
		out := make([]posting, max(0, to-from))
		err = errors.Join(err, binary.Read(io.NewSectionReader(f, indexHeaderSize+8*int64(from), 8*int64(len(out))), binary.LittleEndian, out))
		return out
	}
	if len(hashes) == 0 {
		all := read(0, count)
		return all, err
	}
	var found []posting
	for _, hash := range hashes {
		from := sort.Search(count, func(i int) bool { return read(i, i+1)[0] >= hash })
		n := sort.Search(count-from, func(i int) bool { return read(from+i, from+i+1)[0]>>32 > hash>>32 })
		found = append(found, read(from, from+n)...)
	}
	return found, err
}
