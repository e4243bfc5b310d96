package mig_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func getHardware(t fixture.TestingT, model string) *v1alpha1.Hardware {
	t.Helper()
	return fixture.NewCards(t, "{model: "+model+", mig: true}")[0].Status.Hardware
}

func newGeometry(t fixture.TestingT, model string, catalog ...string) *mig.Geometry {
	t.Helper()
	geometry, err := mig.NewGeometry(getHardware(t, model).MIGProfiles, catalog)
	fixture.RequireNoError(t, err)
	return geometry
}

func TestNewGeometryRejectsInvalidReports(t *testing.T) {
	valid := v1alpha1.MIGProfile{Name: "p", MemorySlices: 1, Starts: []int32{0}}
	testCases := map[string][]v1alpha1.MIGProfile{
		"no profiles":            nil,
		"duplicate profile":      {valid, valid},
		"placement past the end": {{Name: "p", MemorySlices: 4, Starts: []int32{14}}},
		"negative start":         {{Name: "p", MemorySlices: 1, Starts: []int32{-1}}},
		"no memory slices":       {{Name: "p", Starts: []int32{0}}},
	}
	for name, reported := range testCases {
		t.Run(name, func(t *testing.T) {
			if _, err := mig.NewGeometry(reported, nil); err == nil {
				t.Error("NewGeometry returned no error")
			}
		})
	}
}

func TestStartsAreSortedByValue(t *testing.T) {
	geometry := newGeometry(t, "h100-80gb")
	testCases := map[string][]int{
		"1g.10gb": {6, 4, 5, 0, 1, 2, 3},
		"1g.20gb": {6, 4, 0, 2},
		"2g.20gb": {4, 0, 2},
		"3g.40gb": {4, 0},
	}
	for profileName, expected := range testCases {
		t.Run(profileName, func(t *testing.T) {
			if diff := cmp.Diff(expected, geometry.FindProfile(profileName).Starts); diff != "" {
				t.Errorf("unexpected starts (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestFreePlacementValueIgnoresVariants(t *testing.T) {
	// Each term is the number of placements of a base profile, times its squared number of memory slices.
	const expected = 7*1 + 4*4 + 3*4 + 2*16 + 16 + 64
	if actual := newGeometry(t, "h100-80gb").FreePlacementValue(0); actual != expected {
		t.Errorf("the value of an empty card is %d, expected %d", actual, expected)
	}
}

func TestForeignInstancesExcludePlacements(t *testing.T) {
	instance := v1alpha1.MIGInstance{Profile: "3g.40gb", Start: 4, Size: 4}
	testCases := map[string]struct {
		isTaken               bool
		expected3gStarts      []int
		expectedForeignSlices mig.Mask
	}{
		"unused instance can be granted": {expected3gStarts: []int{0, 4}},
		"used instance cannot":           {isTaken: true, expected3gStarts: []int{0}, expectedForeignSlices: 0b11110000},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			foreign := v1alpha1.ForeignInstance{MIGInstance: instance, Taken: testCase.isTaken}
			geometry, err := mig.NewGeometry(getHardware(t, "h100-80gb").MIGProfiles, nil, foreign)
			fixture.RequireNoError(t, err)

			actualStarts := slices.Sorted(slices.Values(geometry.FindProfile("3g.40gb").Starts))
			if diff := cmp.Diff(testCase.expected3gStarts, actualStarts); diff != "" {
				t.Errorf("unexpected starts of 3g.40gb (-expected +actual):\n%s", diff)
			}
			fixture.RequireNoError(t,
				fixture.CheckValue("ForeignSlices", geometry.ForeignSlices, testCase.expectedForeignSlices),
				fixture.CheckValue("7g.80gb is allowed", geometry.FindProfile("7g.80gb").Allowed, false),
			)
		})
	}
}

func TestFindSmallestProfile(t *testing.T) {
	catalog := []string{"4g.40gb", "1g.10gb.me"}
	testCases := map[string]struct {
		model    string
		catalog  []string
		vram     size.Bytes
		expected string
	}{
		"exactly the real size":         {model: "h100-80gb", vram: 9984 * size.Mi, expected: "1g.10gb"},
		"nominal size is too large":     {model: "h100-80gb", vram: 10 * size.Gi, expected: "1g.20gb"},
		"fewest compute slices":         {model: "h100-80gb", vram: 39 * size.Gi, expected: "3g.40gb"},
		"more than half of the card":    {model: "h100-80gb", vram: 40 * size.Gi, expected: "7g.80gb"},
		"catalog allows only a variant": {model: "h100-80gb", catalog: catalog, vram: size.Gi, expected: "1g.10gb+me"},
		"catalog omits smaller ones":    {model: "h100-80gb", catalog: catalog, vram: 10 * size.Gi, expected: "4g.40gb"},
		"card with four slices":         {model: "a30", vram: 6 * size.Gi, expected: "2g.12gb"},
		"base profile before variants":  {model: "rtx-pro-6000", vram: size.Gi, expected: "1g.24gb"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual := newGeometry(t, testCase.model, testCase.catalog...).FindSmallestProfile(testCase.vram)
			if actual.Name != testCase.expected {
				t.Errorf("FindSmallestProfile(%s) = %s, expected %s", testCase.vram, actual.Name, testCase.expected)
			}
		})
	}
}
