package sysfs_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device/linux/sysfs"
	"github.com/berth-sh/berth/test/fakehost"
)

func TestReadPCITopology(t *testing.T) {
	const address = "0000:07:00.0"
	testCases := map[string]struct {
		location fakehost.PCILocation
		expected v1alpha1.Topology
	}{
		"root port on NUMA node 0": {
			location: fakehost.PCILocation{ParentPath: "pci0000:00/0000:00:01.0"},
			expected: v1alpha1.Topology{PCIeRoot: "pci0000:00", NUMANode: new(int32(0))},
		},
		"one switch": {
			location: fakehost.PCILocation{ParentPath: "pci0000:80/0000:80:02.0/0000:81:00.0/0000:82:08.0", NUMANode: 1},
			expected: v1alpha1.Topology{PCIeSwitch: "0000:81:00.0", PCIeRoot: "pci0000:80", NUMANode: new(int32(1))},
		},
		"nested switches": {
			location: fakehost.PCILocation{
				ParentPath: "pci0000:00/0000:00:01.1/0000:01:00.0/0000:02:00.0/0000:03:00.0/0000:04:10.0",
				NUMANode:   -1,
			},
			expected: v1alpha1.Topology{PCIeSwitch: "0000:01:00.0", PCIeRoot: "pci0000:00"},
		},
		"root complex below a PCI device": {
			location: fakehost.PCILocation{ParentPath: "pci0000:00/0000:00:0e.0/pci10000:e0/10000:e0:06.0", NUMANode: -1},
			expected: v1alpha1.Topology{PCIeRoot: "pci10000:e0"},
		},
		"root complex below a platform device": {
			location: fakehost.PCILocation{ParentPath: "platform/a808400000.pcie/pci0000:00/0000:00:00.0", NUMANode: -1},
			expected: v1alpha1.Topology{PCIeRoot: "pci0000:00"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			host := fakehost.New(t)
			host.AddPCIDevice(address, testCase.location)

			actual := sysfs.Dir(host.Path("sys/bus/pci/devices", address)).ReadPCITopology()

			if diff := cmp.Diff(testCase.expected, actual); diff != "" {
				t.Errorf("Unexpected topology (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestReadPCITopologyOfMissingDevice(t *testing.T) {
	if actual := sysfs.Dir(t.TempDir() + "/missing").ReadPCITopology(); actual != (v1alpha1.Topology{}) {
		t.Errorf("The topology is %+v, expected the zero value", actual)
	}
}
