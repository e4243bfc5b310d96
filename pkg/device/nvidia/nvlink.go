package nvidia

import (
	"context"
	"slices"

	nvdevice "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/device"
)

var _ device.LinkReader = (*card)(nil)

// ReadLinks implements device.LinkReader.
func (c *card) ReadLinks(context.Context) (topology.Links, error) {
	return c.queryGPU(func(gpu nvdevice.Device) (topology.Links, error) {
		return readNVLinks(gpu), nil
	})
}

// readNVLinks omits a link whose query fails, which is how NVML reports a link that the card does not have.
func readNVLinks(gpu nvdevice.Device) topology.Links {
	var links topology.Links
	for linkIndex := range nvml.NVLINK_MAX_LINKS {
		state, ret := gpu.GetNvLinkState(linkIndex)
		if ret != nvml.SUCCESS || state != nvml.FEATURE_ENABLED {
			continue
		}
		// The remote address of such a link is that of the switch, so only the type tells which cards it reaches.
		remoteType, ret := gpu.GetNvLinkRemoteDeviceType(linkIndex)
		if ret == nvml.SUCCESS && remoteType == nvml.NVLINK_DEVICE_TYPE_SWITCH {
			return topology.Links{HasSwitchLink: true}
		}
		remoteInfo, ret := gpu.GetNvLinkRemotePciInfo(linkIndex)
		if ret != nvml.SUCCESS {
			continue
		}
		if address := formatPCIAddress(remoteInfo); !slices.Contains(links.PeerAddresses, address) {
			links.PeerAddresses = append(links.PeerAddresses, address)
		}
	}
	return links
}
