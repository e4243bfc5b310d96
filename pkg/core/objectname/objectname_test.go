package objectname_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
)

func TestNameFormats(t *testing.T) {
	testCases := map[string]struct {
		actual   string
		expected string
	}{
		"GPUCard":    {actual: objectname.ForCard("arc-0", "0000:0A:00.0"), expected: "arc-0-0000-0a-00-0"},
		"Lease":      {actual: objectname.ForAgentLease("arc-0"), expected: "agent-arc-0"},
		"WorkingSet": {actual: objectname.ForWorkingSet("Deployment", "llm", "main"), expected: "deployment.llm.main"},
		"node label": {actual: objectname.NodeLabelValue("arc-0"), expected: "arc-0"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if testCase.actual != testCase.expected {
				t.Errorf("the name is %q, expected %q", testCase.actual, testCase.expected)
			}
		})
	}
}

func TestLongNamesAreValidAndDistinct(t *testing.T) {
	names := sets.New[string]()
	for length := 1; length < validation.DNS1123SubdomainMaxLength; length++ {
		for _, lastCharacter := range []string{"x", "y"} {
			nodeName := strings.Repeat("a.", 127)[:length] + lastCharacter
			cardName := objectname.ForCard(nodeName, "0000:03:00.0")
			leaseName := objectname.ForAgentLease(nodeName)
			labelValue := objectname.NodeLabelValue(nodeName)

			problems := slices.Concat(
				validation.IsDNS1123Subdomain(cardName),
				validation.IsDNS1123Subdomain(leaseName),
				validation.IsValidLabelValue(labelValue),
			)
			if len(problems) > 0 {
				t.Fatalf("a name derived from node %q is invalid: %v", nodeName, problems)
			}
			if names.HasAny(cardName, leaseName, labelValue) {
				t.Fatalf("a name derived from node %q is also derived from another node", nodeName)
			}
			names.Insert(cardName, leaseName, labelValue)
		}
	}
}

func TestBuildCardLabels(t *testing.T) {
	testCases := map[string]struct {
		hardware *v1alpha1.Hardware
		expected map[string]string
	}{
		"unknown hardware": {expected: map[string]string{v1alpha1.LabelNode: "n-0"}},
		"MIG mode": {
			hardware: &v1alpha1.Hardware{
				Vendor:      "nvidia",
				Model:       "a30",
				MIGProfiles: []v1alpha1.MIGProfile{{Name: "1g.6gb"}},
			},
			expected: map[string]string{
				v1alpha1.LabelNode:   "n-0",
				v1alpha1.LabelVendor: "nvidia",
				v1alpha1.LabelModel:  "a30",
				v1alpha1.LabelMIG:    "true",
			},
		},
		"memory and compute capability": {
			hardware: &v1alpha1.Hardware{
				Vendor:            "nvidia",
				Model:             "h100-80gb",
				VRAM:              new(resource.MustParse("81079Mi")),
				ComputeCapability: "9.0",
			},
			expected: map[string]string{
				v1alpha1.LabelNode:              "n-0",
				v1alpha1.LabelVendor:            "nvidia",
				v1alpha1.LabelModel:             "h100-80gb",
				v1alpha1.LabelMIG:               "false",
				v1alpha1.LabelVRAMGiB:           "80",
				v1alpha1.LabelComputeCapability: "90",
			},
		},
		"unified memory": {
			hardware: &v1alpha1.Hardware{Vendor: "nvidia", Model: "orin", UnifiedMemory: true},
			expected: map[string]string{
				v1alpha1.LabelNode:          "n-0",
				v1alpha1.LabelVendor:        "nvidia",
				v1alpha1.LabelModel:         "orin",
				v1alpha1.LabelMIG:           "false",
				v1alpha1.LabelUnifiedMemory: "true",
			},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(testCase.expected, objectname.BuildCardLabels("n-0", testCase.hardware)); diff != "" {
				t.Errorf("unexpected labels (-expected +actual):\n%s", diff)
			}
		})
	}
}
