package output

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// extent returns where the data in a file starts and ends. A nil file is empty.
func extent(f *os.File) (start, end int64) {
	end, _ = f.Seek(0, io.SeekEnd)
	start, err := f.Seek(0, unix.SEEK_DATA)
	if err != nil {
		return end, end
	}
	return start, end
}

// punch makes a hole of the start of a file.
func punch(f *os.File, size int64) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, size)
}

// checkHoles finds out, on a scratch file, whether a file system can punch holes.
func checkHoles(scratch string) error {
	f, err := os.OpenFile(scratch, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	return os.NewSyscallError("punching a hole", punch(f, 1))
}

// born returns when a file was made, or 0 if its file system does not say.
func born(f *os.File) int64 {
	var st unix.Statx_t
	_ = unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &st)
	return st.Btime.Sec*1e9 + int64(st.Btime.Nsec)
}

// sizeOf returns 0 for a file that is absent.
func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// read returns as much of a stretch as there is.
func read(f *os.File, offset, size int64) []byte {
	data := make([]byte, size)
	n, _ := f.ReadAt(data, offset)
	return data[:n]
}

// write takes os.O_APPEND or os.O_TRUNC.
func write(path string, how int, data io.Reader) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|how, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, data)
	return errors.Join(err, f.Close())
}
