package recommender_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/agent/usage"
	"github.com/berth-sh/berth/pkg/core/burst"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/recommender"
)

const (
	// swapperMinimum is the berth.sh/vram-min of a model swapper that is burstable.
	swapperMinimum = size.Gi
	// sampleIntervalMinutes is how often the usage tracker is given a sample that can raise no peak.
	sampleIntervalMinutes = 10
)

// limitRange is the range of the ratio of a workload's limit to its true peak.
type limitRange struct {
	low  float64
	high float64
}

// simulatedTenant is one service, with the state that the agent and the controller keep about it.
type simulatedTenant struct {
	name string
	// isSwapper means that the tenant loads a model in one allocation, which leaves no trace if it is denied. Any other
	// tenant allocates up to its cap.
	isSwapper   bool
	isBurstable bool
	limit       size.Bytes
	// demands and isBusy are indexed by the minutes since admittedMinute.
	demands        []size.Bytes
	isBusy         []bool
	admittedMinute int

	card   *simulatedCard
	budget size.Bytes
	used   size.Bytes
	// isDenied is true from a denied allocation until the demand is met.
	isDenied bool
	// hasRestarted is true once the tenant has been restarted for its budget.
	hasRestarted bool
	burstDemand  burst.Demand

	tracker      usage.Tracker
	trackedPeak  size.Bytes
	busyDuration time.Duration
	// observation is the agent's latest report.
	observation recommender.Observation
	workingSet  v1alpha1.WorkingSetStatus
}

// newSimulatedTenant returns the tenant at index in the queue of seed. The result does not depend on the policy.
func newSimulatedTenant(seed uint64, index int, limits limitRange, minuteCount int) *simulatedTenant {
	const swapperKind = 3
	kinds := []func(*rand.Rand) simulatedWorkload{newSteadyWorkload, newBurstyWorkload, newDiurnalWorkload, newOnDemandWorkload}
	random := rand.New(rand.NewPCG(seed, uint64(index)))
	kind := random.IntN(len(kinds))
	limitFactor := drawUniform(random, limits.low, limits.high)
	getDemand := kinds[kind](random)

	tenant := &simulatedTenant{name: fmt.Sprint("tenant-", index), isSwapper: kind == swapperKind}
	for minute := range minuteCount {
		demandGiB, isBusy := getDemand(minute, 0)
		tenant.demands = append(tenant.demands, size.Bytes(demandGiB*bytesPerGiB))
		tenant.isBusy = append(tenant.isBusy, isBusy)
	}
	tenant.limit = size.Bytes(float64(slices.Max(tenant.demands)) * limitFactor).CeilMi()
	return tenant
}

func toSimulatedTime(minute int) time.Time {
	return time.Unix(int64(minute)*60, 0)
}

// getDeclaredBudget returns what the tenant is admitted on.
func (t *simulatedTenant) getDeclaredBudget() size.Bytes {
	if t.isBurstable {
		return swapperMinimum
	}
	return t.limit
}

// admit starts the tenant's demand and its history at minute.
func (t *simulatedTenant) admit(card *simulatedCard, minute int) {
	t.admittedMinute = minute
	t.workingSet.History.Since = metav1.NewTime(toSimulatedTime(minute))
	t.burstDemand = burst.NewDemand(toSimulatedTime(minute))
	t.start(card, t.getDeclaredBudget())
}

// start runs a new pod of the tenant on card.
func (t *simulatedTenant) start(card *simulatedCard, budget size.Bytes) {
	t.card = card
	t.budget = budget
	t.tracker = usage.Tracker{}
	t.trackedPeak = 0
	t.observation = recommender.Observation{}
}

// allocate sets the usage to demand if maxVRAM allows that. It reports whether a denial has begun.
func (t *simulatedTenant) allocate(demand, maxVRAM size.Bytes) (isNewlyDenied bool) {
	wasDenied := t.isDenied
	t.isDenied = demand > maxVRAM
	if !t.isDenied || !t.isSwapper {
		t.used = min(demand, maxVRAM)
	}
	return t.isDenied && !wasDenied
}

// measure passes the usage through the agent's tracker to the WorkingSet, and reports whether either has new data.
func (t *simulatedTenant) measure(minute int) (hasReport bool) {
	now := toSimulatedTime(minute)
	if t.isBusy[minute-t.admittedMinute] {
		t.busyDuration += time.Minute
	}
	if t.used <= t.trackedPeak && t.used < t.budget && minute%sampleIntervalMinutes != 0 {
		return false
	}
	t.trackedPeak = max(t.trackedPeak, t.used)
	reading := model.UsageReading{Budget: t.budget, Guaranteed: t.budget, Cap: v1alpha1.CapDriver, VRAM: t.used, Load: &device.Load{}}
	isPublished := t.tracker.AddSample(model.UsageSample{At: now, Containers: []model.UsageReading{reading}})
	if !isPublished && minute%minutesPerHour != 0 {
		return false
	}

	published := t.tracker.Published().Containers[0]
	t.observation = recommender.Observation{
		Budget:       t.budget,
		Limit:        t.limit,
		Peak:         size.FromQuantity(&published.Peak),
		Pressure:     published.Pressure,
		BusyDuration: t.busyDuration,
		HoldsVRAM:    true,
	}
	history := &t.workingSet.History
	recommender.RecordObservation(history, t.observation, now)
	recommender.RecordCurrentUsage(history, size.FromQuantity(&published.VRAM), now)
	recommendation := recommender.Recommend(history, t.limit, now, recommender.DefaultMinHistory)
	t.workingSet.Confidence = recommendation.Confidence
	t.workingSet.Recommended = nil
	if recommendation.Budget > 0 {
		t.workingSet.Recommended = new(recommendation.Budget.Quantity())
	}
	return true
}

// getNewPodBudget returns what a new pod of the tenant is granted if that much is free.
func (t *simulatedTenant) getNewPodBudget() size.Bytes {
	if t.workingSet.Recommended == nil {
		return t.limit
	}
	return min(t.limit, size.FromQuantity(t.workingSet.Recommended))
}
