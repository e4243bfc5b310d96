package workload

import (
	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// ComputePeakVRAM returns the highest daily peak in history. It returns 0 if the container was never measured under
// load, because idle usage does not show how much VRAM the container needs.
func ComputePeakVRAM(history *v1alpha1.History) size.Bytes {
	if history.BusySeconds == 0 {
		return 0
	}
	var peak size.Bytes
	for index := range history.Days {
		peak = max(peak, size.FromQuantity(&history.Days[index].Peak))
	}
	return peak
}

// HasEnoughHistory reports whether a WorkingSet's current history is long enough to base a recommendation on.
func HasEnoughHistory(status *v1alpha1.WorkingSetStatus) bool {
	return status.Confidence == v1alpha1.ConfidenceMedium || status.Confidence == v1alpha1.ConfidenceHigh
}

// ComputeLastKnownNeed returns the minimum budget for a new pod whose usual budget fits no card, or 0 if it is
// unknown. The minimum is the measured peak. Until HasEnoughHistory, it is at least the peak of status.Prior,
// which is the history of the container's previous revision.
func ComputeLastKnownNeed(status *v1alpha1.WorkingSetStatus) size.Bytes {
	peak := ComputePeakVRAM(&status.History)
	if status.Prior != nil && !HasEnoughHistory(status) {
		peak = max(peak, ComputePeakVRAM(status.Prior))
	}
	return peak.CeilMi()
}
