package usagetable

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/view"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestFormatLoad(t *testing.T) {
	oneGi := resource.MustParse("1Gi")
	testCases := map[string]struct {
		usage    view.Usage
		expected string
	}{
		"not measured": {
			expected: "?",
		},
		"no VRAM in use": {
			usage:    view.Usage{ObservedAt: &metav1.Time{}},
			expected: "idle",
		},
		"driver reports no load": {
			usage:    view.Usage{ObservedAt: &metav1.Time{}, VRAM: oneGi},
			expected: "?",
		},
		"all engines idle": {
			usage:    view.Usage{ObservedAt: &metav1.Time{}, VRAM: oneGi, Load: &v1alpha1.EngineLoad{}},
			expected: "idle",
		},
		"two busy engines": {
			usage:    view.Usage{ObservedAt: &metav1.Time{}, VRAM: oneGi, Load: &v1alpha1.EngineLoad{Compute: 80, Media: 5}},
			expected: "compute=80%,media=5%",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			RequireNoError(t, CheckEqual(formatLoad(&testCase.usage), testCase.expected))
		})
	}
}

func TestListNotes(t *testing.T) {
	oneGi := resource.MustParse("1Gi")
	fourGi := resource.MustParse("4Gi")
	testCases := map[string]struct {
		usage    view.Usage
		expected string
	}{
		"within budget": {
			usage: view.Usage{VRAM: oneGi, Budget: fourGi},
		},
		"over budget": {
			usage:    view.Usage{VRAM: fourGi, Budget: oneGi},
			expected: "over budget by 3Gi",
		},
		"no grant": {
			usage:    view.Usage{VRAM: oneGi, Ungranted: true},
			expected: "no grant",
		},
		"at its cap": {
			usage:    view.Usage{VRAM: fourGi, Budget: fourGi, Pressure: v1alpha1.PressureClipped},
			expected: "reached its cap",
		},
		"spilling replaces the note on the cap": {
			usage:    view.Usage{VRAM: fourGi, Budget: fourGi, Spill: oneGi, Pressure: v1alpha1.PressureClipped},
			expected: "spilling 1Gi",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			RequireNoError(t, CheckEqual(strings.Join(listNotes(&testCase.usage), "; "), testCase.expected))
		})
	}
}
