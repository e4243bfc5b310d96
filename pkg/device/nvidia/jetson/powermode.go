package jetson

import (
	"regexp"
	"strconv"
	"strings"
)

// maxPowerModeNameLength is the maximum length of Hardware.PowerMode in the API.
const maxPowerModeNameLength = 64

var (
	// activeModePattern captures the mode ID in the status file of nvpmodel.
	activeModePattern = regexp.MustCompile(`pmode:(\d+)`)
	// sectionHeaderPattern captures the type, ID and name in a header such as "< POWER_MODEL ID=1 NAME=25W >".
	sectionHeaderPattern = regexp.MustCompile(`^<\s*(\w+)(?:\s+ID=(\d+)\s+NAME=(\S+?))?\s*(?:>|\s)`)
	// wattsPattern captures the power limit in a mode name such as MODE_30W. Names such as MAXN have none.
	wattsPattern = regexp.MustCompile(`(?:^|_)(\d{1,4})W`)
)

// PowerMode is a power mode of nvpmodel. A value that the mode does not specify is zero.
type PowerMode struct {
	Name string
	// Watts is the power limit.
	Watts int
	// GPUHertz is the maximum frequency of the GPU.
	GPUHertz int64
	// MemoryHertz is the maximum frequency of the memory controller.
	MemoryHertz int64
}

// ParsePowerMode returns the active mode, given the contents of nvpmodel.conf and of nvpmodel's status file. The result
// is the zero value if the mode is not found.
func ParsePowerMode(config, status string) PowerMode {
	activeMode := activeModePattern.FindStringSubmatch(status)
	if activeMode == nil {
		return PowerMode{}
	}
	activeModeID := activeMode[1]

	var mode PowerMode
	isInActiveSection := false
	for line := range strings.Lines(config) {
		line, _, _ = strings.Cut(strings.TrimSpace(line), "#")
		header := sectionHeaderPattern.FindStringSubmatch(line)
		if header == nil {
			if isInActiveSection {
				mode.parseMaxFrequency(line)
			}
			continue
		}
		sectionType := header[1]
		modeID := header[2]
		modeName := header[3]
		isInActiveSection = sectionType == "POWER_MODEL" && isSameModeID(modeID, activeModeID)
		if isInActiveSection {
			mode = newPowerMode(modeName)
		}
	}
	return mode
}

// isSameModeID reports whether two mode IDs are equal, ignoring the leading zeros that the status file has.
func isSameModeID(configID, statusID string) bool {
	return configID != "" && strings.TrimLeft(configID, "0") == strings.TrimLeft(statusID, "0")
}

func newPowerMode(name string) PowerMode {
	mode := PowerMode{Name: name[:min(len(name), maxPowerModeNameLength)]}
	if match := wattsPattern.FindStringSubmatch(mode.Name); match != nil {
		mode.Watts, _ = strconv.Atoi(match[1])
	}
	return mode
}

// parseMaxFrequency applies a line such as "GPU MAX_FREQ 918000000", and ignores any other line.
func (m *PowerMode) parseMaxFrequency(line string) {
	fields := strings.Fields(line)
	if len(fields) != 3 || fields[1] != "MAX_FREQ" {
		return
	}
	hertz, _ := strconv.ParseInt(fields[2], 10, 64)
	// The value -1 means that there is no limit.
	hertz = max(0, hertz)
	switch fields[0] {
	case "GPU":
		m.GPUHertz = hertz
	case "EMC":
		m.MemoryHertz = hertz
	}
}
