package journal

import (
	"bytes"
	"fmt"
	"os"

	"golang.org/x/mod/sumdb/tlog"

	"sermo/events"
	"sermo/signer"
	"sermo/signer/verify"
)

// scan rebuilds the tree, reading the newest commits and every file that has no
// index or has changed since it got one. It returns the unfinished commit at the
// end, if there is one.
func (j *Journal) scan(files []signer.File) (tail []byte, err error) {
	if len(files) == 0 {
		j.segments = []*segment{{path: j.segmentPath(1), first: 1}}
		return nil, nil
	}
	last := &files[len(files)-1]
	data, err := os.ReadFile(last.Path)
	if err != nil {
		return nil, err
	}
	whole, tail := splitTail(data)
	if len(whole) == 0 {
		last.Pruned = nil
	}
	if files, j.pruned = signer.Kept(files); j.pruned != nil {
		if j.tree, err = signer.TreeAt(j.pruned.Log.Through, j.pruned.Log.Frontier); err != nil {
			return nil, err
		}
	}
	// A file's last line is signed only by the next file. So that one is read too,
	// and no file gets its index before then.
	var unindexed *segment
	for i, file := range files {
		s := &segment{path: file.Path, first: j.tree.Size + 1, last: j.tree.Size}
		j.segments = append(j.segments, s)
		isLast := i == len(files)-1
		hasHead := isLast || i == len(files)-2 && len(whole) == 0
		saved := *s
		indexed := !isLast && file.First == s.first && j.loadSummary(&saved, file.Size)
		switch {
		case indexed && unindexed == nil && !hasHead:
			*s, j.tree = saved, *saved.tree
			continue
		case !isLast:
			err = j.scanFinished(s)
		case len(whole) > 0:
			err = j.scanLines(s, whole)
		}
		if err != nil {
			return nil, err
		}
		if unindexed != nil && j.saveIndex(unindexed, unindexed.postings) {
			unindexed.postings = nil
		}
		if unindexed = s; indexed {
			unindexed, s.postings = nil, nil
		}
	}
	if !mayBeTorn(tail) {
		return nil, fmt.Errorf("the commit from line %d on, in %s, ends in a checkpoint that was changed", j.tree.Size+1, last.Path)
	}
	return tail, nil
}

func (j *Journal) scanFinished(s *segment) error {
	data, err := os.ReadFile(s.path)
	if err == nil {
		err = j.scanLines(s, data)
	}
	s.tree = new(j.tree)
	return err
}

// splitTail cuts the last file after its last whole commit.
func splitTail(data []byte) (whole, tail []byte) {
	_, end := signer.LastCheckpoint(data)
	// A power cut can save the end of a commit and lose a block before it, which
	// then reads as zeros. If the marks know that commit, they will object.
	if end > 0 {
		if _, before := signer.LastCheckpoint(data[:end-1]); bytes.IndexByte(data[before:end], 0) >= 0 {
			end = before
		}
	}
	return data[:end], data[end:]
}

// mayBeTorn reports whether a crash can have left tail: it has lost a block, or
// stops short of the end of its checkpoint.
func mayBeTorn(tail []byte) bool {
	_, checkpoint, _ := bytes.Cut(tail, []byte(`,"type":"checkpoint",`))
	return bytes.IndexByte(tail, 0) >= 0 || bytes.IndexByte(checkpoint, '\n') < 0
}

// scanLines adds whole commits to the tree, and checks them against the last one's checkpoint.
func (j *Journal) scanLines(s *segment, lines []byte) error {
	head, end := signer.LastCheckpoint(lines)
	if end == 0 || end < len(lines) {
		return fmt.Errorf("%s does not end in a checkpoint", s.path)
	}
	covered := false
	for line := range events.Lines(lines) {
		covered = head.Covers(&j.tree)
		j.tree.Add(tlog.RecordHash(line))
	}
	if j.head = head; !covered {
		return fmt.Errorf("%s does not match its last checkpoint", s.path)
	}
	return s.extend(lines)
}

// locate asks the verifier, which is slower, for the first bad line.
func (j *Journal) locate(cause error) error {
	key, err := readPublicKey(j.Paths.PublicKey())
	if err != nil {
		return cause
	}
	if _, err := verify.Log(j.Paths.Journal(), verify.Options{Key: key}); err != nil {
		return fmt.Errorf("in %s, %w", j.Paths.Journal(), err)
	}
	return cause
}

func readPublicKey(path string) (signer.PublicKey, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return signer.PublicKey{}, err
	}
	return signer.ParsePublicKey(text)
}
