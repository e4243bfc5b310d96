// Package fakehost builds the file system of a node from ordinary files, for use as the agent's --host-root.
package fakehost

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// CgroupRoot is the cgroup mount of the node.
const CgroupRoot = "sys/fs/cgroup"

// Host is the file system of a node. Each path parameter of its methods is relative to Root. Any error fails the test.
type Host struct {
	// Root is the directory that represents / on the node.
	Root string
	t    testing.TB
}

// New returns a node with cgroup v2, no dmem controller and no cards. Its files are removed when the test ends.
func New(t testing.TB) *Host {
	t.Helper()
	// t.TempDir is unsuitable, because the length of a socket path is limited and overlayfs rejects device nodes.
	root, err := os.MkdirTemp("/dev/shm", "host")
	if err != nil {
		t.Fatalf("Creating the host root: %v", err)
	}
	h := NewInDirectory(t, root)
	t.Cleanup(func() { h.requireNoError(os.RemoveAll(root)) })
	return h
}

// NewInDirectory is New for a directory that the caller owns.
func NewInDirectory(t testing.TB, root string) *Host {
	t.Helper()
	h := &Host{Root: root, t: t}
	h.WriteFile(CgroupRoot+"/cgroup.controllers", "cpu memory\n")
	h.Reboot()
	return h
}

func (h *Host) requireNoError(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// Path joins pathElements to Root.
func (h *Host) Path(pathElements ...string) string {
	return filepath.Join(h.Root, filepath.Join(pathElements...))
}

// replaceAtomically calls create with a temporary path, and renames the result to path.
func (h *Host) replaceAtomically(path string, create func(temporaryPath string) error) {
	h.t.Helper()
	dir := filepath.Dir(h.Path(path))
	temporaryPath := filepath.Join(dir, ".staged"+rand.Text())
	h.requireNoError(os.MkdirAll(dir, 0o755))
	h.requireNoError(create(temporaryPath))
	h.requireNoError(os.Rename(temporaryPath, h.Path(path)))
}

// WriteFile creates or replaces a regular file.
func (h *Host) WriteFile(path, content string) {
	h.t.Helper()
	h.replaceAtomically(path, func(temporaryPath string) error {
		return os.WriteFile(temporaryPath, []byte(content), 0o755)
	})
}

// CreateSymlink creates or replaces a symbolic link.
func (h *Host) CreateSymlink(path, target string) {
	h.t.Helper()
	h.replaceAtomically(path, func(temporaryPath string) error {
		return os.Symlink(target, temporaryPath)
	})
}

// CreateDevice creates or replaces a character device. Without root privileges the device number is 0:0, which any user
// may create.
func (h *Host) CreateDevice(path string, major, minor int) {
	h.t.Helper()
	const mode = unix.S_IFCHR | 0o666
	deviceNumber := int(unix.Mkdev(uint32(major), uint32(minor)))
	h.replaceAtomically(path, func(temporaryPath string) error {
		if err := unix.Mknod(temporaryPath, mode, deviceNumber); err == nil {
			return nil
		}
		return unix.Mknod(temporaryPath, mode, 0)
	})
}

// ReadFile returns the content of a file without surrounding white space.
func (h *Host) ReadFile(pathElements ...string) string {
	h.t.Helper()
	content, err := os.ReadFile(h.Path(pathElements...))
	h.requireNoError(err)
	return strings.TrimSpace(string(content))
}

// RemoveAll removes a file or a directory tree.
func (h *Host) RemoveAll(pathElements ...string) {
	h.t.Helper()
	h.requireNoError(os.RemoveAll(h.Path(pathElements...)))
}

// WriteImmutableFile replaces a file with a link to a sealed memfd, which even root cannot write.
func (h *Host) WriteImmutableFile(path, content string) {
	h.t.Helper()
	fd, err := unix.MemfdCreate("sealed", unix.MFD_ALLOW_SEALING)
	h.requireNoError(err)
	h.t.Cleanup(func() { h.requireNoError(unix.Close(fd)) })
	_, err = unix.Write(fd, []byte(content))
	h.requireNoError(err)
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_SHRINK)
	h.requireNoError(err)
	h.CreateSymlink(path, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd))
}

// BlockReads replaces a file with a FIFO, so that its readers block. release restores the file and unblocks them.
func (h *Host) BlockReads(path string) (release func()) {
	h.t.Helper()
	content := h.ReadFile(path) + "\n"
	h.replaceAtomically(path, func(temporaryPath string) error {
		return unix.Mkfifo(temporaryPath, 0o600)
	})
	writer, err := os.OpenFile(h.Path(path), os.O_RDWR, 0)
	h.requireNoError(err)
	return func() {
		h.WriteFile(path, content)
		h.requireNoError(writer.Close())
	}
}

// Reboot assigns a new boot ID to the node.
func (h *Host) Reboot() {
	h.t.Helper()
	h.WriteFile("proc/sys/kernel/random/boot_id", rand.Text()+"\n")
}
