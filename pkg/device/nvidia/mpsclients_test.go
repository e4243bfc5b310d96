package nvidia

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/test/fakehost"
)

func TestRemoveMPSServer(t *testing.T) {
	host := fakehost.New(t)
	host.WriteFile("proc/1/cgroup", "0::/berth-mps-0000-18-00.0\n")
	host.WriteFile("proc/2/cgroup", "0::/system.slice/nvidia-mps.service\n")
	gpu := &card{driver: NewDriver(Options{HostRoot: host.Root})}
	idle := &device.Load{}
	busy := &device.Load{device.EngineCompute: 0.95}
	ownServer := device.Process{PID: 1, Command: mpsCommand}
	foreignServer := device.Process{PID: 2, Command: mpsCommand}
	tenant := device.Process{PID: 3, Command: "python", ContainerID: "tenant"}

	testCases := map[string]struct {
		clients  []device.Client
		expected []device.Client
	}{
		"busy server makes the load of its client unknown": {
			clients:  []device.Client{{Process: ownServer, Load: busy}, {Process: tenant, Load: idle}},
			expected: []device.Client{{Process: tenant}},
		},
		"client of an idle server is idle": {
			clients:  []device.Client{{Process: ownServer, Load: idle}, {Process: tenant, Load: idle}},
			expected: []device.Client{{Process: tenant, Load: idle}},
		},
		"reported load is kept": {
			clients:  []device.Client{{Process: tenant, Load: busy}, {Process: ownServer, Load: busy}},
			expected: []device.Client{{Process: tenant, Load: busy}},
		},
		"server that Berth did not start is a host process": {
			clients:  []device.Client{{Process: foreignServer, Load: busy}, {Process: tenant, Load: idle}},
			expected: []device.Client{{Process: foreignServer, Load: busy}, {Process: tenant, Load: idle}},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(testCase.expected, gpu.removeMPSServer(testCase.clients)); diff != "" {
				t.Errorf("Unexpected clients (-expected +actual):\n%s", diff)
			}
		})
	}
}
