package jetson

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/pkg/device/linux/sysfs"
)

var (
	// gpuDevfreqPattern matches the devfreq directory of the GPU, whose name depends on the Jetson generation.
	gpuDevfreqPattern = regexp.MustCompile(`/([0-9a-f]+\.(gpu|ga10b|gv11b|gp10b|gb10b)|gpu-gpc-0)$`)
	// transStatRowPattern captures the frequency in Hz and the columns of a row of trans_stat. The header is not parsed,
	// because its columns have no separator from 1 GHz upward.
	transStatRowPattern = regexp.MustCompile(`(?m)^[* ] *(\d{1,12}):([ \d]+)$`)
)

func (b *Board) findGPUGovernor() (sysfs.Governor, error) {
	for _, dir := range b.hostRoot.Glob("sys/class/devfreq/*") {
		if gpuDevfreqPattern.MatchString(string(dir)) {
			return sysfs.Governor{Dir: dir, MinAttribute: "min_freq", MaxAttribute: "max_freq"}, nil
		}
	}
	return sysfs.Governor{}, errors.New("the GPU has no devfreq governor")
}

// findMaxHertz returns the highest available frequency that mode allows. max_freq is only a fallback, because
// throttling lowers it.
func findMaxHertz(governor sysfs.Governor, mode PowerMode) int64 {
	if mode.Name == "" {
		// The limit of an unknown power mode cannot be distinguished from throttling.
		return governor.ReadMax()
	}
	var highestHertz int64
	for field := range strings.FieldsSeq(governor.ReadString("available_frequencies")) {
		hertz, _ := strconv.ParseInt(field, 10, 64)
		if mode.GPUHertz == 0 || hertz <= mode.GPUHertz {
			highestHertz = max(highestHertz, hertz)
		}
	}
	return cmp.Or(highestHertz, mode.GPUHertz, governor.ReadMax())
}

// residency maps a frequency in Hz to the cumulative time at that frequency in milliseconds.
type residency map[int64]int64

// parseResidency parses the content of the devfreq attribute trans_stat. Each row has one transition count per frequency,
// and then the time. The columns are located by their width, because a value of 10 digits leaves no separator.
func parseResidency(transStat string) residency {
	const columnWidth = 10
	rows := transStatRowPattern.FindAllStringSubmatch(transStat, -1)
	timeOffset := len(rows) * columnWidth
	result := residency{}
	for _, row := range rows {
		// The pattern accepts only a frequency that fits in an int64.
		hertz, _ := strconv.ParseInt(row[1], 10, 64)
		columns := row[2]
		timeColumn := columns[min(timeOffset, len(columns)):]
		milliseconds, err := strconv.ParseInt(strings.TrimSpace(timeColumn), 10, 64)
		if err == nil {
			result[hertz] = milliseconds
		}
	}
	return result
}

// computeMeanHertz returns the time-weighted mean frequency between two readings, or 0 if no time was recorded. Unlike
// the current frequency, the mean reflects short drops between the readings.
func computeMeanHertz(previous, current residency) int64 {
	var weightedSum float64
	var totalMilliseconds float64
	for hertz, milliseconds := range current {
		previousMilliseconds, ok := previous[hertz]
		if !ok || milliseconds <= previousMilliseconds {
			continue
		}
		elapsedMilliseconds := float64(milliseconds - previousMilliseconds)
		weightedSum += float64(hertz) * elapsedMilliseconds
		totalMilliseconds += elapsedMilliseconds
	}
	if totalMilliseconds == 0 {
		return 0
	}
	return int64(weightedSum / totalMilliseconds)
}
