package sysfs

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// ReadPCITopology returns the PCIe switch, root complex and NUMA node of the device whose link in /sys/bus/pci/devices
// is d. A field that the kernel does not report is omitted.
func (d Dir) ReadPCITopology() v1alpha1.Topology {
	var topology v1alpha1.Topology
	// The kernel reports -1 if the firmware assigns the device to no NUMA node.
	if numaNode, err := strconv.ParseInt(d.ReadString("numa_node"), 10, 32); err == nil && numaNode >= 0 {
		topology.NUMANode = new(int32(numaNode))
	}

	// The target ends with the root complex, the root port, the upstream and downstream port of each switch, and the
	// device. A root complex can be below another device, as with Hyper-V or Intel VMD, so the search is from the end.
	const upstreamPortIndex = 1
	const minPathLengthWithSwitch = 4
	target, _ := os.Readlink(string(d))
	elements := strings.Split(target, "/")
	for index, element := range slices.Backward(elements) {
		if !strings.HasPrefix(element, "pci") || !strings.Contains(element, ":") {
			continue
		}
		topology.PCIeRoot = element
		if pathBelowRoot := elements[index+1:]; len(pathBelowRoot) >= minPathLengthWithSwitch {
			topology.PCIeSwitch = pathBelowRoot[upstreamPortIndex]
		}
		break
	}
	return topology
}
