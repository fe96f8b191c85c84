package hostfile

import (
	"math"
	"testing"

	"golang.org/x/sys/unix"
)

func TestRoom(t *testing.T) {
	for options, want := range map[string]Room{
		"size=1m,nr_inodes=10": {Bytes: 1 << 20, Files: 9, RootBytes: 1 << 20},
		"size=0,nr_inodes=0":   {Bytes: math.MaxInt64, Files: math.MaxInt64, RootBytes: math.MaxInt64}, // which it reports as none
	} {
		dir := t.TempDir()
		if err := unix.Mount("tmpfs", dir, "tmpfs", 0, options); err != nil {
			t.Fatal(err)
		}
		if got := RoomAt(dir); got != want {
			t.Errorf("%s: got %+v, want %+v", options, got, want)
		}
		if err := unix.Unmount(dir, unix.MNT_DETACH); err != nil {
			t.Fatal(err)
		}
	}
}
