package mig_test

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/test/fixture"
)

// The suffix of a profile says which media engines its instance takes: +me takes the engines that the card has only one
// of, +me.all takes all engines, and -me takes none. A base profile has no suffix, and takes its share of the decoders.
func TestMediaEnginesLimitPlacements(t *testing.T) {
	testCases := map[string]struct {
		model        string
		existing     string
		requested    string
		expectedFits bool
	}{
		"all engines after a base profile": {
			model:        "rtx-pro-6000",
			existing:     "1g.24gb",
			requested:    "1g.24gb+me.all",
			expectedFits: false,
		},
		"base profile after all engines": {
			model:        "rtx-pro-6000",
			existing:     "1g.24gb+me.all",
			requested:    "2g.48gb",
			expectedFits: false,
		},
		"all engines twice": {
			model:        "rtx-pro-6000",
			existing:     "1g.24gb+me.all",
			requested:    "2g.48gb+me.all",
			expectedFits: false,
		},
		"no engines after all engines": {
			model:        "rtx-pro-6000",
			existing:     "1g.24gb+me.all",
			requested:    "2g.48gb-me",
			expectedFits: true,
		},
		"single engines twice": {
			model:        "a30",
			existing:     "1g.6gb+me",
			requested:    "2g.12gb+me",
			expectedFits: false,
		},
		"base profile after single engines": {
			model:        "a30",
			existing:     "1g.6gb+me",
			requested:    "2g.12gb",
			expectedFits: true,
		},
	}
	for name, testCase := range testCases {
		geometry := newGeometry(t, testCase.model)
		existing := geometry.FindProfile(testCase.existing)

		t.Run(name+", created by Berth", func(t *testing.T) {
			layout := mig.Layout{}.WithInstance(existing, 0)
			fits := layout.CountFreePlacements(geometry.FindProfile(testCase.requested)) > 0
			fixture.RequireNoError(t, fixture.CheckValue("whether the profile fits", fits, testCase.expectedFits))
		})
		t.Run(name+", created by an administrator", func(t *testing.T) {
			foreign := v1alpha1.ForeignInstance{Profile: existing.Name, Size: int32(existing.MemorySlices)}
			var defaultCatalog []string
			withForeign, err := mig.NewGeometry(getHardware(t, testCase.model).MIGProfiles, defaultCatalog, foreign)
			fixture.RequireNoError(t, err)
			isAllowed := withForeign.FindProfile(testCase.requested).Allowed
			fixture.RequireNoError(t, fixture.CheckValue("whether the profile is allowed", isAllowed, testCase.expectedFits))
		})
	}
}
