package usage

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

const (
	// peakRetention is how long peaks are kept. A controller that is unavailable for less than this misses no peak.
	peakRetention = 24 * time.Hour
	// maxSampleGap is the most time that one sample accounts for. The load during the rest of a longer gap is unknown.
	maxSampleGap = 5 * time.Second
	// minBusyLoad is the engine load from which a container counts as busy.
	minBusyLoad = 0.05
	// loadAveragingPeriod is the period over which the published load is averaged.
	loadAveragingPeriod = time.Minute

	// atCapPercent is the percentage of its budget from which a container counts as having reached its cap.
	atCapPercent = 99
	// minSpillingVRAMPercent is the percentage of its cap that a container must use for new system RAM to be confirmed
	// as spill. It is below atCapPercent, because a buffer that does not fit is moved as a whole.
	minSpillingVRAMPercent = 95
	// minClippingSpillPercent is the percentage of its budget that a container must spill to count as clipped.
	minClippingSpillPercent = 1
	// budgetOverrunPercent is the percentage by which a container may exceed its budget before it counts as having no
	// effective cap.
	budgetOverrunPercent = 2
)

// Record is the usage history of one container, across its restarts.
type Record struct {
	// UsageReading is the latest reading.
	model.UsageReading
	// EngineTime is the total time that each device.Engine has spent on the container.
	EngineTime [len(device.Load{})]time.Duration

	firstSeenAt time.Time
	lastSeenAt  time.Time
	// busyTime is the total time with a load of at least minBusyLoad.
	busyTime    time.Duration
	averageLoad device.Load
	hasLoad     bool
	hourlyPeaks []hourlyPeak
	power       powerHistory

	// The remaining fields are reset when the container restarts.

	// baselineRAM is the system RAM that the container uses for purposes other than spill.
	baselineRAM size.Bytes
	// confirmedSpill is the part of Spill that was added while the container was seen at its cap.
	confirmedSpill size.Bytes
	fill           fillDetector
	// poolFill recognizes a program that fills its memory pool, which may be far below a small budget.
	poolFill fillDetector
}

type hourlyPeak struct {
	start time.Time
	peak  size.Bytes
	watts int32
	// isClipped is true if the cap limited the container during the hour, so that its demand may exceed peak.
	isClipped bool
}

// Peak returns the container's highest sum of VRAM and spill during the last peakRetention.
func (r *Record) Peak() size.Bytes {
	var peak size.Bytes
	for _, hour := range r.hourlyPeaks {
		peak = max(peak, hour.peak)
	}
	return peak
}

// findPeakWatts returns the container's highest share of the card's power usage during the last peakRetention.
func (r *Record) findPeakWatts() int32 {
	var peak int32
	for _, hour := range r.hourlyPeaks {
		peak = max(peak, hour.watts)
	}
	return peak
}

// addPowerShare records the container's share of the card's power usage. It must follow addReading for the same sample.
func (r *Record) addPowerShare(watts float64, now time.Time) {
	currentHour := &r.hourlyPeaks[len(r.hourlyPeaks)-1]
	currentHour.watts = max(currentHour.watts, roundWatts(r.power.addShare(watts, now)))
}

// addReading updates the record from a reading taken at now, on a card that has cardVRAM bytes.
func (r *Record) addReading(reading model.UsageReading, now time.Time, cardVRAM size.Bytes) {
	elapsed := min(now.Sub(r.lastSeenAt), maxSampleGap)
	isFirstReading := r.fill.startedAt.IsZero()
	if isFirstReading || reading.ContainerID != r.ContainerID {
		r.resetForNewContainer(reading, now)
	}
	// An increase of the kernel's peak reveals usage between two samples.
	peakVRAM := reading.VRAM
	if reading.KernelPeak > r.KernelPeak {
		peakVRAM = max(peakVRAM, reading.KernelPeak)
	}
	previous := r.UsageReading
	r.UsageReading = reading
	r.lastSeenAt = now

	r.updateLoad(elapsed)
	r.updateSpill()
	r.updateConfirmedSpill(r.SystemRAM-previous.SystemRAM, max(previous.VRAM, peakVRAM))
	limit := r.computeEffectiveLimit(cardVRAM)
	r.fill.addSample(r.VRAM, computeLimitThresholds(limit), now)
	r.poolFill.addSample(r.VRAM, computePoolThresholds(limit), now)
	r.updateHourlyPeak(peakVRAM, now)
}

func (r *Record) resetForNewContainer(reading model.UsageReading, now time.Time) {
	r.UsageReading = reading
	r.KernelPeak = 0
	r.confirmedSpill = 0
	r.fill = fillDetector{startedAt: now}
	r.poolFill = fillDetector{startedAt: now}
	r.baselineRAM = reading.SystemRAM
	if isAtCap(reading.VRAM, reading.Budget) {
		// The container was already at its cap when first sampled, so all of its system RAM may be spill.
		r.baselineRAM = 0
	}
}

// updateLoad adds the latest load, which applied for elapsed, to the engine times, the moving average and the busy
// time.
func (r *Record) updateLoad(elapsed time.Duration) {
	if r.Load == nil {
		return
	}
	r.hasLoad = true
	weight := computeAveragingWeight(elapsed, r.lastSeenAt.Sub(r.firstSeenAt))
	for engine, load := range r.Load {
		r.EngineTime[engine] += time.Duration(load * float64(elapsed))
		r.averageLoad[engine] += weight * (load - r.averageLoad[engine])
	}
	// The copy engine is left out, because loading a model does not show that the model is used.
	if max(r.Load[device.EngineCompute], r.Load[device.EngineRender], r.Load[device.EngineMedia]) >= minBusyLoad {
		r.busyTime += elapsed
	}
}

