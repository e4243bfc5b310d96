package recommender_test

import (
	"math"
	"math/rand/v2"
)

const (
	minutesPerHour = 60
	minutesPerDay  = 24 * minutesPerHour
	// unloadedGiB is what a model server uses without a model.
	unloadedGiB = 0.25
)

// simulatedWorkload returns a workload's VRAM demand at a minute and under a budget, and whether it is under load.
// It must be called once for each minute, in order.
type simulatedWorkload func(minute int, budgetGiB float64) (demandGiB float64, isBusy bool)

// usagePattern generates random workloads of one type.
type usagePattern struct {
	name        string
	newWorkload func(*rand.Rand) simulatedWorkload
	// hasNoSlack is true if the workload uses whatever it is granted, so that no VRAM is reclaimable.
	hasNoSlack bool
}

func listUsagePatterns() []usagePattern {
	return []usagePattern{
		{name: "steady", newWorkload: newSteadyWorkload},
		{name: "bursty", newWorkload: newBurstyWorkload},
		{name: "growing", newWorkload: newGrowingWorkload},
		{name: "model-swapping", newWorkload: newModelSwappingWorkload},
		{name: "idle-at-night", newWorkload: newDiurnalWorkload},
		{name: "fills-its-cap", newWorkload: newPreallocatingWorkload, hasNoSlack: true},
	}
}

func drawUniform(random *rand.Rand, low, high float64) float64 {
	return low + (high-low)*random.Float64()
}

// drawJitter returns a factor near 1 that models measurement noise.
func drawJitter(random *rand.Rand) float64 {
	return 1 + 0.005*random.NormFloat64()
}

func newSteadyWorkload(random *rand.Rand) simulatedWorkload {
	levelGiB := drawUniform(random, 2, 20)
	return func(int, float64) (float64, bool) {
		return levelGiB * drawJitter(random), true
	}
}

func newBurstyWorkload(random *rand.Rand) simulatedWorkload {
	baseGiB := drawUniform(random, 2, 10)
	burstsPerDay := drawUniform(random, 2, 30)
	var burstEndMinute int
	var burstGiB float64
	return func(minute int, _ float64) (float64, bool) {
		if minute >= burstEndMinute {
			burstGiB = 0
			if random.Float64() < burstsPerDay/minutesPerDay {
				burstEndMinute = minute + 1 + random.IntN(10)
				burstGiB = baseGiB * min(1, 0.3*math.Exp(0.5*random.NormFloat64()))
			}
		}
		return (baseGiB + burstGiB) * drawJitter(random), true
	}
}

func newGrowingWorkload(random *rand.Rand) simulatedWorkload {
	baseGiB := drawUniform(random, 2, 10)
	growthPerDay := drawUniform(random, 0.002, 0.03)
	return func(minute int, _ float64) (float64, bool) {
		return baseGiB * (1 + growthPerDay*float64(minute)/minutesPerDay) * drawJitter(random), true
	}
}

func drawModelSizesGiB(random *rand.Rand) []float64 {
	return []float64{
		drawUniform(random, 2, 5),
		drawUniform(random, 4, 8),
		drawUniform(random, 6, 12),
		drawUniform(random, 8, 16),
	}
}

// drawModel returns one of four modelSizesGiB. Larger models are drawn less often.
func drawModel(random *rand.Rand, modelSizesGiB []float64) float64 {
	return modelSizesGiB[int(4*math.Pow(random.Float64(), 2.5))]
}

// newOnDemandWorkload loads one of four models for 3 to 12 sessions a day, and unloads it after each session.
func newOnDemandWorkload(random *rand.Rand) simulatedWorkload {
	modelSizesGiB := drawModelSizesGiB(random)
	sessionsPerDay := drawUniform(random, 3, 12)
	var sessionEndMinute int
	var loadedGiB float64
	return func(minute int, _ float64) (float64, bool) {
		if minute < sessionEndMinute {
			return loadedGiB, true
		}
		if random.Float64() < sessionsPerDay/minutesPerDay {
			// The session starts in the next minute, and lasts 10 to 60 minutes.
			sessionEndMinute = minute + 11 + random.IntN(51)
			loadedGiB = drawModel(random, modelSizesGiB)
		}
		return unloadedGiB, false
	}
}

// newModelSwappingWorkload loads one of four models about once an hour.
func newModelSwappingWorkload(random *rand.Rand) simulatedWorkload {
	modelSizesGiB := drawModelSizesGiB(random)
	loadedGiB := modelSizesGiB[0]
	return func(int, float64) (float64, bool) {
		if random.Float64() < 1.0/minutesPerHour {
			loadedGiB = drawModel(random, modelSizesGiB)
		}
		return loadedGiB * drawJitter(random), true
	}
}

// newDiurnalWorkload has traffic for half of each day, with a peak that varies from day to day.
func newDiurnalWorkload(random *rand.Rand) simulatedWorkload {
	weightsGiB := drawUniform(random, 2, 10)
	offsetMinutes := random.IntN(minutesPerDay)
	dailyPeak := 1.0
	return func(minute int, _ float64) (float64, bool) {
		if (minute+offsetMinutes)%minutesPerDay == 0 {
			dailyPeak = drawUniform(random, 0.8, 1)
		}
		traffic := max(0, math.Sin(2*math.Pi*float64(minute+offsetMinutes)/minutesPerDay))
		return weightsGiB * (1 + 0.6*dailyPeak*traffic) * drawJitter(random), traffic > 0
	}
}

// newPreallocatingWorkload uses a fixed fraction of any budget, as vLLM does.
func newPreallocatingWorkload(random *rand.Rand) simulatedWorkload {
	fraction := drawUniform(random, 0.88, 0.97)
	return func(_ int, budgetGiB float64) (float64, bool) {
		return budgetGiB * fraction * drawJitter(random), true
	}
}
