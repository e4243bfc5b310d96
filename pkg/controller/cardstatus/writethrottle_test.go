package cardstatus

import (
	"testing"
	"time"

	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
)

func TestWriteThrottleFollowsPodEventRate(t *testing.T) {
	// Each phase lasts one minute, and starts in the state that the previous one left.
	phases := []struct {
		name               string
		eventsPerSecond    int
		expectedWriteCount int
	}{
		{name: "below the rate", eventsPerSecond: 10, expectedWriteCount: 60},
		// Above the rate, a write occurs only after each maxWriteDelay of 15s.
		{name: "above the rate", eventsPerSecond: 500, expectedWriteCount: 3},
		{name: "below the rate again", eventsPerSecond: 1, expectedWriteCount: 60},
	}
	throttle := newWriteThrottle()
	now := time.Unix(0, 0)
	for _, phase := range phases {
		writeCount := 0
		// One write is attempted per second.
		for range 60 {
			for range phase.eventsPerSecond {
				now = now.Add(time.Second / time.Duration(phase.eventsPerSecond))
				throttle.recordPodEvent(now)
			}
			isDeferred := throttle.deferWrites("node", now)
			if !isDeferred {
				writeCount++
			}
		}
		controllertest.ExpectEqual(t, "write count "+phase.name, phase.expectedWriteCount, writeCount)
	}
}
