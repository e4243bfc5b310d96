package fakehost

import (
	"fmt"
	"path/filepath"

	"github.com/berth-sh/berth/pkg/core/size"
)

// SetCgroupControllers sets the controllers that the kernel has, as in "cpu memory misc", and enables them for the
// children of the root.
func (h *Host) SetCgroupControllers(controllers string) {
	h.t.Helper()
	h.WriteFile(CgroupRoot+"/cgroup.controllers", controllers+"\n")
	h.WriteFile(CgroupRoot+"/cgroup.subtree_control", controllers+"\n")
}

// SetDmemRegions enables the dmem controller, and replaces its regions with the named ones, which all have capacity.
func (h *Host) SetDmemRegions(capacity size.Bytes, names ...string) {
	h.t.Helper()
	var content []byte
	for _, name := range names {
		content = fmt.Appendf(content, "%s %d\n", name, capacity)
	}
	h.SetCgroupControllers("cpu memory misc dmem")
	h.WriteFile(CgroupRoot+"/dmem.capacity", string(content))
}

// AddCgroupWithControllers creates the cgroup at the absolute path and its ancestors, which enable only the given
// controllers, as a runtime with a fixed list does. The cgroups have no dmem files.
func (h *Host) AddCgroupWithControllers(path, controllers string) {
	h.t.Helper()
	for dir := path; dir != "/"; dir = filepath.Dir(dir) {
		h.WriteFile(CgroupRoot+dir+"/cgroup.subtree_control", controllers+"\n")
	}
}
