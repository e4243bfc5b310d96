package autoscalerchecks_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/autoscaler"
	"github.com/berth-sh/berth/pkg/core/diagnostics"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/view/autoscalerchecks"
	"github.com/berth-sh/berth/test/fixture"
)

const gpuLabel = "cloud.google.com/gke-accelerator"

// testEnv is a cluster with Cluster Autoscaler, and one node that has a card and a tenant.
type testEnv struct {
	autoscalerchecks.Inputs
	node   *corev1.Node
	tenant *corev1.Pod
}

func newTestEnv(t *testing.T) *testEnv {
	t.Helper()
	objects := simulate.NewObjectsFromFleet(fixture.ParseFleet(t, "nodes: [{name: gpu, cards: [arc-b580]}]"))
	objects.Pods = []corev1.Pod{*fixture.NewBoundPod(t, "tenant", "gpu-0", grant.Grant{Card: objects.Cards[0].Name, VRAM: size.Gi})}
	return &testEnv{Objects: objects, HasClusterAutoscalerStatus: true, Now: time.Now(), node: &objects.Nodes[0], tenant: &objects.Pods[0]}
}

// addPool adds the pool l4, whose condition AbleToScaleUp has the given status and reason.
func (e *testEnv) addPool(status metav1.ConditionStatus, reason string) {
	condition := metav1.Condition{Type: v1alpha1.ConditionAbleToScaleUp, Status: status, Reason: reason, Message: "The cause."}
	e.Pools = append(e.Pools, v1alpha1.GPUNodePool{Name: "l4", Status: v1alpha1.GPUNodePoolStatus{Conditions: []metav1.Condition{condition}}})
}

