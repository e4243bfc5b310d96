package nvidia_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

// profileRowPattern captures the name, compute slices, ID, instance limit and GiB in a row of nvidia-smi mig -lgip.
var profileRowPattern = regexp.MustCompile(`MIG ((\d)g\S+) +(\d+) +\d+/(\d+) +([\d.]+)`)

// checkProfilesRoundTrip serves the profiles of hardware through NVML, and expects the driver to read the same ones.
func checkProfilesRoundTrip(t *testing.T, hardware v1alpha1.Hardware) {
	t.Helper()
	actual := readThroughNVML(t, hardware).MIGProfiles
	if len(actual) == 0 {
		t.Fatal("The card has no MIG profiles")
	}
	sortByName := cmpopts.SortSlices(func(a, b v1alpha1.MIGProfile) bool { return a.Name < b.Name })
	if diff := cmp.Diff(hardware.MIGProfiles, actual, sortByName); diff != "" {
		t.Errorf("Unexpected profiles (-expected +actual):\n%s", diff)
	}
}

func mustParseInt32(t *testing.T, text string) int32 {
	t.Helper()
	value, err := strconv.ParseInt(text, 10, 32)
	fixture.RequireNoError(t, err)
	return int32(value)
}

// parseSMIProfiles parses the output of nvidia-smi mig -lgip and -lgipp.
func parseSMIProfiles(t *testing.T, profileTable, placementTable string) []v1alpha1.MIGProfile {
	t.Helper()
	var profiles []v1alpha1.MIGProfile
	for _, row := range profileRowPattern.FindAllStringSubmatch(profileTable, -1) {
		gibibytes, err := strconv.ParseFloat(row[5], 64)
		fixture.RequireNoError(t, err)
		placements := regexp.MustCompile(`ID +` + row[3] + ` Placement.*\{(.*)\}:(\d+)`).FindStringSubmatch(placementTable)
		profile := v1alpha1.MIGProfile{
			Name:          row[1],
			ComputeSlices: mustParseInt32(t, row[2]),
			MaxInstances:  mustParseInt32(t, row[4]),
			MemorySlices:  mustParseInt32(t, placements[2]),
			VRAM:          (size.Bytes(gibibytes*1024) * size.Mi).Quantity(),
		}
		for start := range strings.SplitSeq(placements[1], ",") {
			profile.Starts = append(profile.Starts, mustParseInt32(t, start))
		}
		profiles = append(profiles, profile)
	}
	return profiles
}

func TestMIGProfilesOfBuiltInModels(t *testing.T) {
	for _, model := range []string{"a30", "a100-40gb", "a100-80gb", "h100-80gb", "rtx-pro-6000"} {
		t.Run(model, func(t *testing.T) {
			checkProfilesRoundTrip(t, *fixture.NewCards(t, "{mig: true, model: "+model+"}")[0].Status.Hardware)
		})
	}
}

func TestMIGProfilesOfHardwareCaptures(t *testing.T) {
	testCases := map[string]struct {
		placementCapture string
		vram             size.Bytes
	}{
		"a30":           {placementCapture: "a30", vram: 24576 * size.Mi},
		"h100-80gb":     {placementCapture: "7-slice", vram: 81559 * size.Mi},
		"h100-nvl-94gb": {placementCapture: "7-slice", vram: 95830 * size.Mi},
		"rtxpro6000":    {placementCapture: "rtxpro6000", vram: 97887 * size.Mi},
	}
	for model, tc := range testCases {
		t.Run(model, func(t *testing.T) {
			profileTable := fixture.ReadHardwareCapture(t, "mig-lgip."+model+".txt")
			placementTable := fixture.ReadHardwareCapture(t, "mig-lgipp."+tc.placementCapture+".txt")
			checkProfilesRoundTrip(t, v1alpha1.Hardware{
				Address:     "0000:18:00.0",
				VRAM:        new(tc.vram.Quantity()),
				MIGProfiles: parseSMIProfiles(t, profileTable, placementTable),
			})
		})
	}
}
