package output

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sermo/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func reopen(t *testing.T, dir string) *Log {
	folder, err := OpenFolder(dir)
	must(t, err)
	return folder.Log("api")
}

func kept(t *testing.T, l *Log) string {
	var text strings.Builder
	must(t, l.Copy(t.Context(), &text, l.Back(0), false))
	return text.String()
}

func TestWhatWasTendedIsKeptOnceAndInOrder(t *testing.T) {
	t.Run("on disk", keptOnceAndInOrder)
	t.Run("on tmpfs, which cannot shift a file", func(t *testing.T) {
		t.Setenv("TMPDIR", mount(t, "tmpfs", "size=1g"))
		keptOnceAndInOrder(t)
	})
}

func mount(t *testing.T, kind, options string) string {
	dir, err := os.MkdirTemp("", "sermo-logs-")
	must(t, err)
	must(t, unix.Mount(kind, dir, kind, 0, options))
	t.Cleanup(func() { must(t, errors.Join(unix.Unmount(dir, unix.MNT_DETACH), os.Remove(dir))) })
	return dir
}

func TestTheSpareLeavesASmallDiskToTheService(t *testing.T) {
	l := reopen(t, mount(t, "tmpfs", "size=8m"))
	for range 7 {
		must(t, write(l.path, os.O_APPEND, strings.NewReader(strings.Repeat("x", 1<<20))))
		must(t, l.tend(config.Log{MaxSize: 10 << 20, Keep: 5}))
	}
}

// Any write to the live file would wake the daemon for another try.
func TestALogThatCannotBeRotatedIsNotTouched(t *testing.T) {
	for want, dir := range map[error]string{unix.EOPNOTSUPP: mount(t, "ramfs", ""), unix.ENOSPC: mount(t, "tmpfs", "size=24k")} {
		l, text, longAgo := reopen(t, dir), strings.Repeat("line\n", 4000), time.Unix(1e9, 0)
		must(t, write(l.path, os.O_APPEND, strings.NewReader(text)))
		must(t, os.Chtimes(l.path, longAgo, longAgo))
		if err := l.tend(config.Log{MaxSize: 8 << 10, Keep: 3}); !errors.Is(err, want) || kept(t, l) != text || !l.file.ModTime().Equal(longAgo) {
			t.Errorf("want %v, got %v; kept %d bytes of %d, last written %v", want, err, len(kept(t, l)), len(text), l.file.ModTime())
		}
	}
}

func TestRotationMendsTheNumbersOfItsFiles(t *testing.T) {
	l, text := reopen(t, t.TempDir()), strings.Repeat("live\n", 2000)
	for path, text := range map[string]string{l.rotated(5): "surplus\n", l.rotated(4): "surplus\n", l.rotated(3): "oldest\n", l.rotated(1): "older\n", l.path: text} {
		must(t, write(path, os.O_APPEND, strings.NewReader(text)))
	}
	must(t, l.tend(config.Log{MaxSize: 8 << 10, Keep: 3}))
	if got := kept(t, l); got != "oldest\nolder\n"+text {
		t.Errorf("kept %.20q", got)
	}
}

// A flood outgrows all the files that are kept between two tendings, and goes on during one.
func TestAFloodLeavesAnUnbrokenEnd(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		limit := config.Log{MaxSize: 8 << 10, Keep: config.Count(1 + random.IntN(4))}
		l := reopen(t, t.TempDir())
		f, err := l.Open(limit)
		must(t, err)
		var printed strings.Builder
		flood := func(lines int) error {
			for range lines {
				if _, err := fmt.Fprintf(io.MultiWriter(f, &printed), "%499d\n", printed.Len()); err != nil {
					return err
				}
			}
			return nil
		}
		for range 10 {
			must(t, flood(random.IntN(200)))
			flooded, more := make(chan error), random.IntN(200)
			go func() { flooded <- flood(more) }()
			must(t, errors.Join(l.tend(limit), <-flooded))
			got := kept(t, l)
			if least := min(printed.Len(), int(limit.Keep)*int(limit.MaxSize)/2); len(got) < least || !strings.HasSuffix(printed.String(), got) {
				t.Fatalf("seed %d: the %d bytes kept are not the last %d or more", seed, len(got), least)
			}
		}
		must(t, f.Close())
	}
}

