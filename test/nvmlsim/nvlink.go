package nvmlsim

import "github.com/NVIDIA/go-nvml/pkg/nvml"

// switchAddress is the PCI address of the simulated NVSwitch.
const switchAddress = "0000:f0:00.0"

// nvLink is one end of an NVLink.
type nvLink struct {
	remoteType    nvml.IntNvLinkDeviceType
	remoteAddress string
	isDisabled    bool
}

// LinkTo adds linkCount direct links between two cards, as a bridge or a baseboard without switches has.
func (g *GPU) LinkTo(peer *GPU, linkCount int) {
	g.addLinks(nvLink{remoteType: nvml.NVLINK_DEVICE_TYPE_GPU, remoteAddress: peer.hardware.Address}, linkCount)
	peer.addLinks(nvLink{remoteType: nvml.NVLINK_DEVICE_TYPE_GPU, remoteAddress: g.hardware.Address}, linkCount)
}

// LinkToSwitch adds linkCount links that end at an NVSwitch.
func (g *GPU) LinkToSwitch(linkCount int) {
	g.addLinks(nvLink{remoteType: nvml.NVLINK_DEVICE_TYPE_SWITCH, remoteAddress: switchAddress}, linkCount)
}

// DisableLinks makes every link of the card inactive.
func (g *GPU) DisableLinks() {
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	for linkIndex := range g.links {
		g.links[linkIndex].isDisabled = true
	}
}

func (g *GPU) addLinks(link nvLink, linkCount int) {
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	for range linkCount {
		g.links = append(g.links, link)
	}
}

// queryLink is query for a function of one link. It returns the errors that nvml.h documents.
func (g *GPU) queryLink[T any](method string, linkIndex int, body func(nvLink) (T, nvml.Return)) (T, nvml.Return) {
	return g.query(method, func() (T, nvml.Return) {
		var zero T
		switch {
		case len(g.links) == 0:
			return zero, nvml.ERROR_NOT_SUPPORTED
		case linkIndex >= len(g.links):
			return zero, nvml.ERROR_INVALID_ARGUMENT
		default:
			return body(g.links[linkIndex])
		}
	})
}

func (g *GPU) GetNvLinkState(linkIndex int) (nvml.EnableState, nvml.Return) {
	return g.queryLink("GetNvLinkState", linkIndex, func(link nvLink) (nvml.EnableState, nvml.Return) {
		if link.isDisabled {
			return nvml.FEATURE_DISABLED, nvml.SUCCESS
		}
		return nvml.FEATURE_ENABLED, nvml.SUCCESS
	})
}

func (g *GPU) GetNvLinkRemoteDeviceType(linkIndex int) (nvml.IntNvLinkDeviceType, nvml.Return) {
	return g.queryLink("GetNvLinkRemoteDeviceType", linkIndex, func(link nvLink) (nvml.IntNvLinkDeviceType, nvml.Return) {
		return link.remoteType, nvml.SUCCESS
	})
}

func (g *GPU) GetNvLinkRemotePciInfo(linkIndex int) (nvml.PciInfo, nvml.Return) {
	return g.queryLink("GetNvLinkRemotePciInfo", linkIndex, func(link nvLink) (nvml.PciInfo, nvml.Return) {
		return parsePCIInfo(link.remoteAddress)
	})
}
