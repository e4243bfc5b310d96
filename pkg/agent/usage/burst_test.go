package usage

import (
	"testing"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestPressureOfBurstableContainerIsRelativeToItsLimit(t *testing.T) {
	testCases := map[string]struct {
		// usages are also the container's caps.
		usages   []size.Bytes
		expected v1alpha1.Pressure
	}{
		"usage is at the current cap": {usages: []size.Bytes{4 * size.Gi, 4 * size.Gi}},
		"usage is at the limit":       {usages: []size.Bytes{10 * size.Gi, 10 * size.Gi}, expected: v1alpha1.PressureFull},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			var tracker Tracker
			for index, vram := range testCase.usages {
				reading := model.UsageReading{Guaranteed: size.Gi, Budget: vram, BurstLimit: 10 * size.Gi, Cap: v1alpha1.CapKernel, VRAM: vram}
				tracker.AddSample(model.UsageSample{At: time.Unix(int64(index), 0), Containers: []model.UsageReading{reading}})
			}
			RequireNoError(t, CheckValue("the pressure", tracker.BuildLatestUsage().Containers[0].Pressure, testCase.expected))
		})
	}
}
