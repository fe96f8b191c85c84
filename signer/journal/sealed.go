package journal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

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
			last, _, _ := signedPart(files[len(files)-1])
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
	return &sealedReader{origin: l.Origin(), files: files, seq: after}, nil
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

// signedPart returns a file's last checkpoint, and its lines through that.
func signedPart(path string) (signer.Checkpoint, []byte, error) {
	text, err := os.ReadFile(path)
	last, end := signer.LastCheckpoint(text)
	return last, text[:end], err
}

type sealedReader struct {
	origin string
	files  []string
	lines  []numbered // the rest of the file being read
	seq    uint64     // of the last line returned
}

type numbered struct {
	seq  uint64
	text []byte
}

func (r *sealedReader) Next(context.Context) (block []byte, err error) {
	for len(block) < blockSize {
		if err := r.fill(); err != nil && block == nil {
			return nil, err
		} else if err != nil {
			break
		}
		line := r.lines[0]
		r.lines = r.lines[1:]
		// A number that was raised by damage would hide the lines after it.
		raised := line.seq > r.seq+1 && len(r.lines) > 0 && r.lines[0].seq <= line.seq && r.lines[0].seq > r.seq
		if line.seq > r.seq && !raised {
			block, r.seq = append(append(block, line.text...), '\n'), line.seq
		}
	}
	return block, nil
}

// fill takes up the next file with lines that are wanted, if none are left of the last.
func (r *sealedReader) fill() error {
	for ; len(r.lines) == 0; r.files = r.files[1:] {
		if len(r.files) == 0 {
			return io.EOF
		}
		last, text, err := signedPart(r.files[0])
		if err != nil {
			return fmt.Errorf("cannot read the sealed log: %w; to give up on that file's events, move it away", err)
		}
		if last.Origin != r.origin || last.Size < r.seq {
			continue
		}
		for line := range events.Lines(text) {
			if h := new(events.Head); events.Peek(line, h) == nil && h.Seq <= last.Size+1 {
				r.lines = append(r.lines, numbered{h.Seq, line})
			}
		}
	}
	return nil
}

func (r *sealedReader) Close() error { return nil }
