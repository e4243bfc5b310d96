package agent

import (
	"context"
	"errors"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/librarycap"
	"github.com/berth-sh/berth/pkg/agent/memorylimit"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/agent/usage"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

type pollableDevice struct {
	agenttest.Device
}

func (*pollableDevice) ReadUsedVRAM(context.Context) (size.Bytes, error) {
	return 0, nil
}

func (*pollableDevice) ListClientsWithoutLoad(context.Context) ([]device.Client, error) {
	return nil, nil
}

func TestBuildEnforcedCondition(t *testing.T) {
	const enforce = model.EnforcementEnforce
	newCappedCard := func(vendor v1alpha1.Vendor, kind v1alpha1.CapKind) *model.Card {
		return &model.Card{Hardware: &v1alpha1.Hardware{Vendor: vendor, Cap: kind}}
	}
	newUncappedCard := func(gpu device.Device, cause error) *model.Card {
		return &model.Card{Device: gpu, Hardware: &v1alpha1.Hardware{Cap: v1alpha1.CapWatchdog}, MemoryLimitErr: cause}
	}
	newCappedUsage := func(vram size.Bytes) usage.Status {
		return usage.Status{Containers: []usage.Record{{Container: "main", Cap: v1alpha1.CapKernel, Budget: 3 * size.Gi, VRAM: vram}}}
	}
	kernelCard := newCappedCard(v1alpha1.VendorIntel, v1alpha1.CapKernel)
	watchdogCard := newUncappedCard(&agenttest.Device{}, device.ErrMemoryLimitUnsupported)
	polledCard := newUncappedCard(&pollableDevice{}, device.ErrMemoryLimitUnsupported)
	unknownUsage := usage.Status{Err: errors.New("timeout")}
	testCases := map[string]struct {
		state           enforcementState
		expected        string
		expectedMessage string
	}{
		"dmem on xe": {
			state:           enforcementState{card: kernelCard, mode: enforce, usage: newCappedUsage(3*size.Gi + size.Mi)},
			expected:        "True Kernel",
			expectedMessage: "evicted buffers outside the cap; the watchdog stops",
		},
		"dmem on xe without usage": {
			state:           enforcementState{card: kernelCard, mode: enforce, usage: unknownUsage},
			expected:        "True Kernel",
			expectedMessage: "the watchdog cannot act",
		},
		"container has bypassed dmem": {
			state:           enforcementState{card: kernelCard, mode: enforce, usage: newCappedUsage(6 * size.Gi)},
			expected:        "False CapExceeded",
			expectedMessage: `container "main"`,
		},
		"dmem on NVIDIA": {
			state:           enforcementState{card: newCappedCard(v1alpha1.VendorNVIDIA, v1alpha1.CapKernel), mode: enforce},
			expected:        "True Kernel",
			expectedMessage: "except for CUDA managed memory, by dmem.max, which NVIDIA does not document",
		},
		"NVIDIA's limit": {
			state:           enforcementState{card: newCappedCard(v1alpha1.VendorNVIDIA, v1alpha1.CapDriver), mode: enforce},
			expected:        "True Driver",
			expectedMessage: "except for CUDA managed memory",
		},
		"failed limit": {
			state:    enforcementState{card: kernelCard, mode: enforce, failures: []memorylimit.Failure{{Err: errors.New("denied")}}},
			expected: "False CapFailed",
		},
		"Observe": {
			state:    enforcementState{card: kernelCard, mode: model.EnforcementObserve},
			expected: "False Observing",
		},
		"unknown settings": {
			state:    enforcementState{card: kernelCard, mode: model.EnforcementUnknown},
			expected: "Unknown SettingsUnknown",
		},
		"MIG under Observe": {
			state:    enforcementState{card: newCappedCard(v1alpha1.VendorNVIDIA, v1alpha1.CapHardware), mode: model.EnforcementObserve},
			expected: "True Hardware",
		},
		"watchdog": {
			state:           enforcementState{card: watchdogCard, mode: enforce},
			expected:        "True Watchdog",
			expectedMessage: "after two samples",
		},
		"watchdog with polling": {
			state:           enforcementState{card: polledCard, mode: enforce},
			expected:        "True Watchdog",
			expectedMessage: "within about 100 ms, and until then other tenants' allocations may fail",
		},
		"watchdog without usage": {
			state:           enforcementState{card: watchdogCard, mode: enforce, usage: unknownUsage},
			expected:        "False NoCap",
			expectedMessage: "the watchdog cannot act",
		},
		"misconfigured node": {
			state:           enforcementState{card: newUncappedCard(&agenttest.Device{}, errors.New("cgroup v1")), mode: enforce},
			expected:        "False NoCap",
			expectedMessage: "uncapped (cgroup v1); the watchdog stops",
		},
		"library": {
			state:           enforcementState{card: polledCard, mode: enforce, library: librarycap.Status{Path: "/libvgpu.so"}},
			expected:        "True Library",
			expectedMessage: "can bypass the library; the watchdog stops",
		},
		"containers predate the library": {
			state:           enforcementState{card: polledCard, mode: enforce, library: librarycap.Status{Path: "/libvgpu.so", UncappedCount: 2}},
			expected:        "False CapFailed",
			expectedMessage: "2 uncapped until restarted",
		},
		"library is missing": {
			state:           enforcementState{card: polledCard, mode: enforce, library: librarycap.Status{Err: errors.New("no such file")}},
			expected:        "False CapFailed",
			expectedMessage: "no such file; the watchdog stops",
		},
		"missing card": {
			state:    enforcementState{mode: enforce},
			expected: "Unknown DeviceMissing",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			condition := buildEnforcedCondition(testCase.state)
			RequireNoError(t,
				CheckValue("the status and reason", string(condition.Status)+" "+condition.Reason, testCase.expected),
				CheckContains(condition.Message, testCase.expectedMessage),
			)
		})
	}
}
