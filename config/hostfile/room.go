package hostfile

import (
	"math"

	"golang.org/x/sys/unix"
)

// Room is what a file system has left.
type Room struct {
	Bytes, Files int64
	RootBytes    int64 // with what it holds back for root
}

// RoomAt returns the room on the file system of path. Where that does not say, as ramfs
// does not, the answer is the most there can be.
func RoomAt(path string) Room {
	room := Room{math.MaxInt64, math.MaxInt64, math.MaxInt64}
	var st unix.Statfs_t
	if unix.Statfs(path, &st) != nil {
		return room
	}
	if st.Blocks > 0 {
		room.Bytes, room.RootBytes = int64(st.Bavail)*st.Bsize, int64(st.Bfree)*st.Bsize
	}
	if st.Files > 0 {
		room.Files = int64(min(st.Ffree, math.MaxInt64))
	}
	return room
}
