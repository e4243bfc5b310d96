package usage

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
)

func TestSumClients(t *testing.T) {
	testCases := map[string]struct {
		clients  []device.Client
		expected model.UsageReading
	}{
		"shared buffers are counted once": {
			clients:  []device.Client{{VRAM: 500, SharedVRAM: 400}, {VRAM: 450, SharedVRAM: 400}},
			expected: model.UsageReading{VRAM: 550},
		},
		"system RAM is summed": {
			clients:  []device.Client{{SystemRAM: 10}, {SystemRAM: 20}},
			expected: model.UsageReading{SystemRAM: 30},
		},
		"load is summed up to 1 for each engine": {
			clients: []device.Client{
				{Load: &device.Load{device.EngineCompute: 0.75, device.EngineMedia: 0.25}},
				{Load: &device.Load{device.EngineCompute: 0.75, device.EngineMedia: 0.25}},
				{},
			},
			expected: model.UsageReading{Load: &device.Load{device.EngineCompute: 1, device.EngineMedia: 0.5}},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(testCase.expected, sumClients(testCase.clients)); diff != "" {
				t.Errorf("unexpected reading (-expected +actual):\n%s", diff)
			}
		})
	}
}
