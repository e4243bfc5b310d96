package usage

import (
	"slices"
	"time"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
)

// attributePower returns the share of the card's power usage above idle for each of sample.Containers, or nil if the
// shares are unknown. No driver measures power by process, so the total is divided in proportion to load. If the driver
// reports no load, only the share of the card's sole user is known.
func attributePower(sample *model.UsageSample) []float64 {
	if sample.Power.Watts <= 0 {
		return nil
	}
	// The weights of the containers come first, followed by those of the host's processes.
	weights := make([]float64, 0, len(sample.Containers)+len(sample.Processes))
	isLoadKnown := true
	addWeight := func(load *device.Load) {
		if load == nil {
			isLoadKnown = false
			weights = append(weights, 1)
			return
		}
		weights = append(weights, slices.Max(load[:]))
	}
	for index := range sample.Containers {
		addWeight(sample.Containers[index].Load)
	}
	for _, process := range sample.Processes {
		addWeight(process.Load)
	}
	if !isLoadKnown && len(weights) > 1 {
		return nil
	}

	totalWeight := 0.0
	for _, weight := range weights {
		totalWeight += weight
	}
	shares := make([]float64, len(sample.Containers))
	if totalWeight > 0 {
		for index := range shares {
			shares[index] = max(0, sample.Power.Watts-sample.Power.IdleWatts) * weights[index] / totalWeight
		}
	}
	return shares
}

// powerHistory has the recent power shares of one container.
type powerHistory struct {
	// isKnown is false if the latest sample had no share.
	isKnown      bool
	latestWatts  float64
	averageWatts float64
	sampledAt    time.Time
	knownSince   time.Time
}

// addShare records the share at now, and returns the power usage that has lasted for two samples. The card's power is
// read one sample before its load, so a single share may belong to a container that has just stopped.
func (h *powerHistory) addShare(watts float64, now time.Time) (sustainedWatts float64) {
	if !h.isKnown {
		*h = powerHistory{isKnown: true, latestWatts: watts, averageWatts: watts, sampledAt: now, knownSince: now}
		return 0
	}
	weight := computeAveragingWeight(min(now.Sub(h.sampledAt), maxSampleGap), now.Sub(h.knownSince))
	sustainedWatts = min(h.latestWatts, watts)
	h.averageWatts += weight * (watts - h.averageWatts)
	h.latestWatts = watts
	h.sampledAt = now
	return sustainedWatts
}
