// Package kernelfile reads the small files of procfs, sysfs and cgroupfs with few system calls. The agent reads several
// hundred of them a second, and os.ReadFile spends most of its system calls on registering a file with the poller.
package kernelfile

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// chunkSize is the size of one read, which is enough for nearly every file. The buffer is on the stack, and a larger one
// would make each new goroutine that reads a file grow its stack.
const chunkSize = 1024

// Read returns the content of the file at path. The kernel must generate the file as one record, as it does for an
// attribute or an fdinfo, because Read treats a short read as the end of the file.
func Read(path string) (string, error) {
	fd, err := retryOnInterrupt(func() (int, error) { return unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0) })
	if err != nil {
		return "", &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd) //nolint:errcheck // The file is only read.

	var chunk [chunkSize]byte
	content := ""
	for {
		byteCount, err := retryOnInterrupt(func() (int, error) { return unix.Read(fd, chunk[:]) })
		if err != nil {
			return "", &os.PathError{Op: "read", Path: path, Err: err}
		}
		content += string(chunk[:byteCount])
		if byteCount < chunkSize {
			return content, nil
		}
	}
}

func retryOnInterrupt(systemCall func() (int, error)) (int, error) {
	for {
		result, err := systemCall()
		if !errors.Is(err, unix.EINTR) {
			return result, err
		}
	}
}
