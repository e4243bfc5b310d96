package cardstatus

import (
	"context"
	"fmt"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// +kubebuilder:rbac:groups=resource.k8s.io,resources=resourceslices,verbs=list;watch

// getDriverVendor returns the vendor whose cards a DRA driver publishes, or "" for any other driver.
func getDriverVendor(driver string) v1alpha1.Vendor {
	switch driver {
	case "gpu.nvidia.com":
		return v1alpha1.VendorNVIDIA
	case "gpu.intel.com":
		return v1alpha1.VendorIntel
	}
	return ""
}

// addResourceSliceIndex indexes the ResourceSlices of GPU drivers by node. isServed is false if the API server does
// not serve ResourceSlices.
func addResourceSliceIndex(ctx context.Context, indexer client.FieldIndexer) (isServed bool, err error) {
	err = indexer.IndexField(ctx, &resourcev1.ResourceSlice{}, v1alpha1.FieldNodeName, indexResourceSliceByNode)
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("indexing ResourceSlices: %w", err)
	}
	return true, nil
}

func indexResourceSliceByNode(object client.Object) []string {
	return listGPUSliceNodes(object.(*resourcev1.ResourceSlice))
}

// listGPUSliceNodes returns the nodes on which slice publishes GPUs. slice may be nil.
func listGPUSliceNodes(slice *resourcev1.ResourceSlice) []string {
	if slice == nil || getDriverVendor(slice.Spec.Driver) == "" {
		return nil
	}
	if slice.Spec.NodeName != nil {
		return []string{*slice.Spec.NodeName}
	}
	var nodeNames []string
	for index := range slice.Spec.Devices {
		if nodeName := slice.Spec.Devices[index].NodeName; nodeName != nil {
			nodeNames = append(nodeNames, *nodeName)
		}
	}
	return nodeNames
}

// findPublishingSlice returns a slice in which the DRA driver of card's vendor publishes card, or
// nil. A device that identifies none of nodeCards may be any card of that vendor.
func findPublishingSlice(
	card *v1alpha1.GPUCard, nodeCards []v1alpha1.GPUCard, nodeSlices []resourcev1.ResourceSlice,
) *resourcev1.ResourceSlice {
	if card.Status.Hardware == nil {
		return nil
	}
	for index := range nodeSlices {
		slice := &nodeSlices[index]
		if getDriverVendor(slice.Spec.Driver) != card.Status.Hardware.Vendor {
			continue
		}
		for deviceIndex := range slice.Spec.Devices {
			device := &slice.Spec.Devices[deviceIndex]
			if device.NodeName != nil && *device.NodeName != card.Spec.NodeName {
				continue
			}
			identified := listIdentifiedCards(device, nodeCards)
			if len(identified) == 0 || slices.Contains(identified, card.Name) {
				return slice
			}
		}
	}
	return nil
}

// listIdentifiedCards returns the names of the cards whose UUID or PCI address is an attribute of device.
// Attribute names differ between drivers and their versions, so only the values are compared.
func listIdentifiedCards(device *resourcev1.Device, cards []v1alpha1.GPUCard) []string {
	var names []string
	for index := range cards {
		hardware := cards[index].Status.Hardware
		for _, attribute := range device.Attributes {
			if hardware == nil || attribute.StringValue == nil {
				continue
			}
			if strings.EqualFold(*attribute.StringValue, hardware.ID) || strings.EqualFold(*attribute.StringValue, hardware.Address) {
				names = append(names, cards[index].Name)
			}
		}
	}
	return names
}
