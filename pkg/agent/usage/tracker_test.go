package usage

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/memorypool"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

const (
	testBudget   = 10_000 * size.Mi
	testCardVRAM = 30_000 * size.Mi
	idleLoad     = 0
	fullLoad     = 1
)

// memoryUsage is a container's usage in mebibytes.
type memoryUsage struct {
	vram      size.Bytes
	systemRAM size.Bytes
}

// simulatedCard passes one sample of one container to a Tracker every second.
type simulatedCard struct {
	tracker      Tracker
	now          time.Time
	capKind      v1alpha1.CapKind
	publishCount int
}

func newSimulatedCard(capKind v1alpha1.CapKind) *simulatedCard {
	return &simulatedCard{now: time.Unix(0, 0), capKind: capKind}
}

// runVarying takes samples for duration. A container that uses no VRAM is absent from the sample.
func (c *simulatedCard) runVarying(duration time.Duration, computeLoad float64, nextUsage func() memoryUsage) {
	for range duration / time.Second {
		c.now = c.now.Add(time.Second)
		sample := model.UsageSample{At: c.now, CardVRAM: testCardVRAM}
		current := nextUsage()
		if current.vram > 0 {
			sample.Containers = []model.UsageReading{{
				Budget:     testBudget,
				Guaranteed: testBudget,
				Cap:        c.capKind,
				VRAM:       current.vram * size.Mi,
				SystemRAM:  current.systemRAM * size.Mi,
				Load:       &device.Load{device.EngineCompute: computeLoad},
			}}
		}
		isPublished := c.tracker.AddSample(sample)
		if isPublished {
			c.publishCount++
		}
	}
}

func (c *simulatedCard) runConstant(duration time.Duration, computeLoad float64, constant memoryUsage) {
	c.runVarying(duration, computeLoad, func() memoryUsage { return constant })
}

func (c *simulatedCard) getPublishedContainer() *v1alpha1.ContainerUsage {
	return &c.tracker.Published().Containers[0]
}

func TestTrackerPublishesOnlyMaterialChanges(t *testing.T) {
	card := newSimulatedCard(v1alpha1.CapKernel)
	random := rand.New(rand.NewPCG(1, 2))
	card.runConstant(time.Minute, idleLoad, memoryUsage{vram: 4000})

	card.publishCount = 0
	card.runVarying(48*time.Hour, idleLoad, func() memoryUsage { return memoryUsage{vram: 4000 + size.Bytes(random.IntN(30))} })
	RequireNoError(t, CheckValue("the number of updates in two idle days", card.publishCount, 0))

	card.runConstant(time.Second, fullLoad, memoryUsage{vram: 7000})
	RequireNoError(t, CheckValue("the peak after a one-second burst", card.getPublishedContainer().Peak.String(), "7000Mi"))

	card.publishCount = 0
	card.runVarying(time.Hour, fullLoad, func() memoryUsage { return memoryUsage{vram: 1000 + size.Bytes(random.IntN(6000))} })
	// These changes are routine, and the rate limit allows about 36 routine updates in an hour.
	if card.publishCount > 40 {
		t.Errorf("an hour of random usage caused %d updates, expected at most 40", card.publishCount)
	}
	// The published busy time may lag the actual hour, because only its growth by busyTimeFactor is material.
	if busySeconds := card.getPublishedContainer().BusySeconds; busySeconds <= 600 {
		t.Errorf("BusySeconds is %d, expected more than 600", busySeconds)
	}

	card.runConstant(26*time.Hour, idleLoad, memoryUsage{vram: 2000})
	RequireNoError(t, CheckValue("the peak a day later", card.getPublishedContainer().Peak.String(), "2000Mi"))

	card.runConstant(time.Minute, idleLoad, memoryUsage{})
	RequireNoError(t,
		CheckValue("the peak a minute after the container exits", card.getPublishedContainer().Peak.String(), "2000Mi"),
		CheckValue("IsActive", card.tracker.IsActive(), false),
	)

	card.runConstant(15*time.Minute, idleLoad, memoryUsage{})
	RequireNoError(t, CheckValue("the number of containers", len(card.tracker.Published().Containers), 0))
}

