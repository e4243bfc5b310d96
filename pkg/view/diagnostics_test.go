package view_test

import (
	"slices"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-sh/berth/pkg/core/diagnostics"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

// newSchedulerLease returns a Lease with a duration of 15 seconds.
func newSchedulerLease(namespace string, renewTime time.Time) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		Namespace: namespace,
		Name:      "berth-scheduler",
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       new("replica"),
			LeaseDurationSeconds: new(int32(15)),
			RenewTime:            new(metav1.NewMicroTime(renewTime)),
		},
	}
}

// newAdmissionPolicies returns Berth's policies, each with one resource rule and a binding with the given action.
func newAdmissionPolicies(action admissionv1.ValidationAction) []runtime.Object {
	names := []string{
		"berth-grant-immutable", "berth-grant-author", "berth-agent-own-node", "berth-node-name", "berth-units",
		"berth-scheduler-name", "berth-placeholders", "berth-unified-memory", "berth-unified-memory-by-card",
		"berth-node-requests", "berth-scheduler-nodes", "berth-controller-nodes",
	}
	var objects []runtime.Object
	for _, name := range names {
		policy := &admissionv1.ValidatingAdmissionPolicy{Name: name}
		policy.Spec.MatchConstraints = &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{}}}
		binding := &admissionv1.ValidatingAdmissionPolicyBinding{Name: name}
		binding.Spec.PolicyName = name
		binding.Spec.ValidationActions = []admissionv1.ValidationAction{action}
		objects = append(objects, policy, binding)
	}
	return objects
}

func TestRunDiagnostics(t *testing.T) {
	now := time.Date(2027, time.January, 1, 12, 0, 0, 0, time.UTC)
	mutatingBinding := &admissionv1.MutatingAdmissionPolicyBinding{
		Name: "berth-scheduler-name",
		Spec: admissionv1.MutatingAdmissionPolicyBindingSpec{PolicyName: "berth-scheduler-name"},
	}
	markPending := func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodPending }
	testCases := map[string]struct {
		objects         []runtime.Object
		setUp           func(*fakecluster.Cluster)
		checkName       string
		expectedResult  diagnostics.Result
		expectedFinding string
	}{
		"supported version": {
			checkName:       "Kubernetes",
			expectedResult:  diagnostics.ResultOK,
			expectedFinding: "v1.37.0",
		},
		"old version": {
			setUp:           func(cluster *fakecluster.Cluster) { cluster.SetServerVersion("v1.20.5") },
			checkName:       "Kubernetes",
			expectedResult:  diagnostics.ResultFailure,
			expectedFinding: "v1.20.5; Berth supports",
		},
		"future version": {
			setUp:           func(cluster *fakecluster.Cluster) { cluster.SetServerVersion("v1.99.0") },
			checkName:       "Kubernetes",
			expectedResult:  diagnostics.ResultWarning,
			expectedFinding: "v1.99.0; Berth supports",
		},
		"no CRDs": {
			setUp:           func(cluster *fakecluster.Cluster) { cluster.Kubernetes.Resources = nil },
			checkName:       "CRDs",
			expectedResult:  diagnostics.ResultFailure,
			expectedFinding: "missing: GPUCard, GPUNodePool, GPUPolicy, GPURepack, GPUUsageRecord, GPUWorker, NamespaceUsage, WorkingSet",
		},
		"enforced admission policies": {
			objects:         append(newAdmissionPolicies(admissionv1.Deny), mutatingBinding),
			checkName:       "admission",
			expectedResult:  diagnostics.ResultOK,
			expectedFinding: "grants are protected",
		},
		"admission policies that only warn": {
			objects:         append(newAdmissionPolicies(admissionv1.Warn), mutatingBinding),
			checkName:       "admission",
			expectedResult:  diagnostics.ResultFailure,
			expectedFinding: "not enforced: berth-grant-immutable, berth-grant-author",
		},
		"policies that restrict the components only warn": {
			objects:         append(newAdmissionPolicies(admissionv1.Warn), mutatingBinding),
			checkName:       "admission",
			expectedResult:  diagnostics.ResultFailure,
			expectedFinding: "berth-node-requests, berth-scheduler-nodes, berth-controller-nodes",
		},
		"scheduler name policy without its mutating policy": {
			objects:         newAdmissionPolicies(admissionv1.Deny),
			checkName:       "admission",
			expectedResult:  diagnostics.ResultFailure,
			expectedFinding: "not enforced: berth-scheduler-name",
		},
		"reservation PriorityClass": {
			objects:         []runtime.Object{&schedulingv1.PriorityClass{Name: "berth-reservation"}},
			checkName:       "priority",
			expectedResult:  diagnostics.ResultOK,
			expectedFinding: "exists",
		},
		"only another PriorityClass": {
			objects:         []runtime.Object{&schedulingv1.PriorityClass{Name: "high"}},
			checkName:       "priority",
			expectedResult:  diagnostics.ResultFailure,
			expectedFinding: "PriorityClass berth-reservation is missing",
		},
		// The Lease is valid for its duration of 15s plus the tolerated clock skew of 15s.
		"Lease within its duration plus the clock skew": {
			objects:         []runtime.Object{newSchedulerLease("berth", now.Add(-29*time.Second))},
			checkName:       "scheduler",
			expectedResult:  diagnostics.ResultOK,
			expectedFinding: "has a leader in namespace berth",
		},
		"expired Lease": {
			objects:         []runtime.Object{newSchedulerLease("berth", now.Add(-30*time.Second))},
			checkName:       "scheduler",
			expectedResult:  diagnostics.ResultFailure,
			expectedFinding: "has no leader",
		},
		"two installations": {
			objects:         []runtime.Object{newSchedulerLease("a", now), newSchedulerLease("b", now)},
			checkName:       "scheduler",
			expectedResult:  diagnostics.ResultFailure,
			expectedFinding: "has a leader in each of the namespaces a, b",
		},
		"forbidden cards": {
			setUp:           func(cluster *fakecluster.Cluster) { cluster.Forbid("gpucards") },
			checkName:       "cards",
			expectedResult:  diagnostics.ResultWarning,
			expectedFinding: "you are not allowed to read",
		},
		"pending pods": {
			objects: []runtime.Object{
				fixture.NewPod("valid", "vram=1Gi", markPending),
				fixture.NewPod("invalid", "vram=4096", markPending),
				fixture.NewPod("device-plugin", "nvidia.com/gpu=1", markPending),
				fixture.NewPod("non-gpu", "cpu=1", markPending),
			},
			checkName:       "waiting",
			expectedResult:  diagnostics.ResultWarning,
			expectedFinding: "3 pods waiting for a GPU",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, twoNodeFleet)
			cluster.Add(testCase.objects...)
			if testCase.setUp != nil {
				testCase.setUp(cluster)
			}

			report, err := view.NewReader(cluster.Clients()).RunDiagnostics(t.Context(), now)

			fixture.RequireNoError(t, err)
			index := slices.IndexFunc(report.Checks, func(check diagnostics.Check) bool { return check.Name == testCase.checkName })
			if index < 0 {
				t.Fatalf("the report has no check %q: %v", testCase.checkName, report.Checks)
			}
			actual := report.Checks[index]
			fixture.RequireNoError(t,
				fixture.CheckContains(actual.Finding, testCase.expectedFinding),
				fixture.CheckValue("the result", actual.Result, testCase.expectedResult))
		})
	}
}
