package journal

import (
	"fmt"
	"os"

	"sermo/events"
	"sermo/signer"
)

// marks are copies of the newest checkpoint kept outside the journal's folder,
// one with the state and one with the runtime files. Each is written after the
// sync, so one that is ahead of the journal shows that the journal was cut back
// or restored from a backup. One that lags or is lost shows nothing.
type marks []*os.File

const markName = "head"

func (o Options) markPaths() []string {
	return []string{o.Paths.State.Join(markName), o.Paths.Runtime.Join(markName)}
}

func readMark(path string) (c signer.Checkpoint, ok bool) {
	text, _ := os.ReadFile(path)
	for line := range events.Lines(text) {
		c, err := signer.ParseCheckpointLine(line)
		return c, err == nil
	}
	return c, false
}

// checkMarks returns an error if the host has seen more of the log than head.
func (o Options) checkMarks(head signer.Checkpoint) error {
	for _, path := range o.markPaths() {
		switch mark, ok := readMark(path); {
		case !ok:
		case mark.Origin != head.Origin:
			return fmt.Errorf("the journal is %s, but %s shows that this host last wrote %s", head.Origin, path, mark.Origin)
		case mark.Size > head.Size || mark.Size == head.Size && mark.Root != head.Root:
			return fmt.Errorf("the journal is signed through line %d, but %s shows that this host signed line %d: it was changed at its end, cut back or restored from a backup", head.Size+1, path, mark.Size+1)
		}
	}
	return nil
}

func (o Options) openMarks() (m marks) {
	for _, path := range o.markPaths() {
		if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
			m = append(m, f)
		}
	}
	return m
}

func (m marks) set(line []byte) {
	for _, f := range m {
		_, _ = f.WriteAt(line, 0)
	}
}

func (m marks) close() {
	for _, f := range m {
		_ = f.Close()
	}
}
