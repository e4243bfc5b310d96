package policy_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/policy"
	"github.com/berth-sh/berth/pkg/core/size"
)

const overlappingPolicies = `
- {metadata: {name: b}, spec: {reserved: 2Gi, maxTenants: 2, strategy: Spread}}
- {metadata: {name: a}, spec: {reserved: 1Gi, maxTenants: 1}}
- {metadata: {name: z}, spec: {priority: 1, maxTenants: 9, selector: {matchLabels: {site: lab}}}}
- {metadata: {name: low-priority}, spec: {priority: -1, reserved: 5Gi, migProfiles: [3g.40gb]}}
- {metadata: {name: invalid}, spec: {priority: 9, maxTenants: 99, selector: {matchLabels: {"a b": c}}}}
`

func parseSet(t *testing.T, policiesYAML string) policy.Set {
	t.Helper()
	var policies []v1alpha1.GPUPolicy
	if err := yaml.UnmarshalStrict([]byte(policiesYAML), &policies); err != nil {
		t.Fatalf("parsing the policies: %v", err)
	}
	return policy.NewSet(policies)
}

func TestResolveSettings(t *testing.T) {
	testCases := map[string]struct {
		set        policy.Set
		cardLabels labels.Set
		expected   policy.Settings
	}{
		"zero value has the defaults": {
			expected: policy.Settings{
				Reserved:             256 * size.Mi,
				MaxTenants:           32,
				Strategy:             "Pack",
				Enforcement:          "Enforce",
				Recovery:             "Automatic",
				PowerHeadroomPercent: 10,
				Clock:                "Governed",
			},
		},
		"fields merge by priority and then by name": {
			set: parseSet(t, overlappingPolicies),
			expected: policy.Settings{
				Reserved:             size.Gi,
				ReservedPolicyName:   "a",
				MaxTenants:           1,
				MIGProfiles:          []string{"3g.40gb"},
				Strategy:             "Spread",
				Enforcement:          "Enforce",
				Recovery:             "Automatic",
				PowerHeadroomPercent: 10,
				Clock:                "Governed",
			},
		},
		"matching selector of higher priority overrides one field": {
			set:        parseSet(t, overlappingPolicies),
			cardLabels: labels.Set{"site": "lab"},
			expected: policy.Settings{
				Reserved:             size.Gi,
				ReservedPolicyName:   "a",
				MaxTenants:           9,
				MIGProfiles:          []string{"3g.40gb"},
				Strategy:             "Spread",
				Enforcement:          "Enforce",
				Recovery:             "Automatic",
				PowerHeadroomPercent: 10,
				Clock:                "Governed",
			},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(testCase.expected, testCase.set.ResolveSettings(testCase.cardLabels)); diff != "" {
				t.Errorf("unexpected settings (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestHasManualRecovery(t *testing.T) {
	testCases := map[string]struct {
		policies string
		expected bool
	}{
		"recovery is not set": {policies: overlappingPolicies, expected: false},
		"Manual for some cards": {
			policies: "[{spec: {recovery: Manual, selector: {matchLabels: {site: lab}}}}]",
			expected: true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := parseSet(t, testCase.policies).HasManualRecovery(); actual != testCase.expected {
				t.Errorf("HasManualRecovery() = %t, expected %t", actual, testCase.expected)
			}
		})
	}
}