func TestCheckAutoscalers(t *testing.T) {
	const passed = "ok autoscaler"
	testCases := map[string]struct {
		modify func(env *testEnv)
		// expected is a part of the only check, formatted as "<result> <name>: <finding>; <next step>".
		expected string
	}{
		"no problem": {modify: func(*testEnv) {}, expected: passed},
		"pool that waits for nodes": {
			modify:   func(env *testEnv) { env.addPool(metav1.ConditionTrue, v1alpha1.ReasonNodesRequested) },
			expected: passed,
		},
		"invalid pool": {
			modify:   func(env *testEnv) { env.addPool(metav1.ConditionFalse, v1alpha1.ReasonInvalidSpec) },
			expected: "FAIL pools: GPUNodePool l4 cannot grow: The cause.; correct the spec with kubectl edit gpunodepool l4",
		},
		"pool with a rejected placeholder": {
			modify:   func(env *testEnv) { env.addPool(metav1.ConditionFalse, v1alpha1.ReasonRequestRejected) },
			expected: "FAIL pools: GPUNodePool l4 cannot grow: The cause.; allow the pods with the label berth.sh/node-request",
		},
		"pool at its maximum": {
			modify:   func(env *testEnv) { env.addPool(metav1.ConditionFalse, v1alpha1.ReasonMaxNodesReached) },
			expected: "warn pools: GPUNodePool l4 cannot grow: The cause.; run kubectl berth plan --pool l4",
		},
		"pool in backoff": {
			modify:   func(env *testEnv) { env.addPool(metav1.ConditionFalse, v1alpha1.ReasonBackoff) },
			expected: "warn pools: GPUNodePool l4 cannot grow: The cause.; compare GPUNodePool l4 with",
		},
		"GPU label": {
			modify:   func(env *testEnv) { env.node.Labels[gpuLabel] = "" },
			expected: "FAIL GPU label: Cluster Autoscaler counts node gpu-0 as unready",
		},
		"GPU label with only a pool as the sign of the autoscaler": {
			modify: func(env *testEnv) {
				env.HasClusterAutoscalerStatus = false
				env.Pools = []v1alpha1.GPUNodePool{{Spec: v1alpha1.GPUNodePoolSpec{Autoscaler: v1alpha1.AutoscalerClusterAutoscaler}}}
				env.node.Labels[gpuLabel] = "l4"
			},
			expected: "FAIL GPU label",
		},
		"GPU label without an autoscaler": {
			modify: func(env *testEnv) {
				env.HasClusterAutoscalerStatus = false
				env.node.Labels[gpuLabel] = "l4"
			},
			expected: "warn GPU label: if it is enabled",
		},
		"GPU label with a recognized resource": {
			modify: func(env *testEnv) {
				env.node.Labels[gpuLabel] = "l4"
				env.node.Status.Allocatable["microsoft.com/directx"] = resource.MustParse("1")
			},
			expected: passed,
		},
		"GPU label on a node without cards": {
			modify: func(env *testEnv) {
				env.node.Labels[gpuLabel] = "l4"
				env.Objects.Cards = nil
			},
			expected: passed,
		},
		"advertised VRAM": {
			modify:   func(env *testEnv) { env.node.Status.Allocatable[v1alpha1.ResourceVRAM] = resource.MustParse("12Gi") },
			expected: "FAIL resources: a berth.sh resource is allocatable on node gpu-0",
		},
		"scheduler configuration": {
			modify: func(env *testEnv) {
				container := corev1.Container{Image: "example.com/cluster-autoscaler:v1", Args: []string{"--scheduler-config-file=/config"}}
				pod := corev1.Pod{Namespace: "kube-system", Name: "autoscaler", Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}
				env.Objects.Pods = append(env.Objects.Pods, pod)
			},
			expected: "warn simulation: pod kube-system/autoscaler has --scheduler-config-file",
		},
		"old uninitialized node": {
			modify:   func(env *testEnv) { env.node.Labels["karpenter.sh/nodepool"] = "gpu" },
			expected: "warn NodeClaims: Karpenter has not initialized node gpu-0",
		},
		"new uninitialized node": {
			modify: func(env *testEnv) {
				env.node.Labels["karpenter.sh/nodepool"] = "gpu"
				env.node.CreationTimestamp = metav1.NewTime(env.Now)
			},
			expected: passed,
		},
		"expiring node": {
			modify:   func(env *testEnv) { env.ExpiringNodeNames = sets.New("gpu-0") },
			expected: "warn expiry: Karpenter will drain node gpu-0",
		},
		"tenant of a DaemonSet": {
			modify: func(env *testEnv) {
				env.tenant.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
			},
			expected: "warn DaemonSets: an autoscaler can remove a node in spite of tenant default/tenant",
		},
		"expendable tenant": {
			modify:   func(env *testEnv) { env.tenant.Spec.Priority = new(int32(-11)) },
			expected: "warn expendable: Cluster Autoscaler ignores tenant default/tenant",
		},
		"expendable tenant on a protected node": {
			modify: func(env *testEnv) {
				env.tenant.Spec.Priority = new(int32(-11))
				env.node.Annotations = autoscaler.AddProtection(nil)
			},
			expected: passed,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t)
			testCase.modify(env)
			var report diagnostics.Report

			autoscalerchecks.CheckAutoscalers(&report, env.Inputs)

			if len(report.Checks) != 1 {
				t.Fatalf("the report has the checks %+v, expected one", report.Checks)
			}
			check := report.Checks[0]
			actual := fmt.Sprintf("%s %s: %s; %s", check.Result, check.Name, check.Finding, check.NextStep)
			fixture.RequireNoError(t, fixture.CheckContains(actual, testCase.expected))
		})
	}
}

func TestSuggestedPatchResolvesGPULabelCheck(t *testing.T) {
	env := newTestEnv(t)
	env.node.Labels[gpuLabel] = "l4"
	var before, after diagnostics.Report
	autoscalerchecks.CheckAutoscalers(&before, env.Inputs)
	_, quotedPatch, _ := strings.Cut(before.Checks[0].NextStep, " -p ")

	fixture.RequireNoError(t, json.Unmarshal([]byte(strings.Trim(quotedPatch, "'")), env.node))
	autoscalerchecks.CheckAutoscalers(&after, env.Inputs)

	fixture.RequireNoError(t, after.Err())
}

func TestCheckAutoscalersAddsNothingWithoutAutoscaler(t *testing.T) {
	env := newTestEnv(t)
	env.HasClusterAutoscalerStatus = false
	var report diagnostics.Report

	autoscalerchecks.CheckAutoscalers(&report, env.Inputs)

	fixture.RequireNoError(t, fixture.CheckValue("check count", len(report.Checks), 0))
}
