//go:build kernel

package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/linux/cgroup"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	regionName = "drm/0000:03:00.0/vram0"
)

func TestMain(m *testing.M) {
	if os.Getpid() != 1 {
		panic("these tests run only under `make test-kernel`")
	}
	mustMount("devtmpfs", "/dev")
	mustMount("proc", "/proc")
	mustMount("sysfs", "/sys")
	mustMount("cgroup2", cgroupRoot)

	// The script that runs the virtual machine reads this line from the console.
	fmt.Println("exit status", m.Run())
	// Reboot returns only if it fails.
	panic(unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART))
}

func mustMount(fileSystemType, dir string) {
	// The directory may already exist.
	_ = os.Mkdir(dir, 0o755)
	if err := unix.Mount(fileSystemType, dir, fileSystemType, 0, ""); err != nil {
		panic(fmt.Sprintf("mounting %s: %v", dir, err))
	}
}

// gpuFile is an open file of the fake GPU, which holds at most one allocation. gpu/testgpu.c lists the commands.
type gpuFile struct {
	file *os.File
}

func openGPU(t *testing.T) gpuFile {
	t.Helper()
	file, err := os.OpenFile("/dev/dri/renderD128", os.O_WRONLY, 0)
	fixture.RequireNoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return gpuFile{file: file}
}

func (f gpuFile) sendCommand(command string) error {
	_, err := f.file.WriteString(command)
	return err
}

// isEvictable reports whether memory pressure could evict the allocation of f.
func (f gpuFile) isEvictable() bool {
	return f.sendCommand("evict") == nil
}

// registerRegion registers the region of the fake GPU until the test ends.
func registerRegion(t *testing.T) *cgroup.Region {
	t.Helper()
	gpu := openGPU(t)
	fixture.RequireNoError(t, gpu.sendCommand("bind"))
	t.Cleanup(func() { _ = gpu.sendCommand("unbind") })
	return cgroup.NewRegion(cgroupRoot, regionName)
}

// createCgroups creates cgroups without enabling any controller, which is how crun leaves dmem.
func createCgroups(t *testing.T, dirs ...string) {
	t.Helper()
	for _, dir := range dirs {
		fixture.RequireNoError(t, os.MkdirAll(filepath.Join(cgroupRoot, dir), 0o755))
	}
}

// joinCgroup moves the test process into the cgroup dir.
func joinCgroup(t *testing.T, dir string) {
	t.Helper()
	fixture.RequireNoError(t, os.WriteFile(filepath.Join(cgroupRoot, dir, "cgroup.procs"), []byte("1"), 0))
}

// allocate charges bytes to the cgroup dir until the test ends.
func allocate(t *testing.T, dir string, bytes size.Bytes) (gpuFile, error) {
	t.Helper()
	joinCgroup(t, dir)
	defer joinCgroup(t, "/")
	gpu := openGPU(t)
	return gpu, gpu.sendCommand(fmt.Sprintf("alloc %d", bytes))
}

func requireAllocationAllowed(t *testing.T, dir string, bytes size.Bytes) gpuFile {
	t.Helper()
	gpu, err := allocate(t, dir, bytes)
	if err != nil {
		t.Fatalf("Allocating %d bytes in %s failed: %v", bytes, dir, err)
	}
	return gpu
}

func requireAllocationDenied(t *testing.T, dir string, bytes size.Bytes) {
	t.Helper()
	if _, err := allocate(t, dir, bytes); err == nil {
		t.Fatalf("Allocating %d bytes in %s succeeded, expected an error", bytes, dir)
	}
}

// requireRegionValue checks the value of the region in a dmem file, whose path is relative to cgroupRoot.
func requireRegionValue(t *testing.T, path, expected string) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(cgroupRoot, path))
	actual := strings.TrimSpace(strings.TrimPrefix(string(content), regionName))
	fixture.RequireNoError(t, err, fixture.CheckValue(path, actual, expected))
}
