package objectname

import (
	"strconv"
	"strings"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// BuildCardLabels returns the labels that the agent sets on a GPUCard. hardware is nil if the agent has never been
// able to query the device.
func BuildCardLabels(nodeName string, hardware *v1alpha1.Hardware) map[string]string {
	cardLabels := map[string]string{v1alpha1.LabelNode: NodeLabelValue(nodeName)}
	if hardware == nil {
		return cardLabels
	}
	cardLabels[v1alpha1.LabelVendor] = string(hardware.Vendor)
	cardLabels[v1alpha1.LabelModel] = hardware.Model
	cardLabels[v1alpha1.LabelMIG] = strconv.FormatBool(len(hardware.MIGProfiles) > 0)
	if vram := size.FromQuantity(hardware.VRAM); vram > 0 {
		// Drivers report slightly less than the nominal size, such as 79.2Gi for a card of 80Gi.
		cardLabels[v1alpha1.LabelVRAMGiB] = strconv.FormatInt(int64((vram+size.Gi-1)/size.Gi), 10)
	}
	if hardware.ComputeCapability != "" {
		cardLabels[v1alpha1.LabelComputeCapability] = strings.ReplaceAll(hardware.ComputeCapability, ".", "")
	}
	if hardware.UnifiedMemory {
		cardLabels[v1alpha1.LabelUnifiedMemory] = "true"
	}
	return cardLabels
}
