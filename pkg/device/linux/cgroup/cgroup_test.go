package cgroup_test

import (
	"testing"

	"github.com/berth-sh/berth/pkg/device/linux/cgroup"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
)

func TestResolvePath(t *testing.T) {
	const podSlice = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-poda_b.slice"
	testCases := map[string]struct {
		cgroupsPath string
		expectedDir string
	}{
		"cgroupfs driver": {
			cgroupsPath: "/kubepods/burstable/poda-b/1",
			expectedDir: "/kubepods/burstable/poda-b/1",
		},
		"systemd driver with runc": {
			cgroupsPath: "kubepods-burstable-poda_b.slice:cri-containerd:1",
			expectedDir: podSlice + "/cri-containerd-1.scope",
		},
		"systemd driver with crun": {
			cgroupsPath: "kubepods-burstable-poda_b.slice:crio:2",
			expectedDir: podSlice + "/crio-2.scope/container",
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			host := fakehost.New(t)
			host.AddCgroup(tc.expectedDir, "region")

			actual, err := cgroup.ResolvePath(host.Path(fakehost.CgroupRoot), tc.cgroupsPath)
			fixture.RequireNoError(t, err)
			if expected := host.Path(fakehost.CgroupRoot, tc.expectedDir); actual != expected {
				t.Errorf("ResolvePath() = %q, expected %q", actual, expected)
			}
		})
	}
}

func TestResolvePathRejectsInvalidCgroups(t *testing.T) {
	host := fakehost.New(t)
	host.AddCgroup("/kubepods/burstable", "region")
	testCases := map[string]string{
		"empty":                 "",
		"root":                  "/",
		"outside the root":      "/..",
		"resolves to the root":  "/kubepods/..",
		"nonexistent directory": "/kubepods/deleted",
	}
	for name, cgroupsPath := range testCases {
		t.Run(name, func(t *testing.T) {
			if dir, err := cgroup.ResolvePath(host.Path(fakehost.CgroupRoot), cgroupsPath); err == nil {
				t.Errorf("ResolvePath(%q) = %q, expected an error", cgroupsPath, dir)
			}
		})
	}
}
