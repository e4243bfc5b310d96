package containeredits

import (
	"context"
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

type fakeMemoryLimits struct {
	hasFailed bool
}

func (f fakeMemoryLimits) HasLastSetFailed(string) bool {
	return f.hasFailed
}

// fakeMIGInstances has one instance for every claim, unless instanceID is empty.
type fakeMIGInstances struct {
	instanceID string
}

func (f fakeMIGInstances) WaitForAccess(context.Context, string, types.UID, v1alpha1.MIGInstance) (device.Access, error) {
	if f.instanceID == "" {
		return device.Access{}, errors.New("no instance")
	}
	return device.Access{InstanceID: f.instanceID}, nil
}

func (f fakeMIGInstances) FindAccess(string, types.UID, v1alpha1.MIGInstance) (device.Access, bool) {
	return device.Access{InstanceID: f.instanceID}, f.instanceID != ""
}

type fakeSMPartitions struct {
	isEnforced bool
}

func (f fakeSMPartitions) WaitForAccess(context.Context, model.Pod, grant.Grant) (device.Access, bool, error) {
	if !f.isEnforced {
		return device.Access{}, false, nil
	}
	return device.Access{Env: map[string]string{"CUDA_MPS_SM_PARTITION": "partition"}}, true, nil
}

func newMIGGrant() grant.Grant {
	return grant.Grant{VRAM: 10 * size.Gi, MIG: v1alpha1.MIGInstance{Profile: "1g.10gb", Size: 1}}
}

func TestPrepareEditsSetsEnvironment(t *testing.T) {
	vramGrant := grant.Grant{VRAM: 4 * size.Gi}
	smGrant := grant.Grant{VRAM: 4 * size.Gi, SMs: v1alpha1.SMRange{Start: 8, Count: 4}}
	mpsHardware := v1alpha1.Hardware{SMs: v1alpha1.SMLayout{Mechanism: v1alpha1.SMMechanismMPS}}
	testCases := map[string]struct {
		grant               grant.Grant
		hardware            v1alpha1.Hardware
		isObserved          bool
		hasLimitFailed      bool
		isPartitionEnforced bool
		expectedEnv         map[string]string
	}{
		"kernel cap": {
			grant:    vramGrant,
			hardware: v1alpha1.Hardware{Cap: v1alpha1.CapKernel},
			expectedEnv: map[string]string{
				EnvBytes:          "4294967296",
				EnvFraction:       "0.25",
				EnvCards:          "card",
				EnvVisibleDevices: "void",
			},
		},
		"fraction is rounded down": {
			grant:       grant.Grant{VRAM: 8*size.Gi - 1},
			expectedEnv: map[string]string{EnvFraction: "0.499999"},
		},
		"driver cap": {
			grant:       vramGrant,
			hardware:    v1alpha1.Hardware{Cap: v1alpha1.CapDriver},
			expectedEnv: map[string]string{EnvFraction: "1"},
		},
		"driver cap under Observe": {
			grant:       vramGrant,
			hardware:    v1alpha1.Hardware{Cap: v1alpha1.CapDriver},
			isObserved:  true,
			expectedEnv: map[string]string{EnvFraction: "0.25"},
		},
		"driver cap that has failed": {
			grant:          vramGrant,
			hardware:       v1alpha1.Hardware{Cap: v1alpha1.CapDriver},
			hasLimitFailed: true,
			expectedEnv:    map[string]string{EnvFraction: "0.25"},
		},
		"MIG instance": {
			grant:       newMIGGrant(),
			expectedEnv: map[string]string{EnvFraction: "1"},
		},
		"MPS partition": {
			grant:               smGrant,
			hardware:            mpsHardware,
			isPartitionEnforced: true,
			expectedEnv: map[string]string{
				EnvSMStart:              "8",
				EnvSMCount:              "4",
				EnvSMMechanism:          "MPS",
				"CUDA_MPS_SM_PARTITION": "partition",
			},
		},
		"MPS partition that has failed": {
			grant:       smGrant,
			hardware:    mpsHardware,
			expectedEnv: map[string]string{EnvSMStart: "8", EnvSMCount: "4", EnvSMMechanism: "GreenContext"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			node := agenttest.NewNode(&model.Card{Device: &agenttest.Device{}, Hardware: &testCase.hardware})
			if testCase.isObserved {
				node.Mode = model.EnforcementObserve
			}
			manager := NewManager(Options{
				LibraryCaps:  fakeLibraryCaps{},
				Cards:        node,
				Admission:    node,
				MemoryLimits: fakeMemoryLimits{hasFailed: testCase.hasLimitFailed},
				MIGInstances: fakeMIGInstances{instanceID: "MIG-1"},
				SMPartitions: fakeSMPartitions{isEnforced: testCase.isPartitionEnforced},
			})
			container := agenttest.NewContainer("tenant", testCase.grant)

			edits, err := manager.PrepareEdits(t.Context(), container.Pod, container.Grants)

			RequireNoError(t, err)
			for variable, expected := range testCase.expectedEnv {
				RequireNoError(t, CheckValue(variable, edits.Env[variable], expected))
			}
		})
	}
}

func TestPrepareEditsFailsForMissingCard(t *testing.T) {
	node := agenttest.NewNode(nil)
	container := agenttest.NewContainer("tenant", grant.Grant{VRAM: size.Gi})

	_, err := NewManager(Options{Cards: node, Admission: node}).PrepareEdits(t.Context(), container.Pod, container.Grants)

	RequireNoError(t, CheckErrorContains(err, "card card: the card's driver does not list it"))
}

func TestStopContainersWithStaleDevices(t *testing.T) {
	vramGrant := grant.Grant{VRAM: size.Gi}
	migChecksum := model.ComputeDeviceChecksum(device.Access{InstanceID: "MIG-1"})
	testCases := map[string]struct {
		grant            grant.Grant
		injectedChecksum string
		card             *model.Card
		instanceID       string
		expectedStop     bool
	}{
		"same device nodes": {
			grant:            vramGrant,
			injectedChecksum: "a",
			card:             &model.Card{DeviceChecksum: "a"},
		},
		"changed device nodes": {
			grant:            vramGrant,
			injectedChecksum: "a",
			card:             &model.Card{DeviceChecksum: "b"},
			expectedStop:     true,
		},
		"no injected checksum": {
			grant: vramGrant,
			card:  &model.Card{DeviceChecksum: "b"},
		},
		"faulty card": {
			grant:            vramGrant,
			injectedChecksum: "a",
			card:             &model.Card{DeviceChecksum: "b", Fault: errors.New("wedged")},
		},
		"missing card": {
			grant:            vramGrant,
			injectedChecksum: "a",
		},
		"same MIG instance": {
			grant:            newMIGGrant(),
			injectedChecksum: migChecksum,
			instanceID:       "MIG-1",
		},
		"recreated MIG instance": {
			grant:            newMIGGrant(),
			injectedChecksum: migChecksum,
			instanceID:       "MIG-2",
			expectedStop:     true,
		},
		"unknown MIG instance": {
			grant:            newMIGGrant(),
			injectedChecksum: migChecksum,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			node := agenttest.NewNode(testCase.card)
			container := agenttest.NewContainer("tenant", testCase.grant)
			container.DeviceChecksum = testCase.injectedChecksum
			node.AddTenant(container)
			manager := NewManager(Options{
				LibraryCaps:  fakeLibraryCaps{},
				Cards:        node,
				Containers:   node,
				MIGInstances: fakeMIGInstances{instanceID: testCase.instanceID},
			})

			manager.StopContainersWithStaleDevices(t.Context())

			RequireNoError(t, CheckValue("whether the container was stopped", len(node.ListStops()) == 1, testCase.expectedStop))
		})
	}
}
