package agent

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/discovery"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/intel"
	"github.com/berth-sh/berth/pkg/device/nvidia"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
	"github.com/berth-sh/berth/test/servers"
)

// newServerScanner returns a scanner of a fake host that has the PCI hierarchy and the NVLinks of server.
func newServerScanner(t *testing.T, server servers.Server) (*discovery.Scanner, *nvmlsim.Library) {
	t.Helper()
	const switchLinkCount = 18
	host := fakehost.New(t)
	host.InstallNVIDIA("", nvmlsim.DriverVersion, server.CardCount)
	library := nvmlsim.New(server.NewNodes(t, 1)[0].Cards...)
	for cardIndex, gpu := range library.GPUs {
		expected := server.BuildTopology(cardIndex)
		parentPath := expected.PCIeRoot + "/0000:00:01.0"
		if expected.PCIeSwitch != "" {
			parentPath += fmt.Sprintf("/%s/0000:b0:%02x.0", expected.PCIeSwitch, cardIndex)
		}
		host.AddPCIDevice(servers.FormatAddress(cardIndex), fakehost.PCILocation{ParentPath: parentPath, NUMANode: int(*expected.NUMANode)})
		if server.HasNVSwitch {
			gpu.LinkToSwitch(switchLinkCount)
		}
	}
	for pair, linkCount := range server.LinkCounts {
		library.GPUs[pair[0]].LinkTo(library.GPUs[pair[1]], linkCount)
	}
	return newScanner(nvidia.NewDriver(nvidia.Options{HostRoot: host.Root, LoadNVML: library.Load})), library
}

func newScanner(driver device.Driver) *discovery.Scanner {
	return &discovery.Scanner{Node: "node", Drivers: []device.Driver{driver}, Timeout: time.Minute}
}

func TestDiscoveryReadsTheTopologyOfServers(t *testing.T) {
	for _, server := range servers.List() {
		t.Run(server.Name, func(t *testing.T) {
			scanner, _ := newServerScanner(t, server)

			cards := scanner.Scan(t.Context()).Cards

			for cardIndex := range server.CardCount {
				hardware := cards[objectname.ForCard("node", servers.FormatAddress(cardIndex))].Hardware
				if diff := cmp.Diff(server.BuildTopology(cardIndex), hardware.Topology); diff != "" {
					t.Errorf("Unexpected topology of card %d (-expected +actual):\n%s", cardIndex, diff)
				}
				fixture.RequireNoError(t, fixture.CheckValue("ComputeCapability", hardware.ComputeCapability, "9.0"))
			}
		})
	}
}

func TestCardWithoutActiveLinksLeavesItsLinkGroup(t *testing.T) {
	testCases := map[string]func(*nvmlsim.GPU){
		"links are down": (*nvmlsim.GPU).DisableLinks,
		"card is lost":   func(gpu *nvmlsim.GPU) { gpu.SetLost(true) },
	}
	for name, injectFault := range testCases {
		t.Run(name, func(t *testing.T) {
			scanner, library := newServerScanner(t, servers.Find(t, "bridges"))
			scanner.Scan(t.Context())
			injectFault(library.GPUs[0])

			cards := scanner.Scan(t.Context()).Cards

			getLinkGroup := func(cardIndex int) string {
				return cards[objectname.ForCard("node", servers.FormatAddress(cardIndex))].Hardware.Topology.LinkGroup
			}
			fixture.RequireNoError(t,
				fixture.CheckValue("the link group of the card's peer", getLinkGroup(1), ""),
				fixture.CheckValue("the link group of the other pair", getLinkGroup(3), servers.FormatAddress(2)),
			)
		})
	}
}

func TestDiscoveryReadsTheTopologyOfIntelCards(t *testing.T) {
	const address = "0000:83:00.0"
	host := fakehost.New(t)
	location := fakehost.PCILocation{ParentPath: "pci0000:80/0000:80:01.0/0000:81:00.0/0000:82:01.0", NUMANode: 1}
	host.SetIntelGPUs(fakehost.IntelGPU{Address: address, VRAM: 12 * size.Gi, Location: location})

	cards := newScanner(intel.NewDriver(host.Root)).Scan(t.Context()).Cards

	expected := v1alpha1.Topology{PCIeSwitch: "0000:81:00.0", PCIeRoot: "pci0000:80", NUMANode: new(int32(1))}
	if diff := cmp.Diff(expected, cards[objectname.ForCard("node", address)].Hardware.Topology); diff != "" {
		t.Errorf("Unexpected topology (-expected +actual):\n%s", diff)
	}
}
