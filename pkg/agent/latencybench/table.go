package latencybench

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"time"
)

const (
	// rowFormat has fixed column widths, because each row is printed as soon as its trial ends.
	rowFormat        = "%-14s %-10s %-7s %-7s %-9s %-9s %-14s %-6s %s\n"
	latencyPrecision = 100 * time.Microsecond
	unknownValue     = "?"
)

func printHeader(out io.Writer, gpuUUID string, period time.Duration) error {
	if _, err := fmt.Fprintf(out, "%s: a frame every %s, the same work in every trial\n\n", gpuUUID, period); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, rowFormat,
		"SHARING", "BACKGROUND", "FRAMES", "LATE", "MEDIAN", "WORST", "LOWEST-MHZ", "WATTS", "THROTTLE")
	return err
}

func printResult(out io.Writer, sharing string, backgroundPercent int, result Result) error {
	frequency := unknownValue
	if result.LowestMHz > 0 {
		frequency = fmt.Sprintf("%d/%d", result.LowestMHz, result.MaxMHz)
	}
	watts := unknownValue
	if result.PeakWatts > 0 {
		watts = fmt.Sprintf("%.1f", result.PeakWatts)
	}
	latePercent := 100 * float64(result.LateCount) / float64(result.FrameCount)
	_, err := fmt.Fprintf(out, rowFormat,
		sharing,
		fmt.Sprintf("%d%%", backgroundPercent),
		strconv.Itoa(result.FrameCount),
		fmt.Sprintf("%.1f%%", latePercent),
		result.MedianLatency.Round(latencyPrecision),
		result.MaxLatency.Round(latencyPrecision),
		frequency,
		watts,
		cmp.Or(result.ThrottleReason, "-"),
	)
	return err
}
