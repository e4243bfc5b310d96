package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/pkg/core/size"
)

// ErrNoController indicates that the node has no dmem controller.
var ErrNoController = errors.New(
	"the dmem cgroup controller is not available; it needs cgroup v2 and Linux 6.14 or later with CONFIG_CGROUP_DMEM")

// ReadRegions returns the capacity of each device memory region by name. root is the cgroup v2 mount.
func ReadRegions(root string) (map[string]size.Bytes, error) {
	if !ControllerDmem.IsAvailable(root) {
		return nil, ErrNoController
	}
	// The root cgroup has no dmem files until it has enabled the controller for its children once.
	if err := ControllerDmem.enableForChildren(root); err != nil {
		return nil, err
	}
	content, err := os.ReadFile(filepath.Join(root, "dmem.capacity"))
	if err != nil {
		return nil, fmt.Errorf("reading the dmem regions: %w", err)
	}
	return ParseCapacity(string(content))
}

// ParseCapacity parses the content of dmem.capacity. A truncated line is an error, because it would otherwise be read
// as a smaller capacity.
func ParseCapacity(content string) (map[string]size.Bytes, error) {
	regions := map[string]size.Bytes{}
	for line := range strings.Lines(content) {
		name, capacity, ok := parseCapacityLine(line)
		if !ok {
			return nil, fmt.Errorf("dmem.capacity has a line in an unknown format: %.80q", line)
		}
		regions[name] = capacity
	}
	return regions, nil
}

func parseCapacityLine(line string) (name string, capacity size.Bytes, ok bool) {
	fields := strings.Fields(line)
	if len(fields) != 2 || !strings.HasSuffix(line, "\n") {
		return "", 0, false
	}
	bytes, err := strconv.ParseInt(fields[1], 10, 64)
	if err != nil || bytes <= 0 || size.Bytes(bytes) > size.Max {
		return "", 0, false
	}
	return fields[0], size.Bytes(bytes), true
}
