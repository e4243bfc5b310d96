package nvidia

import (
	"os"
	"path/filepath"

	"github.com/NVIDIA/nvidia-container-toolkit/pkg/lookup"

	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
)

const (
	// gpuOperatorDriverRoot is where NVIDIA's GPU Operator mounts its driver container.
	gpuOperatorDriverRoot = "/run/nvidia/driver"
	// cgroupMount is the cgroup file system, relative to the host root.
	cgroupMount = "sys/fs/cgroup"

	nvmlLibraryName = "libnvidia-ml.so.1"
)

// findNVMLLibrary returns the root of the driver installation on the node, and the path of its NVML library as the
// agent sees it. Neither path has a symbolic link. Both are empty if no driver is installed.
func (d *Driver) findNVMLLibrary() (driverRoot, path string) {
	candidateRoots := []string{gpuOperatorDriverRoot, "/"}
	if d.opts.DriverRoot != "" {
		candidateRoots = []string{d.opts.DriverRoot}
	}
	for _, root := range candidateRoots {
		if path := findLibrary(hostfs.Resolve(d.opts.HostRoot, root), nvmlLibraryName); path != "" {
			return hostfs.Canonicalize(d.opts.HostRoot, root), path
		}
	}
	return "", ""
}

// FindCUDALibrary returns the path of the driver's CUDA library, or "" if there is none.
func (d *Driver) FindCUDALibrary() string {
	driverRoot, _ := d.findNVMLLibrary()
	return findCUDALibrary(d.opts.HostRoot, driverRoot)
}

func findCUDALibrary(hostRoot, driverRoot string) string {
	root := hostfs.Resolve(hostRoot, driverRoot)
	if isTegra(hostRoot) {
		if paths := hostfs.Glob(root, "/usr/lib/*/nvidia/libcuda.so.1*"); len(paths) > 0 {
			return paths[0]
		}
	}
	return findLibrary(root, "libcuda.so.1")
}

// findLibrary returns the path of a shared library under root, or "" if there is none.
func findLibrary(root, name string) string {
	if path := findLibraryWithToolkit(root, name); path != "" {
		return path
	}
	for _, dir := range []string{"/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu"} {
		if path := hostfs.Resolve(root, filepath.Join(dir, name)); fileExists(path) {
			return path
		}
	}
	return ""
}

// findLibraryWithToolkit searches as the CDI generator does. That search follows an absolute link out of root, so it
// does not find a library behind such a link.
func findLibraryWithToolkit(root, name string) string {
	locator := lookup.NewLibraryLocator(lookup.WithRoot(root), lookup.WithLogger(toolkitLogger{}))
	paths, _ := locator.Locate(name)
	for _, path := range paths {
		relativePath, err := filepath.Rel(root, path)
		if err == nil && filepath.IsLocal(relativePath) {
			return path
		}
	}
	return ""
}

func hasCgroupV2(hostRoot string) bool {
	return fileExists(hostRoot, cgroupMount, "cgroup.controllers")
}

// fileExists reports whether there is a file at the path that pathElements form.
func fileExists(pathElements ...string) bool {
	_, err := os.Stat(filepath.Join(pathElements...))
	return err == nil
}