func keptOnceAndInOrder(t *testing.T) {
	limit := config.Log{MaxSize: 8 << 10, Keep: 100}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		dir := t.TempDir()
		l, printed, emptied := reopen(t, dir), new(strings.Builder), false
		for step := range 1 + random.IntN(12) {
			how := []int{os.O_APPEND, os.O_APPEND, os.O_TRUNC}[random.IntN(3)]
			text := strings.Repeat(fmt.Sprintln("step", step), 1+random.IntN(1<<random.IntN(12)))
			if how == os.O_APPEND { // as binary output has them
				text += strings.Repeat("\x00", random.IntN(2)*random.IntN(6000))
			}
			must(t, write(l.path, how, strings.NewReader(text)))
			printed.WriteString(text)
			emptied = emptied || how == os.O_TRUNC && step > 0
			if random.IntN(2) == 0 {
				l = reopen(t, dir)
			}
			must(t, l.tend(limit))
		}
		if got := kept(t, l); got != printed.String() || l.marked() != emptied {
			t.Fatalf("seed %d: kept %d bytes of %d; emptied is %v, and marked %v", seed, len(got), printed.Len(), emptied, l.marked())
		}
	}
}

func TestAWriterThatOverwritesPushesOutNoFiles(t *testing.T) {
	dir, limit := t.TempDir(), config.Log{MaxSize: 64 << 10, Keep: 5}
	l, history := reopen(t, dir), strings.Repeat("an earlier run\n", 4000)
	must(t, write(l.path, os.O_APPEND, strings.NewReader(history)))
	must(t, l.tend(limit))
	f, err := os.OpenFile(l.path, os.O_WRONLY, 0)
	must(t, err)
	defer f.Close()
	for n := range 20 {
		_, err := fmt.Fprintln(f, "line", n)
		must(t, err)
		must(t, l.tend(limit))
	}
	rotated, _ := filepath.Glob(l.path + ".*")
	if got := kept(t, l); !strings.HasPrefix(got, history+"line 0\n") || !strings.Contains(got, "line 19\n") || len(rotated) != 1 || !l.marked() {
		t.Errorf("kept %d bytes, in %v; marked is %v", len(got), rotated, l.marked())
	}
}

// follower reads on from where it stopped, as Copy does.
type follower struct {
	strings.Builder
	pos int64
}

func (f *follower) catchUp(l *Log) {
	for {
		data, at := l.readAt(f.pos, blockSize)
		if f.pos = at + int64(len(data)); len(data) == 0 {
			return
		}
		f.Write(data)
	}
}

func TestAWriterWithItsOwnOffsetLosesNothingToRotation(t *testing.T) {
	dir, limit := t.TempDir(), config.Log{MaxSize: 16 << 10, Keep: 50}
	l, printed, followed := reopen(t, dir), new(strings.Builder), new(follower)
	f, err := os.Create(l.path)
	must(t, err)
	defer f.Close()
	for n := range 200 {
		_, err := fmt.Fprintln(io.MultiWriter(f, printed), n, strings.Repeat("x", 777))
		must(t, err)
		followed.catchUp(l)
		must(t, l.tend(limit))
	}
	if got := kept(t, reopen(t, dir)); got != printed.String() || followed.String() != got {
		t.Errorf("kept %d bytes of %d, and followed %d", len(got), printed.Len(), followed.Len())
	}
}

func TestAFileThatIsTakenAwayStaysAway(t *testing.T) {
	for name, takeAway := range map[string]func(path string) error{
		"deleted": os.Remove,
		"moved": func(path string) error {
			return errors.Join(os.Rename(path, path+"-old"), os.WriteFile(path, nil, 0o600))
		},
	} {
		l, followed, limit := reopen(t, t.TempDir()), new(follower), config.Log{MaxSize: 1 << 20, Keep: 5}
		must(t, write(l.rotated(1), os.O_APPEND, strings.NewReader("rotated\n")))
		for _, line := range []string{"the first run\n", "second\n"} {
			must(t, write(l.path, os.O_APPEND, strings.NewReader(line)))
			must(t, l.tend(limit))
			followed.catchUp(l)
			must(t, takeAway(l.path))
			must(t, l.tend(limit))
		}
		if got := kept(t, l); got != "rotated\n" || followed.String() != "the first run\nsecond\n" || l.marked() || sizeOf(l.spare) > 0 {
			t.Errorf("%s: kept %q and followed %q; marked is %v, and the spare has %d bytes", name, got, followed, l.marked(), sizeOf(l.spare))
		}
	}
}
