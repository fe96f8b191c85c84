package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"sermo/events"
	"sermo/signer"
)

// sealedLog is what can still be read of a log that was sealed.
type sealedLog struct {
	dir  string
	head signer.Checkpoint // the newest that the host is known to have signed
}

// Sealed returns the logs that came before this one, oldest first. Their readers
// pass over what is damaged or was never signed, and end with io.EOF.
func (j *Journal) Sealed() (logs []events.Log) {
	folders, _ := os.ReadDir(j.sealedDir())
	for _, folder := range folders {
		log := sealedLog{dir: filepath.Join(j.sealedDir(), folder.Name())}
		log.head, _ = readMark(filepath.Join(log.dir, markName))
		if files, _ := lineFiles(log.dir); len(files) > 0 { // a mark can lag, or be lost
			text, _ := os.ReadFile(files[len(files)-1])
			last, _ := signer.LastCheckpoint(text)
			if log.head.Origin == "" || last.Origin == log.head.Origin && last.Size > log.head.Size {
				log.head = last
			}
		}
		if log.head.Origin != "" {
			logs = append(logs, log)
		}
	}
	return logs
}

func (l sealedLog) Origin() string               { return l.head.Origin }
func (l sealedLog) Bounds() (first, last uint64) { return 1, l.head.Size + 1 }

func (l sealedLog) Read(after uint64) (events.Reader, error) {
	files, err := lineFiles(l.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a folder that has gone is a gap in the log
		return nil, fmt.Errorf("cannot read the sealed log: %w", err)
	}
	for len(files) > 1 && startsBy(files[1:], after+1) {
		files = files[1:]
	}
	return &sealedReader{head: l.head, files: files, seq: after}, nil
}

// startsBy reports whether the first of files, going by its name, starts at or before seq.
func startsBy(files []string, seq uint64) bool {
	return len(files) > 0 && filepath.Base(files[0]) <= signer.FileName(seq)
}

// lineFiles lists the files of lines in dir, in log order, however damaged they are.
func lineFiles(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == signer.LinesExt && entry.Type().IsRegular() {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

type sealedReader struct {
	head  signer.Checkpoint
	files []string
	lines []numbered // the rest of the file being read
	seq   uint64     // of the last line returned
}

type numbered struct {
	seq  uint64
	text []byte
}

func (r *sealedReader) Next(context.Context) (block []byte, err error) {
	for block == nil || len(block) < blockSize && len(r.lines) > 0 {
		if err := r.fill(); err != nil {
			return nil, err
		}
		line := r.lines[0]
		r.lines = r.lines[1:]
		if line.seq == r.seq+1 || line.seq > r.seq && !r.hidesOthers(line.seq) {
			block, r.seq = append(append(block, line.text...), '\n'), line.seq
		}
	}
	return block, nil
}

// hidesOthers reports whether a jump to seq would pass over lines that are still
// to come, as it does if damage has raised that number.
func (r *sealedReader) hidesOthers(seq uint64) bool {
	const lookAhead = 1000
	return slices.ContainsFunc(r.lines[:min(len(r.lines), lookAhead)], func(later numbered) bool { return r.seq < later.seq && later.seq <= seq })
}

// fill takes up the next file with lines that are wanted, if none are left of the last.
func (r *sealedReader) fill() error {
	for ; len(r.lines) == 0; r.files = r.files[1:] {
		if len(r.files) == 0 {
			return io.EOF
		}
		text, err := os.ReadFile(r.files[0])
		if err != nil {
			return fmt.Errorf("cannot read the sealed log: %w; to give up on that file's events, move it away", err)
		}
		if !bytes.Contains(text, []byte(r.head.Origin)) { // it is of another log
			continue
		}
		for line := range events.Lines(text) {
			if h := new(events.Head); events.Peek(line, h) == nil && h.Seq <= r.head.Size+1 && !startsBy(r.files[1:], h.Seq) {
				r.lines = append(r.lines, numbered{h.Seq, line})
			}
		}
	}
	return nil
}

func (r *sealedReader) Close() error { return nil }
