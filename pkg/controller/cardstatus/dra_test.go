package cardstatus

import (
	"testing"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
)

func TestFindPublishingSlice(t *testing.T) {
	newCard := func(name, id, address string) v1alpha1.GPUCard {
		card := v1alpha1.GPUCard{Name: name, Spec: v1alpha1.GPUCardSpec{NodeName: "node"}}
		card.Status.Hardware = &v1alpha1.Hardware{Vendor: v1alpha1.VendorNVIDIA, ID: id, Address: address}
		return card
	}
	cards := []v1alpha1.GPUCard{newCard("first", "GPU-aa", "0000:18:00.0"), newCard("second", "GPU-bb", "0000:2a:00.0")}
	testCases := map[string]struct {
		driver         string
		attributeValue string
		deviceNodeName *string
		expectedCards  []string
	}{
		"UUID in another case":       {driver: "gpu.nvidia.com", attributeValue: "gpu-AA", expectedCards: []string{"first"}},
		"PCI address":                {driver: "gpu.nvidia.com", attributeValue: "0000:2a:00.0", expectedCards: []string{"second"}},
		"unidentified device":        {driver: "gpu.nvidia.com", attributeValue: "unknown", expectedCards: []string{"first", "second"}},
		"device on another node":     {driver: "gpu.nvidia.com", attributeValue: "unknown", deviceNodeName: new("other-node")},
		"driver of another vendor":   {driver: "gpu.intel.com", attributeValue: "unknown"},
		"driver of a network device": {driver: "dra.net", attributeValue: "GPU-aa"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			device := resourcev1.Device{
				NodeName:   testCase.deviceNodeName,
				Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"id": {StringValue: &testCase.attributeValue}},
			}
			resourceSlices := []resourcev1.ResourceSlice{
				{Spec: resourcev1.ResourceSliceSpec{Driver: testCase.driver, Devices: []resourcev1.Device{device}}},
			}

			var actualCards []string
			for index := range cards {
				if findPublishingSlice(&cards[index], cards, resourceSlices) != nil {
					actualCards = append(actualCards, cards[index].Name)
				}
			}

			controllertest.ExpectEqual(t, "published cards", testCase.expectedCards, actualCards)
		})
	}
}
