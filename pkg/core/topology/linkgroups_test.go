package topology_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/core/topology"
)

func TestFormLinkGroups(t *testing.T) {
	linkTo := func(addresses ...string) topology.Links { return topology.Links{PeerAddresses: addresses} }
	testCases := map[string]struct {
		links    map[string]topology.Links
		expected map[string]string
	}{
		"bridge between cards that are not adjacent": {
			links:    map[string]topology.Links{"a": linkTo("c"), "b": {}, "c": linkTo("a")},
			expected: map[string]string{"a": "a", "c": "a"},
		},
		"ring is not one group": {
			links:    map[string]topology.Links{"a": linkTo("b", "d"), "b": linkTo("a", "c"), "c": linkTo("b", "d"), "d": linkTo("a", "c")},
			expected: map[string]string{"a": "a", "b": "a", "c": "c", "d": "c"},
		},
		"link that only one end reports": {
			links:    map[string]topology.Links{"a": linkTo("b"), "b": {}},
			expected: map[string]string{},
		},
		"link to a device that is not a card": {
			links:    map[string]topology.Links{"a": linkTo("cpu"), "b": linkTo("cpu")},
			expected: map[string]string{},
		},
		"switch": {
			links:    map[string]topology.Links{"a": {HasSwitchLink: true}, "b": {HasSwitchLink: true}, "c": {}},
			expected: map[string]string{"a": topology.SwitchLinkGroup, "b": topology.SwitchLinkGroup},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(testCase.expected, topology.FormLinkGroups(testCase.links)); diff != "" {
				t.Errorf("Unexpected groups (-expected +actual):\n%s", diff)
			}
		})
	}
}