// computeAveragingWeight returns the weight in a moving average of a value that applied for elapsed. During the first
// loadAveragingPeriod, the average covers the whole history.
func computeAveragingWeight(elapsed, historyLength time.Duration) float64 {
	period := min(historyLength, loadAveragingPeriod)
	if period <= 0 {
		return 1
	}
	return min(1, float64(elapsed)/float64(period))
}

// updateSpill counts growth of system RAM as spill only if that memory would not have fit under the kernel's cap. Any
// other change moves the baseline.
func (r *Record) updateSpill() {
	growth := r.SystemRAM - r.baselineRAM
	if r.Cap == v1alpha1.CapKernel && growth > 0 && r.VRAM+growth > r.Budget {
		r.Spill = growth
		return
	}
	r.Spill = 0
	r.baselineRAM = r.SystemRAM
}

// updateConfirmedSpill applies ramChange, the change of system RAM since the previous sample. peakVRAM is the highest
// usage in that interval. The driver reports a host buffer and a spilled buffer alike, so growth counts only at the cap.
func (r *Record) updateConfirmedSpill(ramChange, peakVRAM size.Bytes) {
	hasReachedCap := peakVRAM*100 >= r.findMaxCap()*minSpillingVRAMPercent
	if hasReachedCap || ramChange < 0 {
		r.confirmedSpill += ramChange
	}
	r.confirmedSpill = max(0, min(r.confirmedSpill, r.Spill))
}

// findMaxCap returns the cap that the container cannot outgrow. The current cap of a burstable container stays just
// above its usage, so usage near that cap shows nothing about the program.
func (r *Record) findMaxCap() size.Bytes {
	return max(r.Budget, r.BurstLimit)
}

// computeEffectiveLimit returns the amount of VRAM that the container would fill if it allocated all that it can.
func (r *Record) computeEffectiveLimit(cardVRAM size.Bytes) size.Bytes {
	limit := cmp.Or(r.findMaxCap(), cardVRAM)
	if isAboveLimit(r.VRAM, limit) {
		return cardVRAM
	}
	return limit
}

// updateHourlyPeak raises the peak of the hour that contains now, and marks that hour if the cap limited the container.
// When a new hour starts, peaks older than peakRetention are deleted.
func (r *Record) updateHourlyPeak(peakVRAM size.Bytes, now time.Time) {
	hourStart := now.Truncate(time.Hour)
	if len(r.hourlyPeaks) == 0 || !r.hourlyPeaks[len(r.hourlyPeaks)-1].start.Equal(hourStart) {
		r.hourlyPeaks = slices.DeleteFunc(r.hourlyPeaks, func(hour hourlyPeak) bool { return now.Sub(hour.start) > peakRetention })
		r.hourlyPeaks = append(r.hourlyPeaks, hourlyPeak{start: hourStart})
	}
	current := &r.hourlyPeaks[len(r.hourlyPeaks)-1]
	current.peak = max(current.peak, peakVRAM, r.VRAM+r.Spill)

	// A container that fills any limit by design is not clipped by reaching it.
	hasReachedCap := r.Cap != "" && isAtCap(peakVRAM, r.findMaxCap()) && !r.fill.isFull
	if hasReachedCap || r.Spill > r.Budget*minClippingSpillPercent/100 {
		current.isClipped = true
	}
}

func isAboveLimit(vram, limit size.Bytes) bool {
	return vram > limit+limit*budgetOverrunPercent/100
}

func isAtCap(vram, budget size.Bytes) bool {
	return vram*100 >= budget*atCapPercent
}

// clearCurrentUsage records that the container no longer uses the card. The history is kept.
func (r *Record) clearCurrentUsage() {
	r.VRAM = 0
	r.Spill = 0
	r.Load = nil
	r.averageLoad = device.Load{}
	r.power = powerHistory{}
}

func (r *Record) computePressure() v1alpha1.Pressure {
	switch {
	case slices.ContainsFunc(r.hourlyPeaks, func(hour hourlyPeak) bool { return hour.isClipped }):
		return v1alpha1.PressureClipped
	case r.fill.isFull || r.poolFill.isFull:
		return v1alpha1.PressureFull
	default:
		return ""
	}
}

func (r *Record) buildContainerUsage() v1alpha1.ContainerUsage {
	usage := v1alpha1.ContainerUsage{
		PodUID:      r.PodUID,
		Namespace:   r.Pod.Namespace,
		Pod:         r.Pod.Name,
		Container:   r.Container,
		Ungranted:   r.Budget == 0,
		VRAM:        r.VRAM.Quantity(),
		Spill:       r.Spill.Quantity(),
		Peak:        r.Peak().Quantity(),
		Pressure:    r.computePressure(),
		BusySeconds: int64(math.Ceil(r.busyTime.Seconds())),
		PeakWatts:   r.findPeakWatts(),
	}
	if r.power.isKnown {
		usage.Watts = new(roundWatts(r.power.averageWatts))
	}
	if r.hasLoad {
		usage.Load = &v1alpha1.EngineLoad{
			Compute: toPercent(r.averageLoad[device.EngineCompute]),
			Render:  toPercent(r.averageLoad[device.EngineRender]),
			Media:   toPercent(r.averageLoad[device.EngineMedia]),
			Copy:    toPercent(r.averageLoad[device.EngineCopy]),
		}
	}
	return usage
}

func roundWatts(watts float64) int32 {
	return int32(math.Round(watts))
}

func toPercent(fraction float64) int32 {
	return int32(math.Round(100 * fraction))
}
