package cgroup

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

// ReadRAMUsage returns the memory limit and usage of a container's cgroup, and of its pod's cgroup. The parameters are
// those of ResolvePath.
func ReadRAMUsage(root, cgroupsPath string) (container, pod device.RAMUsage) {
	dir, err := ResolvePath(root, cgroupsPath)
	if err != nil {
		return device.RAMUsage{}, device.RAMUsage{}
	}
	// With crun and systemd, dir is a child of the cgroup that cgroupsPath names, and either may have the limit.
	containerDir := filepath.Join(root, toRelativePath(cgroupsPath))
	container = readRAMUsageOfDir(dir)
	if container.Limit == 0 && dir != containerDir {
		container = readRAMUsageOfDir(containerDir)
	}
	return container, readRAMUsageOfDir(filepath.Dir(containerDir))
}

// readRAMUsageOfDir returns the zero value if the cgroup at dir has no memory limit.
func readRAMUsageOfDir(dir string) device.RAMUsage {
	// A missing file and the value "max" both fail to parse.
	content, _ := os.ReadFile(filepath.Join(dir, "memory.max"))
	limit, err := strconv.ParseInt(strings.TrimSpace(string(content)), 10, 64)
	if err != nil {
		return device.RAMUsage{}
	}
	usage := device.RAMUsage{Limit: size.Bytes(limit)}

	// memory.current is unsuitable, because it includes page cache that the kernel reclaims at the limit.
	statistics, _ := os.ReadFile(filepath.Join(dir, "memory.stat"))
	for line := range strings.Lines(string(statistics)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if key == "anon" || key == "shmem" {
			bytes, _ := strconv.ParseInt(value, 10, 64)
			usage.Unreclaimable += size.Bytes(bytes)
		}
	}
	return usage
}
