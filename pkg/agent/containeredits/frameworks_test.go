package containeredits

import (
	"errors"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
)

type fakeLibraryCaps struct {
	injection *model.LibraryInjection
	err       error
}

func (f fakeLibraryCaps) PrepareInjection([]grant.Grant) (*model.LibraryInjection, error) {
	return f.injection, f.err
}

// prepareEditsOnNode returns the edits for a container that has containerGrant on the card of node.
func prepareEditsOnNode(t *testing.T, node *agenttest.Node, library fakeLibraryCaps, containerGrant grant.Grant) Edits {
	t.Helper()
	manager := NewManager(Options{
		Cards:        node,
		Admission:    node,
		MemoryLimits: fakeMemoryLimits{},
		LibraryCaps:  library,
		MIGInstances: fakeMIGInstances{instanceID: "MIG-1"},
		RecordEvent:  node.RecordEvent,
	})
	container := agenttest.NewContainer("tenant", containerGrant)
	edits, err := manager.PrepareEdits(t.Context(), container.Pod, container.Grants)
	RequireNoError(t, err)
	return edits
}

func TestBuildFrameworkEnv(t *testing.T) {
	// The card has 16Gi. Without the context, 4Gi leaves 3328Mi, and 10Gi leaves 9216Mi.
	fixed := grant.Grant{VRAM: 4 * size.Gi}
	burstable := grant.Grant{VRAM: 4 * size.Gi, BurstLimit: 10 * size.Gi}
	testCases := map[string]struct {
		grant        grant.Grant
		capKind      v1alpha1.CapKind
		isObserved   bool
		containerEnv []string
		expected     map[string]string
	}{
		"fixed budget": {
			grant:        fixed,
			containerEnv: []string{"XLA_CLIENT_MEM_FRACTION_NOTE=1"},
			expected: map[string]string{
				envJAXFraction: "0.203125", envTensorFlowGrowth: "true", envTensorFlowLimit: "4096", envPaddleLimit: "3328",
			},
		},
		"budget is reported as the card's total": {
			grant:   fixed,
			capKind: v1alpha1.CapDriver,
			expected: map[string]string{
				envJAXFraction: "0.8125", envTensorFlowGrowth: "true", envTensorFlowLimit: "4096", envPaddleLimit: "3328",
			},
		},
		"budget is smaller than a context": {
			grant: grant.Grant{VRAM: 512 * size.Mi},
			expected: map[string]string{
				envJAXFraction: "0.007812", envTensorFlowGrowth: "true", envTensorFlowLimit: "512", envPaddleLimit: "128",
			},
		},
		"pod turns TensorFlow's growth on": {
			grant:        grant.Grant{VRAM: size.Gi},
			containerEnv: []string{"TF_FORCE_GPU_ALLOW_GROWTH=true"},
			expected:     map[string]string{envJAXFraction: "0.015625", envTensorFlowLimit: "1024", envPaddleLimit: "256"},
		},
		"pod sets JAX's older variable": {
			grant:        fixed,
			containerEnv: []string{"XLA_PYTHON_CLIENT_MEM_FRACTION=0.24"},
			expected:     map[string]string{envTensorFlowGrowth: "true", envPaddleLimit: "3328"},
		},
		"pod sets JAX's newer variable": {
			grant:        fixed,
			containerEnv: []string{"XLA_CLIENT_MEM_FRACTION=0.24"},
			expected:     map[string]string{envTensorFlowGrowth: "true", envPaddleLimit: "3328"},
		},
		"pod sets every variable, some to an empty value": {
			grant:        fixed,
			containerEnv: []string{"XLA_PYTHON_CLIENT_MEM_FRACTION=", "TF_FORCE_GPU_ALLOW_GROWTH=false", "FLAGS_gpu_memory_limit_mb=0"},
			expected:     map[string]string{},
		},
		"burstable pools grow on demand": {
			grant: burstable,
			expected: map[string]string{
				envJAXPreallocate: "false", envJAXFraction: "0.5625",
				envTensorFlowGrowth: "true", envTensorFlowLimit: "10240", envPaddleLimit: "3328",
			},
		},
		"burstable pod asks to preallocate": {
			grant:        burstable,
			containerEnv: []string{"XLA_PYTHON_CLIENT_PREALLOCATE=true", "TF_FORCE_GPU_ALLOW_GROWTH=false"},
			expected:     map[string]string{envJAXFraction: "0.203125", envTensorFlowLimit: "3328", envPaddleLimit: "3328"},
		},
		"burstable pod asks to preallocate, and may see its limit as the total": {
			grant:        burstable,
			capKind:      v1alpha1.CapDriver,
			containerEnv: []string{"XLA_PYTHON_CLIENT_PREALLOCATE=true", "TF_FORCE_GPU_ALLOW_GROWTH=false"},
			expected:     map[string]string{envJAXFraction: "0.325", envTensorFlowLimit: "3328", envPaddleLimit: "3328"},
		},
		"whole card": {grant: grant.Grant{VRAM: 15 * size.Gi, Exclusive: true}},
		"MIG":        {grant: newMIGGrant()},
		"Observe":    {grant: fixed, isObserved: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			node := agenttest.NewNode(&model.Card{Device: &agenttest.Device{}, Hardware: &v1alpha1.Hardware{Cap: testCase.capKind}})
			if testCase.isObserved {
				node.Mode = model.EnforcementObserve
			}
			edits := prepareEditsOnNode(t, node, fakeLibraryCaps{}, testCase.grant)
			agenttest.RequireEqual(t, "variables", edits.PoolLimits.BuildFrameworkEnv(testCase.containerEnv), testCase.expected)
		})
	}
}

func TestPrepareEditsAppliesLibraryCap(t *testing.T) {
	injection := &model.LibraryInjection{Limit: 4 * size.Gi, ReadOnlyMounts: map[string]string{model.LibraryCapPath: "/libvgpu.so"}}
	testCases := map[string]struct {
		library              fakeLibraryCaps
		expectedSource       string
		expectedFraction     string
		expectedPoolFraction string
		expectedEvents       []string
	}{
		"library reports the budget as the total": {
			library:              fakeLibraryCaps{injection: injection},
			expectedSource:       "/libvgpu.so",
			expectedFraction:     "1",
			expectedPoolFraction: "0.8125",
		},
		"failure does not block the container": {
			library:              fakeLibraryCaps{err: errors.New("no space left on device")},
			expectedFraction:     "0.25",
			expectedPoolFraction: "0.203125",
			expectedEvents:       []string{"tenant Uncapped"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			node := agenttest.NewNode(agenttest.NewCard(&agenttest.Device{}))
			edits := prepareEditsOnNode(t, node, testCase.library, grant.Grant{VRAM: 4 * size.Gi})
			RequireNoError(t,
				CheckValue("the library's source", edits.ReadOnlyMounts[model.LibraryCapPath], testCase.expectedSource),
				CheckValue(EnvFraction, edits.Env[EnvFraction], testCase.expectedFraction),
				CheckValue(EnvPoolFraction, edits.Env[EnvPoolFraction], testCase.expectedPoolFraction),
			)
			agenttest.RequireEqual(t, "events", node.ListEvents(), testCase.expectedEvents)
		})
	}
}
