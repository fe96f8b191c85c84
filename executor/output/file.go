package output

import (
	"bytes"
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
	if start > 0 { // a hole ends with a block, and the data may begin within the next
		block := read(f, start, 4096)
		start += int64(len(block) - len(bytes.TrimLeft(block, "\x00")))
	}
	return start, end
}

// punch makes a hole of the start of a file.
func punch(f *os.File, size int64) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, size)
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
