// Package drm parses the vendor-independent interfaces of the Linux Direct Rendering Manager: the usage statistics in
// fdinfo files, and the uevents that report a wedged device.
package drm

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/pkg/core/size"
)

// FDInfo holds the usage statistics of one DRM client. The kernel documents the format in
// Documentation/gpu/drm-usage-stats.rst.
type FDInfo struct {
	// Address is the PCI address of the card.
	Address string
	// ClientID is the same for all descriptors that refer to one open file.
	ClientID string
	// VRAM is the resident device memory.
	VRAM size.Bytes
	// SharedVRAM is the device memory in buffers that are shared with other clients.
	SharedVRAM size.Bytes
	// SystemRAM is the resident system memory.
	SystemRAM size.Bytes
	// HasVRAMStats is false if the kernel does not report resident device memory.
	HasVRAMStats bool
	// Engines holds the counters by the driver's name for each engine class.
	Engines map[string]EngineCounters
}

// EngineCounters holds the time that a class of engines has spent on one client.
type EngineCounters struct {
	// Busy is in GPU cycles if Total is set, and in nanoseconds otherwise.
	Busy uint64
	// Total is the elapsed time in GPU cycles. Total is zero on drivers that count nanoseconds, such as i915.
	Total uint64
	// Capacity is the number of engines in the class. Zero means one.
	Capacity uint64
}

// ParseFDInfo parses the content of an fdinfo file. Unknown keys are ignored, and a truncated line is an error. After
// an error, the result holds the fields that precede the invalid line.
func ParseFDInfo(content string) (FDInfo, error) {
	info := FDInfo{Engines: map[string]EngineCounters{}}
	for line := range strings.Lines(content) {
		key, value, ok := strings.Cut(line, ":")
		if !ok || !strings.HasSuffix(line, "\n") {
			return info, fmt.Errorf("fdinfo has a line in an unknown format: %.80q", line)
		}
		if err := info.parseField(key, strings.TrimSpace(value)); err != nil {
			return info, fmt.Errorf("fdinfo has a line in an unknown format: %.80q: %w", line, err)
		}
	}
	return info, nil
}

func (f *FDInfo) parseField(key, value string) error {
	// The xe driver names its memory regions vram and gtt, and i915 names them local and system.
	switch {
	case key == "drm-pdev":
		f.Address = value
	case key == "drm-client-id":
		f.ClientID = value
	case strings.HasPrefix(key, "drm-resident-vram"), strings.HasPrefix(key, "drm-resident-local"):
		f.HasVRAMStats = true
		return addSize(&f.VRAM, value)
	case strings.HasPrefix(key, "drm-shared-vram"), strings.HasPrefix(key, "drm-shared-local"):
		return addSize(&f.SharedVRAM, value)
	case strings.HasPrefix(key, "drm-resident-gtt"), strings.HasPrefix(key, "drm-resident-system"):
		return addSize(&f.SystemRAM, value)
	default:
		return f.parseEngineField(key, value)
	}
	return nil
}

// parseEngineField stores value if key is an engine counter, and ignores any other key.
func (f *FDInfo) parseEngineField(key, value string) error {
	prefix, engine, ok := splitEngineKey(key)
	if !ok {
		return nil
	}
	count, err := strconv.ParseUint(strings.TrimSuffix(value, " ns"), 10, 64)
	if err != nil {
		return err
	}
	counters := f.Engines[engine]
	switch prefix {
	case totalCyclesPrefix:
		counters.Total = count
	case capacityPrefix:
		counters.Capacity = count
	case busyCyclesPrefix, busyTimePrefix:
		counters.Busy = count
	}
	f.Engines[engine] = counters
	return nil
}

// The key of an engine counter is one of these prefixes, followed by the name of the engine class.
const (
	totalCyclesPrefix = "drm-total-cycles-"
	busyCyclesPrefix  = "drm-cycles-"
	capacityPrefix    = "drm-engine-capacity-"
	busyTimePrefix    = "drm-engine-"
)

func splitEngineKey(key string) (prefix, engine string, ok bool) {
	// capacityPrefix starts with busyTimePrefix, so it has to be tested first.
	for _, prefix := range [...]string{totalCyclesPrefix, busyCyclesPrefix, capacityPrefix, busyTimePrefix} {
		if engine, ok := strings.CutPrefix(key, prefix); ok {
			return prefix, engine, true
		}
	}
	return "", "", false
}

// addSize parses value, a number with an optional unit, and adds it to total.
func addSize(total *size.Bytes, value string) error {
	// The limit keeps a number of MiB from overflowing int64.
	const maxBits = 42
	digits, unit, _ := strings.Cut(value, " ")
	number, err := strconv.ParseUint(digits, 10, maxBits)
	if err != nil {
		return err
	}
	switch unit {
	case "":
		*total += size.Bytes(number)
	case "KiB":
		*total += size.Bytes(number) * 1024
	case "MiB":
		*total += size.Bytes(number) * size.Mi
	default:
		return fmt.Errorf("unknown unit %.20q", unit)
	}
	return nil
}
