package jetson

import (
	"cmp"
	"fmt"
)

const (
	// hwmonChannelCount is the number of channels of an INA3221 power monitor, and of the over-current monitor.
	hwmonChannelCount = 3
	// summationChannel is the current channel in which an INA3221 adds up its other channels.
	summationChannel = 4
)

// countOverCurrentEvents returns the cumulative event count of the over-current channels that have throttling enabled.
func (b *Board) countOverCurrentEvents() int64 {
	var total int64
	for _, dir := range b.hostRoot.Glob("sys/class/hwmon/hwmon*") {
		if dir.ReadString("name") != "soctherm_oc" {
			continue
		}
		for channel := 1; channel <= hwmonChannelCount; channel++ {
			if dir.ReadInt(fmt.Sprintf("oc%d_throt_en", channel)) != 0 {
				total += dir.ReadInt(fmt.Sprintf("oc%d_event_cnt", channel))
			}
		}
	}
	return total
}

// readPowerRails returns the power usage of the board, and whether any rail, or the sum of the rails of a
// monitor, has exceeded its critical current.
func (b *Board) readPowerRails() (watts float64, hasCurrentAlarm bool) {
	milliwattsByRail := map[string]int64{}
	for _, dir := range b.hostRoot.Glob("sys/bus/i2c/drivers/ina*/*/hwmon/hwmon*") {
		for channel := 1; channel <= hwmonChannelCount; channel++ {
			rail := dir.ReadString(fmt.Sprintf("in%d_label", channel))
			millivolts := dir.ReadInt(fmt.Sprintf("in%d_input", channel))
			milliamperes := dir.ReadInt(fmt.Sprintf("curr%d_input", channel))
			milliwattsByRail[rail] = millivolts * milliamperes / 1000
		}
		for channel := 1; channel <= summationChannel; channel++ {
			if dir.ReadInt(fmt.Sprintf("curr%d_crit_alarm", channel)) != 0 {
				hasCurrentAlarm = true
			}
		}
	}
	return computeBoardWatts(milliwattsByRail), hasCurrentAlarm
}

// computeBoardWatts returns the power of the input rail, whose name depends on the board. On a board without an input
// rail, such as an AGX Orin, it returns the sum of the rails that supply the components.
func computeBoardWatts(milliwattsByRail map[string]int64) float64 {
	milliwatts := cmp.Or(milliwattsByRail["VDD_IN"], milliwattsByRail["VIN"], milliwattsByRail["POM_5V_IN"])
	if milliwatts == 0 {
		for _, rail := range []string{"VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0", "VDD_GPU", "VDD_CPU_SOC_MSS"} {
			milliwatts += milliwattsByRail[rail]
		}
	}
	return float64(milliwatts) / 1000
}
