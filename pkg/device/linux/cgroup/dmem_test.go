package cgroup_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/linux/cgroup"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
)

func TestParseCapacityOfHardwareCaptures(t *testing.T) {
	testCases := map[string]map[string]size.Bytes{
		"xe-b60":            {"drm/0000:08:00.0/vram0": 25669140480},
		"amdgpu-w7900":      {"drm/0000:03:00.0/vram": 48301604864},
		"nvidia-rtxpro6000": {"nvidia/00000000:02:00.0/vidmem": 102641958912},
	}
	for name, expected := range testCases {
		t.Run(name, func(t *testing.T) {
			content := fixture.ReadHardwareCapture(t, "dmem.capacity."+name+".txt")
			actual, err := cgroup.ParseCapacity(content)
			fixture.RequireNoError(t, err)
			if diff := cmp.Diff(expected, actual); diff != "" {
				t.Errorf("Unexpected regions (-expected +actual):\n%s", diff)
			}

			// Every truncation of the file must be rejected.
			for length := 1; length < len(content); length++ {
				_, err := cgroup.ParseCapacity(content[:length])
				fixture.RequireNoError(t, fixture.CheckContains(fmt.Sprint(err), "unknown format"))
			}
		})
	}
}

func FuzzCapacity(f *testing.F) {
	f.Add("drm/0000:03:00.0/vram0 25669140480\n")
	f.Fuzz(func(t *testing.T, content string) {
		regions, _ := cgroup.ParseCapacity(content)
		for name, capacity := range regions {
			if name == "" || capacity <= 0 || capacity > size.Max {
				t.Errorf("ParseCapacity() returned the invalid region %q with %d bytes", name, capacity)
			}
		}
	})
}

// TestRegionLimits checks the values that are written. Package test/kernel checks their effect on a real kernel.
func TestRegionLimits(t *testing.T) {
	testCases := map[string]struct {
		update        func(*cgroup.Region, *fakehost.Host) error
		expectedFiles map[string]string
	}{
		"second limit is added to the parent": {
			update: func(region *cgroup.Region, _ *fakehost.Host) error {
				return region.SetLimit("/pods/b", 200)
			},
			expectedFiles: map[string]string{
				"pods/b/dmem.max": "vram 200",
				"pods/b/dmem.min": "vram 200",
				"pods/dmem.min":   "vram 300",
			},
		},
		"changed limit replaces the previous one": {
			update: func(region *cgroup.Region, _ *fakehost.Host) error {
				return region.SetLimit("/pods/a", 50)
			},
			expectedFiles: map[string]string{"pods/a/dmem.max": "vram 50", "pods/dmem.min": "vram 50"},
		},
		"repeated call restores values that the kernel has reset": {
			update: func(region *cgroup.Region, host *fakehost.Host) error {
				host.WriteFile(fakehost.CgroupRoot+"/pods/a/dmem.max", "vram max\n")
				host.WriteFile(fakehost.CgroupRoot+"/pods/dmem.min", "vram 0\n")
				return region.SetLimit("/pods/a", 100)
			},
			expectedFiles: map[string]string{"pods/a/dmem.max": "vram 100", "pods/dmem.min": "vram 100"},
		},
		"twelve repeated calls restore a protection that another program has changed": {
			update: func(region *cgroup.Region, host *fakehost.Host) error {
				host.WriteFile(fakehost.CgroupRoot+"/pods/dmem.min", "vram 0\n")
				for range 12 {
					if err := region.SetLimit("/pods/a", 100); err != nil {
						return err
					}
				}
				return nil
			},
			expectedFiles: map[string]string{"pods/dmem.min": "vram 100"},
		},
		"limit is removed": {
			update: func(region *cgroup.Region, _ *fakehost.Host) error {
				return region.RemoveLimit("/pods/a")
			},
			expectedFiles: map[string]string{"pods/a/dmem.max": "vram max", "pods/dmem.min": "vram 0"},
		},
		"limit of a deleted cgroup is subtracted from the parent": {
			update: func(region *cgroup.Region, host *fakehost.Host) error {
				host.RemoveAll(fakehost.CgroupRoot, "pods/a")
				return region.RemoveLimit("/pods/a")
			},
			expectedFiles: map[string]string{"pods/dmem.min": "vram 0"},
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			host := fakehost.New(t)
			host.AddCgroup("/pods/a", "vram")
			host.AddCgroup("/pods/b", "vram")
			region := cgroup.NewRegion(host.Path(fakehost.CgroupRoot), "vram")
			fixture.RequireNoError(t, region.SetLimit("/pods/a", 100))

			fixture.RequireNoError(t, tc.update(region, host))

			for path, expected := range tc.expectedFiles {
				if actual := host.ReadFile(fakehost.CgroupRoot, path); actual != expected {
					t.Errorf("%s contains %q, expected %q", path, actual, expected)
				}
			}
		})
	}
}
