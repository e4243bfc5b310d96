package agent

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
)

// TestRunLoop runs a loop for 12 s, with a Period of 5 s and a SamplePeriod of 2 s, and checks when it iterates.
func TestRunLoop(t *testing.T) {
	testCases := map[string]struct {
		repeatSoon bool
		// fireCount is the number of times that the trigger fires before the loop starts.
		fireCount       int
		expectedSeconds []int
	}{
		"every period":                 {expectedSeconds: []int{5, 10}},
		"every sample period":          {repeatSoon: true, expectedSeconds: []int{5, 7, 9, 11}},
		"pending triggers are batched": {fireCount: 3, expectedSeconds: []int{0, 5, 10}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				nodeAgent := New(t.Context(), Options{Period: 5 * time.Second, SamplePeriod: 2 * time.Second})
				for range testCase.fireCount {
					nodeAgent.RequestDiscovery()
				}
				ctx, cancel := context.WithTimeout(t.Context(), 12*time.Second)
				defer cancel()
				start := time.Now()
				var actualSeconds []int

				nodeAgent.runLoop(ctx, nodeAgent.triggers.discovery, nodeAgent.opts.Period, func(context.Context) bool {
					actualSeconds = append(actualSeconds, int(time.Since(start).Seconds()))
					return testCase.repeatSoon
				})

				agenttest.RequireEqual(t, "times of the iterations", actualSeconds, testCase.expectedSeconds)
			})
		})
	}
}

// slowCard is an idle card, and also its driver, which takes listDuration to list it.
type slowCard struct {
	agenttest.Device
	listDuration time.Duration
	sampleCount  atomic.Int32
}

func (c *slowCard) ListDevices(context.Context) ([]device.Device, error) {
	time.Sleep(c.listDuration)
	return []device.Device{c}, nil
}

func (c *slowCard) ListClients(context.Context) ([]device.Client, error) {
	c.sampleCount.Add(1)
	return nil, nil
}

// TestIdleCardSampleRate runs an agent with a Period of 5 s for 29 s.
func TestIdleCardSampleRate(t *testing.T) {
	testCases := map[string]struct {
		listDuration        time.Duration
		expectedSampleCount int32
	}{
		// The discoveries end after 0.1 s, 5.2 s and so on.
		"once after each discovery": {listDuration: 100 * time.Millisecond, expectedSampleCount: 6},
		// The samples are after 7.5 s, 15 s, 19 s and 26.5 s.
		"also during a slow discovery": {listDuration: 19 * time.Second, expectedSampleCount: 4},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				card := &slowCard{listDuration: testCase.listDuration}
				nodeAgent := New(t.Context(), Options{Drivers: []device.Driver{card}, Period: 5 * time.Second, SamplePeriod: time.Second})
				nodeAgent.RuntimeConnected(t.Context(), model.Runtime{}, nil)
				ctx, cancel := context.WithTimeout(t.Context(), 29*time.Second)
				defer cancel()

				nodeAgent.Run(ctx)
				// The last call of ListDevices must return before the test ends.
				time.Sleep(testCase.listDuration)

				agenttest.RequireEqual(t, "number of samples", card.sampleCount.Load(), testCase.expectedSampleCount)
			})
		})
	}
}
