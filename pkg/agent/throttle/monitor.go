package throttle

import (
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/device"
)

const (
	// An episode begins when minThrottledSamples of the last detectionWindow samples are throttled.
	detectionWindow     = 5
	minThrottledSamples = 3

	// An episode ends after minRecoverySamples unthrottled samples. That number doubles, up to maxRecoverySamples, each
	// time that throttling resumes within maxRecoverySamples samples.
	minRecoverySamples = 10
	maxRecoverySamples = 320

	// peakWindow is the number of samples that PeakWatts covers.
	peakWindow = 60

	// maxIdleWattsPercent is the percentage of IdleWatts that a new idle reading must not exceed to replace it.
	// Ignoring smaller decreases avoids endless status updates for an idle card.
	maxIdleWattsPercent = 80
)

// Monitor detects throttling episodes in the samples of one card. The zero value is ready to use. It is not safe for
// concurrent use.
type Monitor struct {
	// Episode is the current episode, or nil. An Episode is not modified after it has begun.
	Episode *Episode
	// ThrottledPodUIDs are the tenants that ran when throttling was last observed. When the tenants change, it is empty
	// until throttling is observed again.
	ThrottledPodUIDs []types.UID
	// IdleWatts is the power usage of the idle card, or 0 until the card has been observed idle.
	IdleWatts  int32
	LastSample device.ClockSample

	// podUIDs are the tenants of the latest sample.
	podUIDs []types.UID
	// history has the samples since the tenants last changed, at most peakWindow.
	history []historyEntry
	// unthrottledCount is the number of unthrottled samples since throttling was last confirmed.
	unthrottledCount int
	// recoverySamples is the value of unthrottledCount that ends the current episode.
	recoverySamples int
}

type historyEntry struct {
	isThrottled bool
	watts       float64
}

// AddSample processes one sample, and reports whether it began an episode. podUIDs are the running tenants, sorted.
func (m *Monitor) AddSample(sample device.ClockSample, podUIDs []types.UID) (hasBegun bool) {
	hasLastTenantStopped := len(m.podUIDs) > 0 && len(podUIDs) == 0
	if !slices.Equal(podUIDs, m.podUIDs) {
		m.podUIDs = podUIDs
		m.history = nil
		m.ThrottledPodUIDs = nil
	}
	m.LastSample = sample
	m.updateIdleWatts(sample)

	detected := Detect(sample)
	m.history = append(takeLast(m.history, peakWindow-1), historyEntry{isThrottled: detected != nil, watts: sample.Watts})
	throttledCount := countThrottled(takeLast(m.history, detectionWindow))
	switch {
	case hasLastTenantStopped && !IsUnderLoad(sample):
		// The episode ends immediately, so that a pod that preempted the tenants does not have to wait.
		m.Episode = nil
	case detected != nil && throttledCount >= minThrottledSamples:
		// Throttling is confirmed.
		hasBegun = m.Episode == nil
		if hasBegun {
			m.beginEpisode(detected)
		}
		m.ThrottledPodUIDs = podUIDs
		m.unthrottledCount = 0
	case detected == nil:
		// An unthrottled sample counts toward the end of the episode.
		if throttledCount == 0 {
			m.ThrottledPodUIDs = nil
		}
		m.unthrottledCount++
		if m.unthrottledCount >= m.recoverySamples {
			m.Episode = nil
		}
	}
	return hasBegun
}

// PeakWatts returns the highest recent power usage since the tenants last changed.
func (m *Monitor) PeakWatts() float64 {
	return findPeakWatts(m.history)
}

// updateIdleWatts sets IdleWatts from a sample without load, if the sample is the first or is significantly lower.
func (m *Monitor) updateIdleWatts(sample device.ClockSample) {
	watts := int32(math.Ceil(sample.Watts))
	if IsUnderLoad(sample) || watts <= 0 {
		return
	}
	if m.IdleWatts == 0 || watts*100 <= m.IdleWatts*maxIdleWattsPercent {
		m.IdleWatts = watts
	}
}

// beginEpisode makes episode the current one, and sets how many unthrottled samples end it. That number doubles if the
// previous episode was recent, so that a card near its limit does not flap.
func (m *Monitor) beginEpisode(episode *Episode) {
	isRecurrence := m.recoverySamples > 0 && m.unthrottledCount <= maxRecoverySamples
	if isRecurrence {
		m.recoverySamples = min(2*m.recoverySamples, maxRecoverySamples)
	} else {
		m.recoverySamples = minRecoverySamples
	}
	episode.Watts = findPeakWatts(takeLast(m.history, detectionWindow))
	m.Episode = episode
}

// takeLast returns the last count entries, or all entries if there are fewer.
func takeLast(entries []historyEntry, count int) []historyEntry {
	return entries[max(0, len(entries)-count):]
}

func countThrottled(entries []historyEntry) int {
	count := 0
	for _, entry := range entries {
		if entry.isThrottled {
			count++
		}
	}
	return count
}

func findPeakWatts(entries []historyEntry) float64 {
	peak := 0.0
	for _, entry := range entries {
		peak = max(peak, entry.watts)
	}
	return peak
}
