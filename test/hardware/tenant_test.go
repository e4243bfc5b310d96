package main

import (
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/test/cudasim"
	. "github.com/berth-sh/berth/test/fixture"
)

// TestMain lets processLauncher run the test binary as a tenant.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == tenantCommandName {
		main()
		return
	}
	os.Exit(m.Run())
}

// addressedDevice is a card of which only the address is known.
type addressedDevice struct {
	device.Device
}

func (addressedDevice) Address() string {
	return "0000:00:00.0"
}

func TestChildProcessUsesCUDA(t *testing.T) {
	root := t.TempDir()
	launcher := &processLauncher{cgroups: newCgroupTree(root), cudaLibrary: filepath.Join(root, "libcuda.so.1")}
	cudasim.Build(t, launcher.cudaLibrary)
	started, err := launcher.startTenant(t.Context(), tenantConfig{card: &cardUnderTest{Device: addressedDevice{}}})
	RequireNoError(t, err)
	defer started.kill()

	opened, openErr := started.open()
	allocationErr := started.allocate(allocationSize)
	timed, timingErr := started.send(tenantRequest{Operation: operationTimePartitions})
	_, unknownErr := started.send(tenantRequest{Operation: "format"})
	started.kill()
	killedErr := started.allocate(allocationSize)

	RequireNoError(t, started.cgroupErr, openErr, allocationErr, timingErr,
		CheckValue("SM count", opened.SMCount, 8),
		CheckValue("SM counts of the partitions", timed.Partitions.SMCounts, [2]int{4, 4}),
		CheckErrorContains(unknownErr, `unknown operation "format"`),
		CheckErrorContains(killedErr, "sending allocate to the child process"),
	)
}

// TestIoctlArgumentSizes compares each struct with the size that the kernel encodes in its request number.
func TestIoctlArgumentSizes(t *testing.T) {
	const sizeShift, sizeMask = 16, 0x3fff
	RequireNoError(t,
		CheckValue("size of xeCreate", unsafe.Sizeof(xeCreate{}), xeCreateRequest>>sizeShift&sizeMask),
		CheckValue("size of i915Create", unsafe.Sizeof(i915Create{}), i915CreateRequest>>sizeShift&sizeMask),
		CheckValue("size of i915MapOffset", unsafe.Sizeof(i915MapOffset{}), i915MapOffsetRequest>>sizeShift&sizeMask),
	)
}
