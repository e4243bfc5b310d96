package display_test

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
)

func TestFormatCount(t *testing.T) {
	testCases := map[string]struct {
		count    int
		expected string
	}{
		"zero":    {count: 0, expected: "0 pods"},
		"one":     {count: 1, expected: "1 pod"},
		"several": {count: 2, expected: "2 pods"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := display.FormatCount(testCase.count, "pod"); actual != testCase.expected {
				t.Errorf("FormatCount() = %q, expected %q", actual, testCase.expected)
			}
		})
	}
}

func TestFormatList(t *testing.T) {
	testCases := map[string]struct {
		items    []string
		expected string
	}{
		"empty":           {items: nil, expected: ""},
		"one item":        {items: []string{"a"}, expected: "a"},
		"at the limit":    {items: []string{"a", "b", "c"}, expected: "a, b and c"},
		"above the limit": {items: []string{"a", "b", "c", "d", "e"}, expected: "a, b, c and 2 more"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := display.FormatList(testCase.items); actual != testCase.expected {
				t.Errorf("FormatList() = %q, expected %q", actual, testCase.expected)
			}
		})
	}
}

func TestFormatSlices(t *testing.T) {
	testCases := map[string]struct {
		mask     mig.Mask
		expected string
	}{
		"last slice":        {mask: 0b1000_0000, expected: "slice 7"},
		"one range":         {mask: 0b0000_1111, expected: "slices 0-3"},
		"separate slices":   {mask: 0b0010_0010, expected: "slices 1,5"},
		"slice and a range": {mask: 0b1100_0001, expected: "slices 0,6-7"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := display.FormatSlices(testCase.mask); actual != testCase.expected {
				t.Errorf("FormatSlices() = %q, expected %q", actual, testCase.expected)
			}
		})
	}
}

func TestFormatGrant(t *testing.T) {
	testCases := map[string]struct {
		grant    grant.Grant
		expected string
	}{
		"shared VRAM": {
			grant:    grant.Grant{VRAM: 4 * size.Gi},
			expected: "4Gi",
		},
		"whole card": {
			grant:    grant.Grant{VRAM: 12 * size.Gi, Exclusive: true},
			expected: "whole card, 12Gi",
		},
		"SM partition": {
			grant:    grant.Grant{VRAM: size.Gi, SMs: v1alpha1.SMRange{Start: 4, Count: 4}},
			expected: "SMs 4-7, 1Gi",
		},
		"MIG instance": {
			grant:    grant.Grant{VRAM: 40 * size.Gi, MIG: v1alpha1.MIGInstance{Profile: "3g.40gb", Start: 4, Size: 4}},
			expected: "3g.40gb at slice 4, 40Gi",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := display.FormatGrant(&testCase.grant); actual != testCase.expected {
				t.Errorf("FormatGrant() = %q, expected %q", actual, testCase.expected)
			}
		})
	}
}
