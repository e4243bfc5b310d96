package usage

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/test/fixture"
)

func newLoadReading(container string, load *device.Load) model.UsageReading {
	return model.UsageReading{Container: container, ContainerID: container, Budget: 4 * size.Gi, VRAM: size.Gi, Load: load}
}

func TestTrackerPublishesIdleContainers(t *testing.T) {
	start := time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)
	var tracker Tracker
	addSample := func(elapsed time.Duration, serverLoad float64) (isPublished bool) {
		return tracker.AddSample(model.UsageSample{
			At: start.Add(elapsed),
			Containers: []model.UsageReading{
				newLoadReading("server", &device.Load{device.EngineMedia: serverLoad}),
				newLoadReading("unknown-load", nil),
			},
			GrantedContainers: []model.ContainerKey{{Container: "server"}, {Container: "unknown-load"}, {Container: "never-opened"}},
		})
	}
	expectIdleSince := func(expected map[string]time.Duration) {
		t.Helper()
		actual := map[string]time.Duration{}
		for _, idle := range tracker.Published().Idle {
			actual[idle.Container] = idle.Since.Sub(start)
		}
		if diff := cmp.Diff(expected, actual); diff != "" {
			t.Errorf("unexpected idle containers (-expected +actual):\n%s", diff)
		}
	}

	addSample(0, 0.01)
	addSample(time.Minute, 0)
	addSample(DefaultIdleDelay-time.Second, 0)
	expectIdleSince(map[string]time.Duration{})

	addSample(time.Minute+DefaultIdleDelay, 0)
	expectIdleSince(map[string]time.Duration{"never-opened": 0, "server": time.Minute})
	fixture.RequireNoError(t, fixture.CheckValue("publication while idle", addSample(time.Hour, 0), false))

	addSample(2*time.Hour, 0.01)
	expectIdleSince(map[string]time.Duration{"never-opened": 0})
}
