package fit_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestNodeFilters(t *testing.T) {
	testCases := map[string]struct {
		editNode               func(*state.NodeSnapshot)
		editFilters            func(*fit.NodeFilters)
		pod                    *corev1.Pod
		expected               fit.NodeReason
		expectedIsUnresolvable bool
	}{
		"exact fit": {
			pod:      newPod("cpu=4 memory=8Gi"),
			expected: fit.NodeFits,
		},
		"insufficient CPU": {
			pod:      newPod("cpu=4001m"),
			expected: fit.NodeInsufficientCPU,
		},
		"insufficient memory": {
			pod:      newPod("memory=9Gi"),
			expected: fit.NodeInsufficientMemory,
		},
		"more CPU than is allocatable": {
			pod:                    newPod("cpu=8001m"),
			expected:               fit.NodeCPUTooSmall,
			expectedIsUnresolvable: true,
		},
		"allocatable memory takes precedence over free CPU and a cordon": {
			editNode:               func(node *state.NodeSnapshot) { node.Object.Spec.Unschedulable = true },
			pod:                    newPod("cpu=5 memory=17Gi"),
			expected:               fit.NodeMemoryTooSmall,
			expectedIsUnresolvable: true,
		},
		"overcommitted CPU that the pod does not request": {
			editNode: func(node *state.NodeSnapshot) { node.FreeResources.MilliCPU = -1 },
			pod:      newPod("memory=1Gi"),
			expected: fit.NodeFits,
		},
		"pod limit": {
			editNode: func(node *state.NodeSnapshot) { node.FreeResources.Pods = 0 },
			pod:      newPod(""),
			expected: fit.NodeTooManyPods,
		},
		"no Node object": {
			editNode:               func(node *state.NodeSnapshot) { node.Object = nil },
			pod:                    newPod(""),
			expected:               fit.NodeNotFound,
			expectedIsUnresolvable: true,
		},
		"a cordon takes precedence over CPU": {
			editNode:               func(node *state.NodeSnapshot) { node.Object.Spec.Unschedulable = true },
			pod:                    newPod("cpu=5"),
			expected:               fit.NodeCordoned,
			expectedIsUnresolvable: true,
		},
		"tolerated cordon": {
			editNode: func(node *state.NodeSnapshot) { node.Object.Spec.Unschedulable = true },
			pod:      newPod("", withToleration(corev1.TaintNodeUnschedulable)),
			expected: fit.NodeFits,
		},
		"untolerated taint": {
			editNode:               withTaint(corev1.TaintEffectNoSchedule),
			pod:                    newPod(""),
			expected:               fit.NodeTainted,
			expectedIsUnresolvable: true,
		},
		"tolerated taint": {
			editNode: withTaint(corev1.TaintEffectNoSchedule),
			pod:      newPod("", withToleration("team")),
			expected: fit.NodeFits,
		},
		"PreferNoSchedule taint": {
			editNode: withTaint(corev1.TaintEffectPreferNoSchedule),
			pod:      newPod(""),
			expected: fit.NodeFits,
		},
		"node selector": {
			pod:                    newPod("", func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"zone": "b"} }),
			expected:               fit.NodeNotSelected,
			expectedIsUnresolvable: true,
		},
		"another node is required": {
			editFilters:            func(filters *fit.NodeFilters) { filters.RequireNode("other") },
			pod:                    newPod(""),
			expected:               fit.NodeNotSelected,
			expectedIsUnresolvable: true,
		},
		"conflicting replica": {
			editFilters:            func(filters *fit.NodeFilters) { filters.AddConflictingReplica(nodeName) },
			pod:                    newPod(""),
			expected:               fit.NodeHasConflictingReplica,
			expectedIsUnresolvable: true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			node := &state.NodeSnapshot{
				Name:          nodeName,
				Object:        fixture.ParseFleet(t, "nodes: [{name: n, cpu: 8, memory: 16Gi}]")[0].ToNodeObject(),
				FreeResources: request.Resources{MilliCPU: 4000, Memory: 8 * size.Gi, Pods: 1},
			}
			if testCase.editNode != nil {
				testCase.editNode(node)
			}
			filters := fit.NewNodeFilters(testCase.pod, parseRequest(t, testCase.pod))
			if testCase.editFilters != nil {
				testCase.editFilters(filters)
			}

			actual := filters.Check(node)
			fixture.RequireNoError(t,
				fixture.CheckValue("reason", actual, testCase.expected),
				fixture.CheckValue("IsUnresolvable", actual.IsUnresolvable(), testCase.expectedIsUnresolvable),
				fixture.CheckValue("has a description", filters.DescribeFailure(node) != "", testCase.expected != fit.NodeFits),
			)
		})
	}
}

func withTaint(effect corev1.TaintEffect) func(*state.NodeSnapshot) {
	return func(node *state.NodeSnapshot) {
		node.Object.Spec.Taints = []corev1.Taint{{Key: "team", Effect: effect}}
	}
}

func withToleration(key string) fixture.PodOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: key, Operator: corev1.TolerationOpExists}}
	}
}
