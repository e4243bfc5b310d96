package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// cgroupTree is a temporary cgroup that has a child for each tenant.
type cgroupTree struct {
	// mount is the cgroup v2 mount, or the mount of one v1 hierarchy.
	mount string
	name  string
	// wasDmemEnabled is whether the root cgroup delegated dmem before the test. The drivers enable the controller.
	wasDmemEnabled bool
}

// newCgroupTree returns a tree under root, which has either version of cgroups. It creates no directory yet.
func newCgroupTree(root string) *cgroupTree {
	tree := &cgroupTree{mount: root, name: fmt.Sprintf("berth-hardware-test-%d", os.Getpid())}
	if _, err := os.Stat(filepath.Join(root, "cgroup.controllers")); err != nil {
		// With cgroup v1, a path in any hierarchy identifies the container of a process.
		tree.mount = filepath.Join(root, "pids")
	}
	tree.wasDmemEnabled = tree.isDmemEnabled()
	return tree
}

func (t *cgroupTree) isDmemEnabled() bool {
	// The file does not exist with cgroup v1.
	controllers, _ := os.ReadFile(filepath.Join(t.mount, "cgroup.subtree_control"))
	return slices.Contains(strings.Fields(string(controllers)), "dmem")
}

// createChild creates a cgroup, and returns its path in the format of an OCI runtime spec.
func (t *cgroupTree) createChild(name string) (string, error) {
	path := filepath.Join("/", t.name, name)
	if err := os.MkdirAll(filepath.Join(t.mount, path), 0o755); err != nil {
		return "", fmt.Errorf("creating a cgroup, which needs root: %w", err)
	}
	return path, nil
}

// addProcess moves a process into the cgroup at a path that createChild returned.
func (t *cgroupTree) addProcess(path string, pid int) error {
	if err := os.WriteFile(filepath.Join(t.mount, path, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0o200); err != nil {
		return fmt.Errorf("moving process %d into a cgroup: %w", pid, err)
	}
	return nil
}

// remove deletes the tree, whose processes must have exited, and restores the controllers of the root cgroup.
func (t *cgroupTree) remove() error {
	dir := filepath.Join(t.mount, t.name)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return t.restoreControllers()
	}
	errs := []error{err}
	for _, entry := range entries {
		if entry.IsDir() {
			errs = append(errs, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	errs = append(errs, os.Remove(dir))
	return errors.Join(append(errs, t.restoreControllers())...)
}

func (t *cgroupTree) restoreControllers() error {
	if t.wasDmemEnabled || !t.isDmemEnabled() {
		return nil
	}
	return os.WriteFile(filepath.Join(t.mount, "cgroup.subtree_control"), []byte("-dmem"), 0o200)
}
