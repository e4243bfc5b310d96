package doctor

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-sh/berth/pkg/core/diagnostics"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/simulated"
	"github.com/berth-sh/berth/test/fixture"
)

// checkReportContains compares phrases with the printed report, in which each run of white space counts as one space.
func checkReportContains(t *testing.T, report *diagnostics.Report, phrases []string) {
	t.Helper()
	var output strings.Builder
	fixture.RequireNoError(t, report.Print(&output))
	fixture.RequireNoError(t, fixture.CheckContains(strings.Join(strings.Fields(output.String()), " "), phrases...))
}

// repeatSample returns count equal samples of a GPU whose maximum frequency is 1000 MHz.
func repeatSample(count, mhz int, load float64, reason device.ThrottleReason) []device.ClockSample {
	sample := device.ClockSample{GPU: device.Frequency{MHz: mhz, MaxMHz: 1000, Load: load}, Watts: 20, ThrottleReason: reason}
	return slices.Repeat([]device.ClockSample{sample}, count)
}

func TestCheckClock(t *testing.T) {
	stableSamples := repeatSample(9, 1000, 1, "")
	testCases := map[string]struct {
		samples         []device.ClockSample
		isMaxEstimated  bool
		expectedPhrases []string
	}{
		"stable clock": {
			samples:         stableSamples,
			expectedPhrases: []string{"ok Clock stable in 9 of 9 samples under load, at up to 1000 MHz and 20 W"},
		},
		"stable clock with an estimated maximum": {
			samples:         stableSamples,
			isMaxEstimated:  true,
			expectedPhrases: []string{"warn Clock stable in 9 of 9", "--max-mhz"},
		},
		"idle GPU": {
			samples:         repeatSample(5, 300, 0, ""),
			expectedPhrases: []string{"warn Clock none of 5 samples shows any load"},
		},
		"one throttled sample": {
			samples:         slices.Concat(stableSamples, repeatSample(1, 500, 1, device.ThrottlePowerLimit)),
			expectedPhrases: []string{"warn Clock stable in 9 of 10", "throttled in the rest"},
		},
		"sustained power throttling": {
			samples:         repeatSample(5, 500, 1, device.ThrottlePowerLimit),
			expectedPhrases: []string{"FAIL Clock throttled in 5 of 5", "set powerBudgetWatts: 18"},
		},
		"sustained thermal throttling": {
			samples:         repeatSample(5, 500, 1, device.ThrottleThermal),
			expectedPhrases: []string{"FAIL Clock throttled in 5 of 5", "improve the cooling"},
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			var report diagnostics.Report
			report.StartSection("Card")
			checkClock(&report, tc.samples, tc.isMaxEstimated)
			checkReportContains(t, &report, tc.expectedPhrases)
		})
	}
}

func TestCheckCards(t *testing.T) {
	testCases := map[string]struct {
		fleetEntry      string
		fault           simulated.FaultKind
		expectedPhrases []string
	}{
		"Intel card with a kernel cap": {
			fleetEntry: "arc-b580",
			expectedPhrases: []string{
				"ok Model arc-b580", "ok Cap Kernel", "ok Partitions none", "with a power limit of 190 W", "shows any load",
			},
		},
		"NVIDIA card without a hard cap": {
			fleetEntry:      "rtx-4090",
			expectedPhrases: []string{"ok Cap Watchdog, since", "128 SMs, from 4 in steps of 2, not enforced"},
		},
		"card in MIG mode": {
			fleetEntry:      "{model: h100-80gb, mig: true}",
			expectedPhrases: []string{"ok Partitions MIG, with 7 profiles"},
		},
		"wedged card": {
			fleetEntry:      "arc-b580",
			fault:           simulated.FaultWedged,
			expectedPhrases: []string{"FAIL Device", "card 0000:03:00.0 stays NotReady"},
		},
		"no card": {
			fleetEntry:      "arc-b580",
			fault:           simulated.FaultDeviceMissing,
			expectedPhrases: []string{"FAIL Cards no Intel or NVIDIA GPU"},
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				card := simulated.NewCard(*fixture.NewCards(t, tc.fleetEntry)[0].Status.Hardware)
				card.InjectFault(tc.fault, nil)
				var report diagnostics.Report
				checkCards(t.Context(), &report, []device.Driver{simulated.Driver{card}}, 5*time.Second)
				checkReportContains(t, &report, tc.expectedPhrases)
			})
		})
	}
}
