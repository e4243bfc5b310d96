package usage

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/test/fixture"
)

func TestAttributePower(t *testing.T) {
	newLoad := func(load float64) *device.Load { return &device.Load{device.EngineCompute: load} }
	testCases := map[string]struct {
		watts     float64
		loads     []*device.Load
		processes []device.Client
		expected  []float64
	}{
		"in proportion to load":  {watts: 25, loads: []*device.Load{newLoad(0.75), newLoad(0.25), newLoad(0)}, expected: []float64{15, 5, 0}},
		"host process has share": {watts: 25, loads: []*device.Load{newLoad(0.5)}, processes: []device.Client{{Load: newLoad(0.5)}}, expected: []float64{10}},
		"no load":                {watts: 25, loads: []*device.Load{newLoad(0)}, expected: []float64{0}},
		"below idle power":       {watts: 4, loads: []*device.Load{newLoad(1)}, expected: []float64{0}},
		"sole user without load": {watts: 25, loads: []*device.Load{nil}, expected: []float64{20}},
		"two users without load": {watts: 25, loads: []*device.Load{nil, nil}},
		"power is not measured":  {loads: []*device.Load{newLoad(1)}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			sample := model.UsageSample{Processes: testCase.processes, Power: model.PowerReading{Watts: testCase.watts, IdleWatts: 5}}
			for _, load := range testCase.loads {
				sample.Containers = append(sample.Containers, newLoadReading("main", load))
			}

			if diff := cmp.Diff(testCase.expected, attributePower(&sample)); diff != "" {
				t.Errorf("unexpected shares (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestTrackerPublishesSustainedPeakWatts(t *testing.T) {
	var tracker Tracker
	for index, watts := range []float64{14, 14, 60, 14, 17, 17} {
		tracker.AddSample(model.UsageSample{
			At:         time.Unix(int64(index), 0),
			Containers: []model.UsageReading{newLoadReading("main", nil)},
			Power:      model.PowerReading{Watts: watts, IdleWatts: 5},
		})
	}

	fixture.RequireNoError(t,
		fixture.CheckValue("peak of the container", tracker.Published().Containers[0].PeakWatts, 12),
		fixture.CheckValue("power of the card", tracker.Published().Watts, 17))
}

func TestTrackerPublishesTheCardsPower(t *testing.T) {
	testCases := map[string]struct {
		hasContainer  bool
		sampledWatts  []float64
		expectedWatts int32
	}{
		"power becomes known":             {sampledWatts: []float64{0, 20}, expectedWatts: 20},
		"power becomes unknown":           {sampledWatts: []float64{20, 0}, expectedWatts: 0},
		"drop after the last tenant":      {sampledWatts: []float64{300, 60}, expectedWatts: 60},
		"small change is not published":   {sampledWatts: []float64{60, 70, 50}, expectedWatts: 60},
		"change under load has no update": {hasContainer: true, sampledWatts: []float64{300, 300, 60}, expectedWatts: 300},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			var tracker Tracker
			for index, watts := range testCase.sampledWatts {
				sample := model.UsageSample{At: time.Unix(int64(index), 0), Power: model.PowerReading{Watts: watts}}
				if testCase.hasContainer {
					sample.Containers = []model.UsageReading{newLoadReading("main", nil)}
				}
				tracker.AddSample(sample)
			}

			fixture.RequireNoError(t, fixture.CheckValue("power of the card", tracker.Published().Watts, testCase.expectedWatts))
		})
	}
}
