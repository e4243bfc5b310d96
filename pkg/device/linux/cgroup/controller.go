package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Controller is the name of a cgroup v2 controller.
type Controller string

// The controllers through which GPU drivers account device memory.
const (
	ControllerDmem Controller = "dmem"
	ControllerMisc Controller = "misc"
)

// IsAvailable reports whether the cgroup mount at root has the controller. A cgroup v1 mount has none.
func (c Controller) IsAvailable(root string) bool {
	isListed, _ := c.isListedIn(filepath.Join(root, "cgroup.controllers"))
	return isListed
}

// Delegate enables the controller in the cgroup at dir and in each of its ancestors below root. runc enables every
// controller for a container, but crun enables only a fixed list.
func (c Controller) Delegate(root, dir string) error {
	for _, level := range listHierarchy(filepath.Clean(root), dir) {
		if err := c.enableForChildren(filepath.Dir(level)); err != nil {
			return err
		}
	}
	return nil
}

// enableForChildren enables the controller in the child cgroups of dir.
func (c Controller) enableForChildren(dir string) error {
	path := filepath.Join(dir, "cgroup.subtree_control")
	isEnabled, err := c.isListedIn(path)
	if err == nil && !isEnabled {
		err = writeFile(path, "+"+string(c))
	}
	if err != nil {
		return fmt.Errorf("enabling the %s controller: %w", c, err)
	}
	return nil
}

// isListedIn reports whether the list of controllers in the file at path includes the controller.
func (c Controller) isListedIn(path string) (bool, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return false, err
	}
	return slices.Contains(strings.Fields(string(content)), string(c)), nil
}

// listHierarchy returns dir and its ancestors below root, from the top down.
func listHierarchy(root, dir string) []string {
	var levels []string
	for level := dir; len(level) > len(root); level = filepath.Dir(level) {
		levels = append(levels, level)
	}
	slices.Reverse(levels)
	return levels
}
