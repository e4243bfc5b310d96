package nvidia_test

import (
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

func TestReadClocksDistinguishesBoostRegulationFromThrottling(t *testing.T) {
	const (
		powerCap   = nvml.ClocksEventReasonSwPowerCap
		powerBrake = nvml.ClocksThrottleReasonHwPowerBrakeSlowdown
		thermal    = nvml.ClocksEventReasonSwThermalSlowdown
		slowdown   = nvml.ClocksThrottleReasonHwSlowdown
	)
	stockRTX3090 := nvmlsim.ClockReadings{Current: 1500, Max: 2100}
	testCases := map[string]struct {
		readings nvmlsim.ClockReadings
		reasons  uint64
		expected device.ThrottleReason
	}{
		"stock RTX 3090 at its power limit": {readings: stockRTX3090, reasons: powerCap},
		"RTX 3090 below its base clock": {
			readings: nvmlsim.ClockReadings{Current: 1100, Max: 2100},
			reasons:  powerCap,
			expected: device.ThrottlePowerLimit,
		},
		"low applications clock": {
			readings: nvmlsim.ClockReadings{Current: 900, Max: 1590, DefaultApplications: 585},
			reasons:  powerCap,
		},
		"below a low applications clock": {
			readings: nvmlsim.ClockReadings{Current: 450, Max: 1590, DefaultApplications: 585},
			reasons:  powerCap,
			expected: device.ThrottlePowerLimit,
		},
		"applications clock equal to the maximum": {
			readings: nvmlsim.ClockReadings{Current: 1600, Max: 1980, DefaultApplications: 1980},
			reasons:  powerCap,
		},
		"power brake":       {readings: stockRTX3090, reasons: powerCap | powerBrake, expected: device.ThrottlePowerLimit},
		"temperature limit": {readings: stockRTX3090, reasons: powerCap | thermal, expected: device.ThrottleThermal},
		"hardware slowdown": {readings: stockRTX3090, reasons: powerCap | slowdown, expected: device.ThrottleHardwareSlowdown},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			host := fakehost.New(t)
			host.InstallNVIDIA("", nvmlsim.DriverVersion, 1)
			library := nvmlsim.New(v1alpha1.Hardware{Address: "0000:01:00.0"})
			library.GPUs[0].SetProcesses(nvmlsim.Process{PID: 1, Compute: 100})
			library.GPUs[0].SetClockReadings(tc.readings)
			library.GPUs[0].SetThrottleReasons(tc.reasons)
			card, _ := findOnlyCard(t, host, library)

			sample, err := card.(device.ClockReader).ReadClocks(t.Context())
			fixture.RequireNoError(t, err, fixture.CheckValue("ThrottleReason", sample.ThrottleReason, tc.expected))
		})
	}
}
