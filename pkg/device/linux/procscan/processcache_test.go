package procscan_test

import (
	"strings"
	"testing"
	"time"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/linux/procscan"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
)

func TestProcessCacheDescribesProcessAgainAfterChange(t *testing.T) {
	oldID := strings.Repeat("a", 64)
	newID := strings.Repeat("b", 64)
	testCases := map[string]struct {
		firstID    string
		vram       size.Bytes
		elapsed    time.Duration
		expectedID string
	}{
		"same usage":      {firstID: oldID, vram: size.Gi, elapsed: 4 * time.Second, expectedID: oldID},
		"different usage": {firstID: oldID, vram: 2 * size.Gi, expectedID: newID},
		"expired entry":   {firstID: oldID, vram: size.Gi, elapsed: 5 * time.Second, expectedID: newID},
		"host process":    {vram: size.Gi, expectedID: newID},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			host := fakehost.New(t)
			startTime := time.Unix(0, 0)
			var cache procscan.ProcessCache
			host.AddProcess(7, "python", testCase.firstID)
			cache.Describe(host.Root, 7, size.Gi, startTime)

			host.AddProcess(7, "python", newID)
			process := cache.Describe(host.Root, 7, testCase.vram, startTime.Add(testCase.elapsed))
			fixture.RequireNoError(t, fixture.CheckValue("the container ID", process.ContainerID, testCase.expectedID))
		})
	}
}
