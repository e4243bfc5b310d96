package mig_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/simulated"
	"github.com/berth-sh/berth/test/fixture"
)

func TestEnumerateExtensions(t *testing.T) {
	testCases := map[string]struct {
		catalog             []string
		expectedLayoutCount int
		expectedFullCount   int
	}{
		"all base profiles": {
			catalog:             []string{"1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"},
			expectedLayoutCount: 723,
			expectedFullCount:   78,
		},
		"without 1g.20gb": {
			catalog:             []string{"1g.10gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"},
			expectedLayoutCount: 298,
			expectedFullCount:   19,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			geometry := newGeometry(t, "h100-80gb", testCase.catalog...)
			var layoutCount, fullCount int
			for layout := range geometry.EnumerateExtensions(mig.Layout{}) {
				layoutCount++
				if len(geometry.ComputeRemainingCapacity(layout).AvailableProfiles) == 0 {
					fullCount++
				}
			}
			fixture.RequireNoError(t,
				fixture.CheckValue("the number of layouts", layoutCount, testCase.expectedLayoutCount),
				fixture.CheckValue("the number of full layouts", fullCount, testCase.expectedFullCount),
			)
		})
	}
}

func TestComputeRemainingCapacity(t *testing.T) {
	geometry := newGeometry(t, "h100-80gb")
	testCases := map[string]struct {
		profile  string
		starts   []int
		expected mig.RemainingCapacity
	}{
		"seven 1g.10gb strand a memory slice": {
			profile:  "1g.10gb",
			starts:   []int{0, 1, 2, 3, 4, 5, 6},
			expected: mig.RemainingCapacity{StrandedMemory: mig.NewMask(7, 1)},
		},
		"two 3g.40gb strand a compute slice": {
			profile:  "3g.40gb",
			starts:   []int{0, 4},
			expected: mig.RemainingCapacity{StrandedCompute: 1},
		},
		"four 1g.20gb strand three compute slices": {
			profile:  "1g.20gb",
			starts:   []int{0, 2, 4, 6},
			expected: mig.RemainingCapacity{StrandedCompute: 3},
		},
		"three 2g.20gb strand nothing": {
			profile: "2g.20gb",
			starts:  []int{0, 2, 4},
			expected: mig.RemainingCapacity{
				AvailableProfiles: []string{"1g.10gb", "1g.10gb+me", "1g.20gb"},
				FreeVRAM:          20096 * size.Mi,
			},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			var layout mig.Layout
			for _, start := range testCase.starts {
				layout = layout.WithInstance(geometry.FindProfile(testCase.profile), start)
			}
			if diff := cmp.Diff(testCase.expected, geometry.ComputeRemainingCapacity(layout)); diff != "" {
				t.Errorf("unexpected capacity (-expected +actual):\n%s", diff)
			}
		})
	}
}

// TestGeometryMatchesSimulatedCard uses the simulated card, which keeps a plain list of intervals, as a reference.
func TestGeometryMatchesSimulatedCard(t *testing.T) {
	fixture.CheckProperty(t, 500, func(t *rapid.T) {
		model := rapid.SampledFrom([]string{"h100-80gb", "a100-40gb", "a30", "rtx-pro-6000"}).Draw(t, "model")
		geometry := newGeometry(t, model)
		card := simulated.NewCard(*getHardware(t, model))

		var layout mig.Layout
		for range 8 {
			requireSamePlacements(t, geometry, layout, card)
			profile := rapid.SampledFrom(geometry.Profiles).Draw(t, "profile")
			start := rapid.SampledFrom(profile.Starts).Draw(t, "start")
			if err := card.CreateInstance(t.Context(), newInstance(profile, start)); err == nil {
				layout = layout.WithInstance(profile, start)
			}
		}
	})
}

// requireSamePlacements tries every profile at every index on card, whose instances are those of layout.
func requireSamePlacements(t *rapid.T, geometry *mig.Geometry, layout mig.Layout, card *simulated.Card) {
	var expectedProfiles []string
	reachableSlices := layout.Occupied
	for _, profile := range geometry.Profiles {
		for start := range geometry.MemorySlices {
			expected := acceptsInstance(t, card, newInstance(profile, start))
			actual := layout.CountFreePlacements(profile) > 0 &&
				slices.Contains(profile.Starts, start) &&
				!layout.Occupied.Overlaps(profile.MaskAt(start))
			if actual != expected {
				t.Fatalf("%s at index %d on slices %016b is free: %t, expected %t",
					profile.Name, start, layout.Occupied, actual, expected)
			}
			if expected {
				expectedProfiles = append(expectedProfiles, profile.Name)
				reachableSlices |= profile.MaskAt(start)
			}
		}
	}

	remaining := geometry.ComputeRemainingCapacity(layout)
	if diff := cmp.Diff(slices.Compact(expectedProfiles), remaining.AvailableProfiles); diff != "" {
		t.Fatalf("unexpected profiles on slices %016b (-expected +actual):\n%s", layout.Occupied, diff)
	}
	expectedStranded := mig.NewMask(0, geometry.MemorySlices) &^ reachableSlices
	fixture.RequireNoError(t, fixture.CheckValue("StrandedMemory", remaining.StrandedMemory, expectedStranded))
}

// acceptsInstance reports whether instance can be created on card, and leaves the card unchanged.
func acceptsInstance(t *rapid.T, card *simulated.Card, instance v1alpha1.MIGInstance) bool {
	if err := card.CreateInstance(t.Context(), instance); err != nil {
		return false
	}
	fixture.RequireNoError(t, card.DestroyInstance(t.Context(), instance))
	return true
}

func newInstance(profile *mig.Profile, start int) v1alpha1.MIGInstance {
	return v1alpha1.MIGInstance{Profile: profile.Name, Start: int32(start), Size: int32(profile.MemorySlices)}
}
