package recommender_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/recommender"
	"github.com/berth-sh/berth/test/fixture"
)

func TestIsOverusedByOthers(t *testing.T) {
	// The card has 10Gi. The crashed pod has a budget of 2Gi, and the other pod has a budget of 4Gi.
	testCases := map[string]struct {
		otherPeak     size.Bytes
		otherPressure v1alpha1.Pressure
		ungrantedVRAM size.Bytes
		specVRAM      *resource.Quantity
		expected      bool
	}{
		"other pod is within its budget":       {otherPeak: 4 * size.Gi, expected: false},
		"excess fits in free VRAM":             {otherPeak: 7 * size.Gi, expected: false},
		"excess uses the crashed pod's budget": {otherPeak: 9 * size.Gi, expected: true},
		"excess spilled to RAM":                {otherPeak: 9 * size.Gi, otherPressure: "Clipped", expected: false},
		"process without a grant":              {otherPeak: 4 * size.Gi, ungrantedVRAM: 5 * size.Gi, expected: true},
		"driver's size overrides spec.vram":    {otherPeak: 9 * size.Gi, specVRAM: new(resource.MustParse("16Gi")), expected: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			card := &fixture.NewCards(t, "{model: lab, vram: 10Gi}")[0]
			card.Spec.VRAM = testCase.specVRAM
			card.Status.Tenants = []v1alpha1.Tenant{
				{UID: "crashed", Budget: resource.MustParse("2Gi")},
				{UID: "other", Budget: resource.MustParse("4Gi")},
			}
			card.Status.Usage = &v1alpha1.Usage{
				Ungranted: testCase.ungrantedVRAM.Quantity(),
				Containers: []v1alpha1.ContainerUsage{
					{PodUID: "other", Peak: testCase.otherPeak.Quantity(), Pressure: testCase.otherPressure},
				},
			}
			if actual := recommender.IsOverusedByOthers(card, "crashed"); actual != testCase.expected {
				t.Errorf("IsOverusedByOthers() = %t, expected %t", actual, testCase.expected)
			}
		})
	}
}
