package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/linux/kernelfile"
)

// The interface files of the dmem controller. Each has one line per region.
const (
	maxFile     = "dmem.max"
	minFile     = "dmem.min"
	currentFile = "dmem.current"
	peakFile    = "dmem.peak"

	// unlimited is the value of dmem.max in a cgroup without a limit.
	unlimited = "max"
)

// Region manages the limits of containers in one region of device memory. Each cgroupsPath parameter is in the format
// that ResolvePath accepts. A Region is safe for concurrent use.
type Region struct {
	root string
	name string

	mu sync.Mutex
	// limits holds the limited cgroups by cgroupsPath.
	limits map[string]cgroupLimit
	// subtreeTotals holds the sum of the guaranteed amounts at or below each directory.
	subtreeTotals map[string]size.Bytes
}

type cgroupLimit struct {
	dir        string
	guaranteed size.Bytes
	// skippableCheckCount is the number of further calls that need not check the dmem.min of dir and its ancestors.
	skippableCheckCount int
}

// maxSkippedProtectionChecks is the number of repeated calls for an intact limit between two checks of its protection.
// The kernel resets dmem.min only together with dmem.max, so those checks find only a change by another program.
const maxSkippedProtectionChecks = 11

// NewRegion returns the Region with the given name, under the cgroup v2 mount at root.
func NewRegion(root, name string) *Region {
	return &Region{
		root:          filepath.Clean(root),
		name:          name,
		limits:        map[string]cgroupLimit{},
		subtreeTotals: map[string]size.Bytes{},
	}
}

// SetLimit limits a cgroup with dmem.max, and protects the same amount from eviction by other cgroups with dmem.min.
// Only values that differ are written, and each write is verified.
func (r *Region) SetLimit(cgroupsPath string, limit size.Bytes) error {
	return r.SetBurstLimit(cgroupsPath, limit, limit)
}

// SetBurstLimit is SetLimit, except that dmem.min protects only guaranteed.
func (r *Region) SetBurstLimit(cgroupsPath string, guaranteed, limit size.Bytes) error {
	dir, err := ResolvePath(r.root, cgroupsPath)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	entry := r.limits[cgroupsPath]
	isRepeated := entry.dir == dir && entry.guaranteed == guaranteed
	if isRepeated && entry.skippableCheckCount > 0 && r.hasMax(dir, limit) {
		entry.skippableCheckCount--
		r.limits[cgroupsPath] = entry
		return nil
	}

	entry = cgroupLimit{dir: dir, guaranteed: guaranteed}
	r.untrackLimit(cgroupsPath)
	r.trackLimit(cgroupsPath, entry)

	if err := r.writeMax(dir, limit); err != nil {
		return err
	}
	for _, level := range listHierarchy(r.root, dir) {
		if err := r.syncProtection(level); err != nil {
			return err
		}
	}
	entry.skippableCheckCount = maxSkippedProtectionChecks
	r.limits[cgroupsPath] = entry
	return nil
}

// hasMax reports whether the dmem.max of dir is limit.
func (r *Region) hasMax(dir string, limit size.Bytes) bool {
	value, err := r.readValue(dir + "/" + maxFile)
	return err == nil && value == formatBytes(limit)
}

// SetMax limits a cgroup with dmem.max alone, for a driver that never evicts memory. Each write is verified.
func (r *Region) SetMax(cgroupsPath string, limit size.Bytes) error {
	dir, err := ResolvePath(r.root, cgroupsPath)
	if err != nil {
		return err
	}
	return r.writeMax(dir, limit)
}

// RemoveMax reverts SetMax. A cgroup that no longer exists is not an error.
func (r *Region) RemoveMax(cgroupsPath string) error {
	dir, err := ResolvePath(r.root, cgroupsPath)
	if err != nil {
		return nil //nolint:nilerr // The limit was deleted together with the cgroup.
	}
	return ignoreNotExist(r.ensureValue(filepath.Join(dir, maxFile), unlimited))
}

