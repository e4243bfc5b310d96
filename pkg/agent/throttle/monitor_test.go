package throttle

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

// newSample returns a sample of a GPU whose maximum is 1000 MHz, from a driver that reports no throttle reasons.
func newSample(mhz int, load, watts float64) device.ClockSample {
	return device.ClockSample{GPU: device.Frequency{MHz: mhz, MaxMHz: 1000, Load: load}, Watts: watts}
}

func TestDetect(t *testing.T) {
	lowClock := device.Frequency{MHz: 500, MaxMHz: 1000, Load: 1}
	lowClockAtHalfLoad := device.Frequency{MHz: 500, MaxMHz: 1000, Load: 0.5}
	fullClock := device.Frequency{MHz: 1000, MaxMHz: 1000, Load: 1}
	testCases := map[string]struct {
		sample   device.ClockSample
		expected *Episode
	}{
		"clock at 90% of its maximum": {
			sample: newSample(900, 1, 0),
		},
		"idle GPU with a reported reason": {
			sample: device.ClockSample{GPU: device.Frequency{MHz: 100, MaxMHz: 1000}, ThrottleReason: device.ThrottleThermal},
		},
		"low clock at half load": {
			sample: device.ClockSample{GPU: lowClockAtHalfLoad},
		},
		"low clock at half load with a reported reason": {
			sample:   device.ClockSample{GPU: lowClockAtHalfLoad, ThrottleReason: device.ThrottleThermal},
			expected: &Episode{Reason: device.ThrottleThermal, Unit: "GPU", Frequency: lowClockAtHalfLoad},
		},
		"low clock at full load": {
			sample:   device.ClockSample{GPU: lowClock, Watts: 20},
			expected: &Episode{Reason: device.ThrottleUnexplained, Unit: "GPU", Frequency: lowClock, Watts: 20},
		},
		"low clock at full load on a driver that would report a reason": {
			sample: device.ClockSample{GPU: lowClock, ReportsThrottleReasons: true},
		},
		"low memory clock": {
			sample:   device.ClockSample{GPU: fullClock, Memory: lowClock},
			expected: &Episode{Reason: device.ThrottleUnexplained, Unit: "memory", Frequency: lowClock},
		},
		"over-current protection at the full clock": {
			sample:   device.ClockSample{GPU: fullClock, ThrottleReason: device.ThrottleOverCurrent},
			expected: &Episode{Reason: device.ThrottleOverCurrent, Unit: "GPU", Frequency: fullClock},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			agenttest.RequireEqual(t, "episode", Detect(testCase.sample), testCase.expected)
		})
	}
}

func TestMonitorTracksEpisodes(t *testing.T) {
	// In samples, "T" is a throttled sample and "." is one at the full clock.
	firstEpisode := "TTT" + strings.Repeat(".", 10)
	testCases := map[string]struct {
		samples           string
		expectedThrottled bool
	}{
		"two of five samples are throttled":    {samples: "T...T"},
		"three of five samples are throttled":  {samples: "T.T.T", expectedThrottled: true},
		"nine samples after throttling":        {samples: "TTT" + strings.Repeat(".", 9), expectedThrottled: true},
		"ten samples after throttling":         {samples: firstEpisode},
		"ten samples after a quick recurrence": {samples: firstEpisode + firstEpisode, expectedThrottled: true},
		"20 samples after a quick recurrence":  {samples: firstEpisode + "TTT" + strings.Repeat(".", 20)},
		"ten samples after a late recurrence":  {samples: firstEpisode + strings.Repeat(".", 400) + firstEpisode},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			var monitor Monitor
			for _, symbol := range testCase.samples {
				sample := newSample(1000, 1, 0)
				if symbol == 'T' {
					sample = newSample(500, 1, 0)
				}
				monitor.AddSample(sample, nil)
			}
			RequireNoError(t, CheckValue("whether there is an episode", monitor.Episode != nil, testCase.expectedThrottled))
		})
	}
}

func TestMonitorEndsEpisodeWhenLastTenantStops(t *testing.T) {
	var monitor Monitor
	for range 3 {
		monitor.AddSample(newSample(500, 1, 20), []types.UID{"tenant"})
	}
	agenttest.RequireEqual(t, "throttled pods", monitor.ThrottledPodUIDs, []types.UID{"tenant"})

	monitor.AddSample(newSample(300, 0, 5), nil)

	agenttest.RequireEqual(t, "episode", monitor.Episode, nil)
	agenttest.RequireEqual(t, "throttled pods", monitor.ThrottledPodUIDs, nil)
}

// TestMonitorUpdatesIdleWatts starts from an idle power of 50 W, which only an idle sample that is at least 20% lower
// replaces.
func TestMonitorUpdatesIdleWatts(t *testing.T) {
	testCases := map[string]struct {
		sample   device.ClockSample
		expected int32
	}{
		"decrease by 20%": {sample: newSample(300, 0, 40), expected: 40},
		"decrease by 18%": {sample: newSample(300, 0, 41), expected: 50},
		"increase":        {sample: newSample(300, 0, 70), expected: 50},
		"under load":      {sample: newSample(1000, 1, 10), expected: 50},
		"power unknown":   {sample: newSample(300, 0, 0), expected: 50},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			monitor := Monitor{IdleWatts: 50}
			monitor.AddSample(testCase.sample, nil)
			RequireNoError(t, CheckValue("IdleWatts", monitor.IdleWatts, testCase.expected))
		})
	}
}
