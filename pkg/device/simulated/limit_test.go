package simulated_test

import (
	"errors"
	"testing"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/simulated"
	"github.com/berth-sh/berth/test/fixture"
)

func TestLimitBelowUsage(t *testing.T) {
	testCases := map[string]struct {
		model                  string
		ignoresLimitBelowUsage bool
		expectedErr            error
		expectedResidentVRAM   size.Bytes
	}{
		"dmem from Linux 7.3 evicts": {model: "arc-b580", expectedResidentVRAM: 4 * size.Gi},
		"dmem before Linux 7.3 keeps the old limit": {
			model:                  "arc-b580",
			ignoresLimitBelowUsage: true,
			expectedErr:            simulated.ErrLimitBelowUsage,
			expectedResidentVRAM:   6 * size.Gi,
		},
		"NVIDIA's driver rejects the limit": {
			model:                "a30",
			expectedErr:          simulated.ErrLimitBelowUsage,
			expectedResidentVRAM: 6 * size.Gi,
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			card := newCard(t, tc.model)
			card.IgnoresLimitBelowUsage = tc.ignoresLimitBelowUsage
			fixture.RequireNoError(t,
				card.SetMemoryLimit(t.Context(), "running", 8*size.Gi),
				card.StartProcess(simulated.Process{ContainerID: "running", VRAM: 6 * size.Gi}),
			)

			if err := card.SetMemoryLimit(t.Context(), "running", 4*size.Gi); !errors.Is(err, tc.expectedErr) {
				t.Errorf("SetMemoryLimit() = %v, expected %v", err, tc.expectedErr)
			}

			clients, err := card.ListClients(t.Context())
			fixture.RequireNoError(t, err, fixture.CheckValue("the resident VRAM", clients[0].VRAM, tc.expectedResidentVRAM))
		})
	}
}
