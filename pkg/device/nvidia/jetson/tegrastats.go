package jetson

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/berth-sh/berth/pkg/device"
)

var (
	// sampleLinePattern distinguishes the output of tegrastats from other lines of a log.
	sampleLinePattern = regexp.MustCompile(`\bRAM \d+/\d+MB`)
	// clockFieldPattern captures the clock domain, percent and MHz of a field such as "GR3D_FREQ 12%@[612]".
	clockFieldPattern = regexp.MustCompile(`\b(GR3D|EMC)_FREQ (?:(\d{1,3})%)?(?:@\[?(\d{1,5}))?`)
	// railFieldPattern captures the rail and milliwatts of a field such as "VDD_IN 5000mW/4000mW".
	railFieldPattern = regexp.MustCompile(`\b([A-Z][A-Z0-9_]+) (\d{1,7})(?:mW)?/\d`)
)

// ParseTegrastats returns the samples in a tegrastats log. A log does not record maximum frequencies, so MaxMHz is the
// highest frequency in the log.
func ParseTegrastats(log io.Reader) ([]device.ClockSample, error) {
	var samples []device.ClockSample
	maxGPUMHz := 0
	maxMemoryMHz := 0
	// A log that was saved on Windows may be in UTF-16.
	scanner := bufio.NewScanner(transform.NewReader(log, unicode.BOMOverride(transform.Nop)))
	for scanner.Scan() {
		line := scanner.Text()
		if !sampleLinePattern.MatchString(line) {
			continue
		}
		sample := parseSample(line)
		samples = append(samples, sample)
		maxGPUMHz = max(maxGPUMHz, sample.GPU.MHz)
		maxMemoryMHz = max(maxMemoryMHz, sample.Memory.MHz)
	}
	if err := scanner.Err(); err != nil {
		return nil, fmt.Errorf("reading the log: %w", err)
	}
	if len(samples) == 0 {
		return nil, errors.New("the log has no line of tegrastats, such as `RAM 974/7546MB ... GR3D_FREQ 12%@[612]`")
	}
	if maxGPUMHz == 0 {
		return nil, errors.New("the log has no GPU clock; run tegrastats as root")
	}
	for i := range samples {
		samples[i].GPU.MaxMHz = maxGPUMHz
		samples[i].Memory.MaxMHz = maxMemoryMHz
	}
	return samples, nil
}

// parseSample parses one line of tegrastats. A value that the line lacks is zero.
func parseSample(line string) device.ClockSample {
	var sample device.ClockSample
	for _, field := range clockFieldPattern.FindAllStringSubmatch(line, -1) {
		percent, _ := strconv.Atoi(field[2])
		mhz, _ := strconv.Atoi(field[3])
		frequency := device.Frequency{MHz: mhz, Load: min(1, float64(percent)/100)}
		if field[1] == "GR3D" {
			sample.GPU = frequency
		} else {
			sample.Memory = frequency
		}
	}
	milliwattsByRail := map[string]int64{}
	for _, field := range railFieldPattern.FindAllStringSubmatch(line, -1) {
		milliwattsByRail[field[1]], _ = strconv.ParseInt(field[2], 10, 64)
	}
	sample.Watts = computeBoardWatts(milliwattsByRail)
	return sample
}
