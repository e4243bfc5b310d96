package usage

import (
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

// The rate limits of status updates for one card.
const (
	urgentUpdateInterval  = 5 * time.Second
	urgentUpdateBurst     = 10
	routineUpdateInterval = 2 * time.Minute
	routineUpdateBurst    = 6
)

// The thresholds above which a change is material.
const (
	// minSizeChange applies to every comparison of sizes, in addition to its percentage.
	minSizeChange = 16 * size.Mi
	// minUngrantedIncrease is an increase of ungranted VRAM that is urgent regardless of its percentage.
	minUngrantedIncrease = 128 * size.Mi
	// minLoadChange is the change of an engine's average load, on a scale from 0 to 1.
	minLoadChange = 0.25

	// The percentages by which each size must change. See differsByPercent.
	urgentUngrantedPercent = 10
	urgentPeakPercent      = 1
	urgentChargePercent    = 1
	routineUsagePercent    = 10
	routinePeakPercent     = 5

	// The peak of a container's power usage must grow by more than this percentage.
	routinePeakWattsPercent = 10

	// The power usage of a card that no container uses must change by more than both of these.
	minCardWattsChange      = 5
	routineCardWattsPercent = 50

	// A growth of the busy time by busyTimeFactor is material until it reaches sufficientBusyTime, which is more than
	// any recommendation requires.
	busyTimeFactor     = 4
	sufficientBusyTime = time.Hour
)

// publisher decides when a card's usage has changed enough to justify a status update. An urgent change affects the
// card's free VRAM or a recommendation. A routine change is only informational, and has a lower rate limit.
type publisher struct {
	// usage is the published usage, or nil. The next three fields describe the tracker at the time of its publication.
	usage         *v1alpha1.Usage
	summaries     map[model.ContainerKey]recordSummary
	pids          sets.Set[int32]
	ungrantedVRAM size.Bytes

	urgentLimiter  *rate.Limiter
	routineLimiter *rate.Limiter
	// hasPendingChange is true while a rate limit delays a material change.
	hasPendingChange bool
}

// recordSummary has the values of a Record that are compared between samples.
type recordSummary struct {
	vram        size.Bytes
	spill       size.Bytes
	peak        size.Bytes
	pressure    v1alpha1.Pressure
	busyTime    time.Duration
	averageLoad device.Load
	peakWatts   int32
}

func summarizeRecord(record *Record) recordSummary {
	return recordSummary{
		vram:        record.VRAM,
		spill:       record.Spill,
		peak:        record.Peak(),
		pressure:    record.computePressure(),
		busyTime:    record.busyTime,
		averageLoad: record.averageLoad,
		peakWatts:   record.findPeakWatts(),
	}
}

// publishIfMaterial publishes the usage of tracker if it has changed materially and the rate limit allows an update.
// The first sample is always published. The result is true if the usage was published.
func (p *publisher) publishIfMaterial(tracker *Tracker) bool {
	if p.usage == nil {
		p.urgentLimiter = rate.NewLimiter(rate.Every(urgentUpdateInterval), urgentUpdateBurst)
		p.routineLimiter = rate.NewLimiter(rate.Every(routineUpdateInterval), routineUpdateBurst)
		p.publish(tracker)
		return true
	}

	var limiter *rate.Limiter
	switch {
	case p.hasUrgentChange(tracker):
		limiter = p.urgentLimiter
	case p.hasRoutineChange(tracker):
		limiter = p.routineLimiter
	default:
		p.hasPendingChange = false
		return false
	}
	isAllowed := limiter.AllowN(tracker.sampledAt, 1)
	if isAllowed {
		p.publish(tracker)
	}
	p.hasPendingChange = !isAllowed
	return isAllowed
}

func (p *publisher) publish(tracker *Tracker) {
	p.usage = tracker.BuildLatestUsage()
	p.ungrantedVRAM = tracker.ungrantedVRAM
	p.summaries = map[model.ContainerKey]recordSummary{}
	for key, record := range tracker.records {
		p.summaries[key] = summarizeRecord(record)
	}
	p.pids = sets.New[int32]()
	for _, process := range tracker.processes {
		p.pids.Insert(process.PID)
	}
}

func (p *publisher) hasUrgentChange(tracker *Tracker) bool {
	hasUngrantedChanged := differsByPercent(p.ungrantedVRAM, tracker.ungrantedVRAM, urgentUngrantedPercent)
	if hasUngrantedChanged || tracker.ungrantedVRAM > p.ungrantedVRAM+minUngrantedIncrease {
		return true
	}
	for key, record := range tracker.records {
		published, exists := p.summaries[key]
		if !exists || isUrgentChange(published, summarizeRecord(record), record.Guaranteed) {
			return true
		}
	}
	return false
}

func (p *publisher) hasRoutineChange(tracker *Tracker) bool {
	if len(p.summaries) != len(tracker.records) || len(p.pids) != len(tracker.processes) {
		return true
	}
	if !slices.Equal(p.usage.Idle, tracker.listIdleContainers()) || p.hasCardPowerChanged(tracker) {
		return true
	}
	for _, process := range tracker.processes {
		if !p.pids.Has(process.PID) {
			return true
		}
	}
	for key, record := range tracker.records {
		if isRoutineChange(p.summaries[key], summarizeRecord(record)) {
			return true
		}
	}
	return false
}

// hasCardPowerChanged reports whether the card's power usage has become known or unknown, or has changed while no
// container uses the card. Otherwise, a change of a container's load publishes it.
func (p *publisher) hasCardPowerChanged(tracker *Tracker) bool {
	published := p.usage.Watts
	current := roundWatts(tracker.power.Watts)
	if (published == 0) != (current == 0) {
		return true
	}
	larger := max(published, current)
	return !tracker.hasContainers && larger-min(published, current) > max(minCardWattsChange, larger*routineCardWattsPercent/100)
}

func isUrgentChange(published, current recordSummary, budget size.Bytes) bool {
	hasPeakGrown := current.peak > published.peak && differsByPercent(published.peak, current.peak, urgentPeakPercent)
	hasStartedOrStopped := (published.vram == 0) != (current.vram == 0)
	isFirstLoad := published.busyTime == 0 && current.busyTime > 0
	// The scheduler charges a container the larger of its usage and its budget.
	hasChargeChanged := budget > 0 &&
		differsByPercent(max(published.vram, budget), max(current.vram, budget), urgentChargePercent)
	return published.pressure != current.pressure || hasPeakGrown || hasStartedOrStopped || isFirstLoad || hasChargeChanged
}

func isRoutineChange(published, current recordSummary) bool {
	if differsByPercent(published.vram, current.vram, routineUsagePercent) ||
		differsByPercent(published.spill, current.spill, routineUsagePercent) ||
		differsByPercent(published.peak, current.peak, routinePeakPercent) {
		return true
	}
	if published.busyTime < sufficientBusyTime && current.busyTime > busyTimeFactor*published.busyTime {
		return true
	}
	if (current.peakWatts-published.peakWatts)*100 > published.peakWatts*routinePeakWattsPercent {
		return true
	}
	for engine := range current.averageLoad {
		if math.Abs(current.averageLoad[engine]-published.averageLoad[engine]) > minLoadChange {
			return true
		}
	}
	return false
}

// differsByPercent reports whether exactly one of a and b is 0, or they differ by more than both minSizeChange and
// percent of the larger.
func differsByPercent(a, b size.Bytes, percent int) bool {
	if (a == 0) != (b == 0) {
		return true
	}
	larger := max(a, b)
	return larger-min(a, b) > max(minSizeChange, larger*size.Bytes(percent)/100)
}