// writeMax sets dmem.max of dir, after enabling the controller if the file does not exist.
func (r *Region) writeMax(dir string, limit size.Bytes) error {
	path := filepath.Join(dir, maxFile)
	err := r.ensureValue(path, formatBytes(limit))
	if !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := ControllerDmem.Delegate(r.root, dir); err != nil {
		return err
	}
	return r.ensureValue(path, formatBytes(limit))
}

// RemoveLimit reverts SetLimit, including a call by an earlier process. A cgroup that no longer exists is not an error.
func (r *Region) RemoveLimit(cgroupsPath string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	dir := r.limits[cgroupsPath].dir
	r.untrackLimit(cgroupsPath)
	if dir == "" {
		// The ancestors of a deleted cgroup still have to be updated, so only an invalid path ends the call.
		dir, _ = ResolvePath(r.root, cgroupsPath)
	}
	if dir == "" {
		return nil
	}

	errs := []error{ignoreNotExist(r.ensureValue(filepath.Join(dir, maxFile), unlimited))}
	for _, level := range listHierarchy(r.root, dir) {
		errs = append(errs, ignoreNotExist(r.syncProtection(level)))
	}
	return errors.Join(errs...)
}

// ReadUsage returns the current and peak usage of a cgroup. An unknown value is zero, as the peak is before Linux 7.3.
func (r *Region) ReadUsage(cgroupsPath string) (current, peak size.Bytes) {
	dir, err := locateDir(r.root, cgroupsPath)
	if err != nil {
		return 0, 0
	}
	return r.readBytesOrZero(dir + "/" + currentFile), r.readBytesOrZero(dir + "/" + peakFile)
}

func (r *Region) trackLimit(cgroupsPath string, entry cgroupLimit) {
	r.limits[cgroupsPath] = entry
	for _, level := range listHierarchy(r.root, entry.dir) {
		r.subtreeTotals[level] += entry.guaranteed
	}
}

func (r *Region) untrackLimit(cgroupsPath string) {
	entry, ok := r.limits[cgroupsPath]
	if !ok {
		return
	}
	delete(r.limits, cgroupsPath)
	for _, level := range listHierarchy(r.root, entry.dir) {
		r.subtreeTotals[level] -= entry.guaranteed
		if r.subtreeTotals[level] == 0 {
			delete(r.subtreeTotals, level)
		}
	}
}

// syncProtection sets dmem.min of dir to exactly the sum of the guaranteed amounts in its subtree. A lower value would
// cancel the protection of the descendants, and the kernel would distribute a higher one to pods without a budget.
func (r *Region) syncProtection(dir string) error {
	return r.ensureValue(filepath.Join(dir, minFile), formatBytes(r.subtreeTotals[dir]))
}

// ensureValue sets the value of the region in the file at path, unless it is already equal to desired.
func (r *Region) ensureValue(path, desired string) error {
	current, err := r.readValue(path)
	if err != nil {
		return err
	}
	if current == desired {
		return nil
	}
	if err := writeFile(path, r.name+" "+desired); err != nil {
		return err
	}
	// Before Linux 7.3, the kernel ignores a limit below the current usage without returning an error.
	current, err = r.readValue(path)
	if err != nil {
		return err
	}
	if current != desired {
		return fmt.Errorf("%s reads back %s, not %s; the container may already use more", path, current, desired)
	}
	return nil
}

// readValue returns the value of the region in the file at path.
func (r *Region) readValue(path string) (string, error) {
	content, err := kernelfile.Read(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(content) {
		if value, ok := strings.CutPrefix(line, r.name+" "); ok {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s does not list region %s", path, r.name)
}

func (r *Region) readBytesOrZero(path string) size.Bytes {
	value, _ := r.readValue(path)
	bytes, _ := strconv.ParseInt(value, 10, 64)
	return size.Bytes(bytes)
}

func formatBytes(bytes size.Bytes) string {
	return strconv.FormatInt(int64(bytes), 10)
}

func ignoreNotExist(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}
