// Package cgroup locates the cgroups of containers, and sets VRAM limits in dmem, the kernel's cgroup controller for
// device memory.
package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// ResolvePath returns the directory that contains the processes of a container, under the cgroup v2 mount at root.
// cgroupsPath is the field of an OCI runtime spec: a path with the cgroupfs driver, or slice:prefix:name with the
// systemd driver. If the directory does not exist, ResolvePath returns its path together with the error.
func ResolvePath(root, cgroupsPath string) (string, error) {
	dir, err := locateDir(root, cgroupsPath)
	if err != nil {
		return "", err
	}
	_, err = os.Stat(dir)
	return dir, err
}

// locateDir is ResolvePath without the check that the directory exists.
func locateDir(root, cgroupsPath string) (string, error) {
	relativePath := toRelativePath(cgroupsPath)
	if !filepath.IsLocal(relativePath) || filepath.Clean(relativePath) == "." {
		return "", fmt.Errorf("%q is not the cgroup of a container", cgroupsPath)
	}
	dir := filepath.Join(root, relativePath)

	// With the systemd driver, crun runs the processes in a child cgroup of the scope.
	crunDir := dir + "/container"
	if strings.HasSuffix(dir, ".scope") && unix.Access(crunDir, unix.F_OK) == nil {
		return crunDir, nil
	}
	return dir, nil
}

// toRelativePath converts cgroupsPath to a path relative to the cgroup mount.
func toRelativePath(cgroupsPath string) string {
	parts := strings.Split(cgroupsPath, ":")
	isSystemdFormat := len(parts) == 3 && !strings.HasPrefix(cgroupsPath, "/")
	if !isSystemdFormat {
		return strings.TrimPrefix(cgroupsPath, "/")
	}
	scope := parts[1] + "-" + parts[2] + ".scope"
	return filepath.Join(expandSlice(parts[0]), scope)
}

// expandSlice returns the path of a systemd slice, whose name encodes its ancestors: a-b.slice is a.slice/a-b.slice.
func expandSlice(slice string) string {
	components := strings.Split(strings.TrimSuffix(slice, ".slice"), "-")
	var path string
	for i := range components {
		path = filepath.Join(path, strings.Join(components[:i+1], "-")+".slice")
	}
	return path
}

// writeFile writes one line to a cgroup file. os.WriteFile is unsuitable: its O_CREAT turns the error for a missing
// file into EACCES, and its O_NONBLOCK makes a write to dmem.max skip reclaim.
func writeFile(path, line string) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_TRUNC|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd) //nolint:errcheck // A cgroup file reports errors on write.
	if _, err := unix.Write(fd, []byte(line+"\n")); err != nil {
		return &os.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}
