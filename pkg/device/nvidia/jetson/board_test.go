package jetson

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	testingclock "k8s.io/utils/clock/testing"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
)

// cumulativeCounters are the values of the board's counters at one reading.
type cumulativeCounters struct {
	millisecondsAt510MHz  int
	millisecondsAt1020MHz int
	overCurrentEvents     int
}

func writeCounters(host *fakehost.Host, values cumulativeCounters) {
	// As in the kernel's output, the header has no space before a frequency of 1 GHz or more.
	const transStatFormat = `     From  :   To
           : 5100000001020000000   time(ms)
  510000000:         0         1%10d
*1020000000:         1         0%10d
Total transition : 2
`
	transStat := fmt.Sprintf(transStatFormat, values.millisecondsAt510MHz, values.millisecondsAt1020MHz)
	host.WriteFile(fakehost.JetsonDevfreqDir+"trans_stat", transStat)
	host.WriteFile("sys/class/hwmon/hwmon3/name", "soctherm_oc")
	host.WriteFile("sys/class/hwmon/hwmon3/oc3_throt_en", "1")
	host.WriteFile("sys/class/hwmon/hwmon3/oc3_event_cnt", strconv.Itoa(values.overCurrentEvents))
}

func TestReadClocksUsesCounterDifferences(t *testing.T) {
	initial := cumulativeCounters{millisecondsAt510MHz: 10, millisecondsAt1020MHz: 10, overCurrentEvents: 9000}
	testCases := map[string]struct {
		oneSecondLater cumulativeCounters
		expectedMHz    int
		expectedReason device.ThrottleReason
	}{
		"half of the time at each frequency": {
			oneSecondLater: cumulativeCounters{millisecondsAt510MHz: 510, millisecondsAt1020MHz: 510, overCurrentEvents: 9000},
			expectedMHz:    765,
		},
		"one over-current event": {
			oneSecondLater: cumulativeCounters{millisecondsAt510MHz: 10, millisecondsAt1020MHz: 10, overCurrentEvents: 9001},
			expectedMHz:    1020,
		},
		"many over-current events": {
			oneSecondLater: cumulativeCounters{millisecondsAt510MHz: 10, millisecondsAt1020MHz: 10, overCurrentEvents: 99000},
			expectedMHz:    1020,
			expectedReason: device.ThrottleOverCurrent,
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			host := fakehost.New(t)
			host.SetPowerMode("25W", 1020)
			host.SetJetsonReadings(99, 1020, 20)
			fakeClock := testingclock.NewFakeClock(time.Unix(1000, 0))
			board := NewBoard(host.Root, fakeClock)

			// Events that precede the first reading do not count.
			writeCounters(host, initial)
			first, err := board.ReadClocks(t.Context())
			fixture.RequireNoError(t, err, fixture.CheckValue("the first throttle reason", first.ThrottleReason, ""))

			fakeClock.Step(time.Second)
			writeCounters(host, tc.oneSecondLater)
			second, err := board.ReadClocks(t.Context())
			fixture.RequireNoError(t, err,
				fixture.CheckValue("the GPU frequency", second.GPU.MHz, tc.expectedMHz),
				fixture.CheckValue("the throttle reason", second.ThrottleReason, tc.expectedReason),
			)
		})
	}
}

func TestReadClocksReportsCurrentAlarms(t *testing.T) {
	const powerMonitorDir = "sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1/"
	testCases := map[string]struct {
		alarmAttribute string
		expectedReason device.ThrottleReason
	}{
		"one rail":         {alarmAttribute: "curr1_crit_alarm", expectedReason: device.ThrottlePowerLimit},
		"sum of the rails": {alarmAttribute: "curr4_crit_alarm", expectedReason: device.ThrottlePowerLimit},
		"warning level":    {alarmAttribute: "curr1_max_alarm"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			host := fakehost.New(t)
			host.SetPowerMode("25W", 1020)
			host.WriteFile(powerMonitorDir+tc.alarmAttribute, "1\n")

			sample, err := NewBoard(host.Root, testingclock.NewFakeClock(time.Unix(1000, 0))).ReadClocks(t.Context())
			fixture.RequireNoError(t, err, fixture.CheckValue("the throttle reason", sample.ThrottleReason, tc.expectedReason))
		})
	}
}