func TestTrackerClassifiesPressure(t *testing.T) {
	// Each step lasts five minutes. The budget is 10000, and the card has 30000.
	testCases := map[string]struct {
		capKind  v1alpha1.CapKind
		steps    []memoryUsage
		expected v1alpha1.Pressure
	}{
		"well below the budget": {
			capKind: v1alpha1.CapKernel,
			steps:   []memoryUsage{{vram: 3000, systemRAM: 10}, {vram: 7000, systemRAM: 10}},
		},
		"pinned host memory is not spill": {
			capKind: v1alpha1.CapKernel,
			steps: []memoryUsage{
				{vram: 3000, systemRAM: 10},
				{vram: 3000, systemRAM: 4000},
				{vram: 9000, systemRAM: 4000},
				{vram: 5000, systemRAM: 4000},
			},
		},
		"spills to system RAM": {
			capKind:  v1alpha1.CapKernel,
			steps:    []memoryUsage{{vram: 3000, systemRAM: 10}, {vram: 9500, systemRAM: 2000}},
			expected: v1alpha1.PressureClipped,
		},
		"preallocates most of the budget": {
			capKind:  v1alpha1.CapDriver,
			steps:    []memoryUsage{{vram: 6000}, {vram: 9000}, {vram: 9300}},
			expected: v1alpha1.PressureFull,
		},
		"preallocates the whole budget": {
			capKind:  v1alpha1.CapDriver,
			steps:    []memoryUsage{{vram: 6000}, {vram: 9960}, {vram: 9990}},
			expected: v1alpha1.PressureFull,
		},
		"preallocates most of the card without a cap": {
			steps:    []memoryUsage{{vram: 6000}, {vram: 27000}},
			expected: v1alpha1.PressureFull,
		},
		"grows slowly to the cap": {
			capKind:  v1alpha1.CapDriver,
			steps:    []memoryUsage{{vram: 6000}, {vram: 7000}, {vram: 7500}, {vram: 8000}, {vram: 9000}, {vram: 9950}},
			expected: v1alpha1.PressureClipped,
		},
		"bursts to the cap": {
			capKind:  v1alpha1.CapDriver,
			steps:    []memoryUsage{{vram: 9950}, {vram: 4000}, {vram: 9950}},
			expected: v1alpha1.PressureClipped,
		},
		"is near the cap only at startup": {
			capKind: v1alpha1.CapDriver,
			steps:   []memoryUsage{{vram: 9000}, {vram: 4000}},
		},
		"exceeds the budget without a cap": {
			steps: []memoryUsage{{vram: 6000}, {vram: 12000}},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			card := newSimulatedCard(testCase.capKind)
			for _, step := range testCase.steps {
				card.runConstant(5*time.Minute, fullLoad, step)
			}
			RequireNoError(t, CheckValue("the pressure", card.getPublishedContainer().Pressure, testCase.expected))
		})
	}
}

func TestTrackerConfirmsSpillOnlyAtCap(t *testing.T) {
	// The budget is 10000. All values are mebibytes.
	testCases := map[string]struct {
		steps    []memoryUsage
		expected size.Bytes
	}{
		"host buffer exceeds the free budget": {steps: []memoryUsage{{vram: 6000}, {vram: 6000, systemRAM: 5000}}},
		"host buffer precedes the cap": {
			steps: []memoryUsage{{vram: 6000}, {vram: 6000, systemRAM: 5000}, {vram: 10000, systemRAM: 5000}},
		},
		"system RAM precedes the first sample": {steps: []memoryUsage{{vram: 10000, systemRAM: 5000}}},
		"spill follows a host buffer": {
			steps:    []memoryUsage{{vram: 6000}, {vram: 6000, systemRAM: 5000}, {vram: 9600, systemRAM: 7000}},
			expected: 2000,
		},
		"eviction lowers the VRAM": {
			steps:    []memoryUsage{{vram: 9900}, {vram: 8000, systemRAM: 3000}, {vram: 8000, systemRAM: 3000}},
			expected: 3000,
		},
		"spill is partly freed": {
			steps:    []memoryUsage{{vram: 9900}, {vram: 9900, systemRAM: 3000}, {vram: 9900, systemRAM: 1000}},
			expected: 1000,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			card := newSimulatedCard(v1alpha1.CapKernel)
			for _, step := range testCase.steps {
				card.runConstant(time.Second, fullLoad, step)
			}
			readings := make([]model.UsageReading, 1)
			card.tracker.CopyConfirmedSpillTo(readings)
			RequireNoError(t, CheckValue("the confirmed spill", readings[0].Spill, testCase.expected*size.Mi))
		})
	}
}

func TestTrackerReportsFilledPoolAsFull(t *testing.T) {
	const contextVRAM = 300 * size.Mi
	for _, budget := range []size.Bytes{512 * size.Mi, size.Gi, 2 * size.Gi, 3 * size.Gi, 8 * size.Gi, 80 * size.Gi} {
		t.Run(budget.String(), func(t *testing.T) {
			var tracker Tracker
			for index, vram := range []size.Bytes{contextVRAM, contextVRAM + memorypool.ComputeSize(budget)} {
				reading := model.UsageReading{Guaranteed: budget, Budget: budget, Cap: v1alpha1.CapDriver, VRAM: vram}
				tracker.AddSample(model.UsageSample{At: time.Unix(int64(index), 0), Containers: []model.UsageReading{reading}})
			}
			RequireNoError(t, CheckValue("the pressure", tracker.BuildLatestUsage().Containers[0].Pressure, v1alpha1.PressureFull))
		})
	}
}
