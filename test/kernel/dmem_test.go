//go:build kernel

package kernel

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/linux/cgroup"
	"github.com/berth-sh/berth/test/fixture"
)

// This test must run first, while the root cgroup has never enabled the controller and therefore has no dmem files.
func TestReadRegionsAfterBoot(t *testing.T) {
	registerRegion(t)
	regions, err := cgroup.ReadRegions(cgroupRoot)
	fixture.RequireNoError(t, err, fixture.CheckValue("the capacity", regions[regionName], 12216*size.Mi))
}

func TestLimitIsEnforced(t *testing.T) {
	const podSlice = "/a.slice/a-burstable.slice/a-burstable-pod1.slice"
	testCases := map[string]struct {
		cgroupsPath string
		dir         string
	}{
		"cgroupfs driver": {
			cgroupsPath: "/cgroupfs/burstable/pod1/c",
			dir:         "/cgroupfs/burstable/pod1/c",
		},
		"systemd driver with runc": {
			cgroupsPath: "a-burstable-pod1.slice:cri-containerd:c",
			dir:         podSlice + "/cri-containerd-c.scope",
		},
		"systemd driver with crun": {
			cgroupsPath: "a-burstable-pod1.slice:crio:c",
			dir:         podSlice + "/crio-c.scope/container",
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			region := registerRegion(t)
			createCgroups(t, tc.dir)
			// A process of the runtime is already in the cgroup when the agent sets the limit.
			joinCgroup(t, tc.dir)

			fixture.RequireNoError(t, region.SetLimit(tc.cgroupsPath, size.Gi))
			requireAllocationAllowed(t, tc.dir, size.Gi-1)
			requireAllocationAllowed(t, tc.dir, 1)
			requireAllocationDenied(t, tc.dir, 1)

			fixture.RequireNoError(t, region.RemoveLimit(tc.cgroupsPath))
			requireAllocationAllowed(t, tc.dir, size.Gi)
		})
	}
}

func TestOnlyBudgetsAreProtectedFromEviction(t *testing.T) {
	const (
		burstableDir  = "/pods/burstable/a/container"
		guaranteedDir = "/pods/b/container"
		unmanagedDir  = "/pods/burstable/unmanaged"
	)
	region := registerRegion(t)
	createCgroups(t, burstableDir, guaranteedDir, unmanagedDir)
	fixture.RequireNoError(t, region.SetLimit(burstableDir, size.Gi), region.SetLimit(guaranteedDir, 2*size.Gi))
	requireRegionValue(t, "pods/dmem.min", "3221225472")

	burstable := requireAllocationAllowed(t, burstableDir, size.Gi)
	guaranteed := requireAllocationAllowed(t, guaranteedDir, 2*size.Gi)
	unmanaged := requireAllocationAllowed(t, unmanagedDir, size.Gi)
	fixture.RequireNoError(t,
		fixture.CheckValue("whether the burstable pod is evictable", burstable.isEvictable(), false),
		fixture.CheckValue("whether the guaranteed pod is evictable", guaranteed.isEvictable(), false),
		fixture.CheckValue("whether the unmanaged pod is evictable", unmanaged.isEvictable(), true),
	)

	// The runtime deletes a cgroup before the agent removes its limit.
	fixture.RequireNoError(t, os.Remove(filepath.Join(cgroupRoot, burstableDir)), region.RemoveLimit(burstableDir))
	requireRegionValue(t, "pods/dmem.min", "2147483648")
	fixture.RequireNoError(t,
		fixture.CheckValue("whether the deleted pod is evictable", burstable.isEvictable(), true),
		fixture.CheckValue("whether the guaranteed pod is evictable", guaranteed.isEvictable(), false),
		fixture.CheckValue("whether the unmanaged pod is evictable", unmanaged.isEvictable(), true),
	)
}

func TestLimitIsRestoredAfterRebind(t *testing.T) {
	const dir = "/rebind/pod/container"
	region := registerRegion(t)
	createCgroups(t, dir)
	fixture.RequireNoError(t, region.SetLimit(dir, size.Gi))

	gpu := openGPU(t)
	fixture.RequireNoError(t, gpu.sendCommand("unbind"))
	fixture.RequireNoError(t, fixture.CheckContains(fmt.Sprint(region.SetLimit(dir, size.Gi)), "does not list region"))
	fixture.RequireNoError(t, gpu.sendCommand("bind"))
	requireRegionValue(t, dir+"/dmem.max", "max")

	fixture.RequireNoError(t, region.SetLimit(dir, size.Gi))
	requireAllocationDenied(t, dir, size.Gi+1)
	allocation := requireAllocationAllowed(t, dir, size.Gi)
	fixture.RequireNoError(t, fixture.CheckValue("whether the allocation is evictable", allocation.isEvictable(), false))
}

// Before Linux 7.3, the kernel ignores a limit below the current usage without an error. On any version, SetLimit must
// return an error exactly if the limit is not in effect.
func TestSetLimitBelowUsageReportsOutcome(t *testing.T) {
	const dir = "/lowered/pod/container"
	region := registerRegion(t)
	createCgroups(t, dir)
	fixture.RequireNoError(t, region.SetLimit(dir, 2*size.Gi))
	requireAllocationAllowed(t, dir, size.Gi)

	if err := region.SetLimit(dir, size.Gi/2); err != nil {
		requireAllocationAllowed(t, dir, size.Mi)
	} else {
		requireAllocationDenied(t, dir, size.Mi)
	}
}
