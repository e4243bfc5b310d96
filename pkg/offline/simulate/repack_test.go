package simulate_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/test/fixture"
)

const maxRestarts = 8

func TestPlanRepack(t *testing.T) {
	// The cluster has two nodes, each with one card of 12Gi. The pending pod requests 9Gi.
	testCases := map[string]struct {
		firstNodeTenants  []*corev1.Pod
		secondNodeTenants []*corev1.Pod
		// expectedMoves has the name of each restarted pod and the node of its replacement.
		expectedMoves      []string
		expectedReasonPart string
	}{
		"the smaller of two tenants restarts": {
			firstNodeTenants:  []*corev1.Pod{newRestartablePod("a", "vram=5Gi")},
			secondNodeTenants: []*corev1.Pod{newRestartablePod("b", "vram=4Gi")},
			expectedMoves:     []string{"b to n-0"},
		},
		"the replacement fits no node": {
			firstNodeTenants:   []*corev1.Pod{newRestartablePod("a", "vram=9Gi")},
			secondNodeTenants:  []*corev1.Pod{newRestartablePod("b", "vram=8Gi", markNonPreemptible)},
			expectedReasonPart: "default/a would not fit any node",
		},
		"two tenants restart because a single one cannot move": {
			firstNodeTenants: []*corev1.Pod{newRestartablePod("a", "vram=4Gi", withVolumeClaim)},
			secondNodeTenants: []*corev1.Pod{
				newRestartablePod("b", "vram=2Gi"),
				newRestartablePod("c", "vram=2Gi"),
				newRestartablePod("d", "vram=3Gi"),
			},
			expectedMoves: []string{"d to n-0", "b to n-0"},
		},
		"tenants are not preemptible or have no controller": {
			firstNodeTenants:   []*corev1.Pod{newRestartablePod("a", "vram=4Gi", markNonPreemptible)},
			secondNodeTenants:  []*corev1.Pod{fixture.NewPod("b", "vram=4Gi", fixture.MarkPreemptible)},
			expectedReasonPart: "No pod can be restarted",
		},
		"a PDB protects the only restartable tenant": {
			firstNodeTenants:   []*corev1.Pod{newRestartablePod("a", "vram=4Gi", withProtectedLabel)},
			secondNodeTenants:  []*corev1.Pod{newRestartablePod("b", "vram=4Gi", markNonPreemptible)},
			expectedReasonPart: "PodDisruptionBudget",
		},
		"a PDB protects the smaller tenant": {
			firstNodeTenants:  []*corev1.Pod{newRestartablePod("a", "vram=4Gi", withProtectedLabel)},
			secondNodeTenants: []*corev1.Pod{newRestartablePod("b", "vram=5Gi")},
			expectedMoves:     []string{"b to n-0"},
		},
		"a tenant with a volume stays on its node": {
			firstNodeTenants:   []*corev1.Pod{newRestartablePod("a", "vram=4Gi", withVolumeClaim)},
			secondNodeTenants:  []*corev1.Pod{newRestartablePod("b", "vram=4Gi", markNonPreemptible)},
			expectedReasonPart: "default/a would no longer fit its node, and has a claim",
		},
		"the pod already fits": {
			firstNodeTenants:   []*corev1.Pod{newRestartablePod("a", "vram=4Gi")},
			expectedReasonPart: "fits node n-1 without a repack",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			objects := newTwoNodeObjects(t)
			for _, tenant := range testCase.firstNodeTenants {
				addTenant(t, &objects, 0, tenant)
			}
			for _, tenant := range testCase.secondNodeTenants {
				addTenant(t, &objects, 1, tenant)
			}
			budget := &policyv1.PodDisruptionBudget{Namespace: metav1.NamespaceDefault}
			budget.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "protected"}}
			repacker := simulate.NewRepacker(objects, []*policyv1.PodDisruptionBudget{budget}, maxRestarts)
			pendingPod := fixture.NewPod("pending", "vram=9Gi")

			plan := repacker.PlanRepack(pendingPod, parseRequest(t, pendingPod))
			var actualMoves []string
			for _, move := range plan.Moves {
				actualMoves = append(actualMoves, move.Pod.Name+" to "+move.To.Node)
			}
			if diff := cmp.Diff(testCase.expectedMoves, actualMoves); diff != "" {
				t.Errorf("unexpected moves (-expected +actual):\n%s", diff)
			}
			fixture.RequireNoError(t, fixture.CheckContains(plan.Reason, testCase.expectedReasonPart))
		})
	}
}

func TestPlanRepackDecidesFromClaimsAndNotFromSchedulerMessage(t *testing.T) {
	objects, pendingPod := newFragmentedObjects(t)
	pendingPod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "text of a later release"},
	}
	podRequest := parseRequest(t, pendingPod)
	plan := simulate.NewRepacker(objects, nil, maxRestarts).PlanRepack(pendingPod, podRequest)
	fixture.RequireNoError(t, fixture.CheckValue("moves without a claim", len(plan.Moves), 1))

	repacker := simulate.NewRepacker(objects, nil, maxRestarts)
	unboundClaim := explain.Claim{Kind: "PersistentVolumeClaim", Name: "weights", State: explain.ClaimUnbound}
	repacker.Claims = map[types.UID][]explain.Claim{pendingPod.UID: {unboundClaim}}
	plan = repacker.PlanRepack(pendingPod, podRequest)
	fixture.RequireNoError(t, fixture.CheckContains(plan.Reason, `"weights" is not bound`))
}

func TestNewClusterRestoresReservationsOfRepack(t *testing.T) {
	objects, pendingPod := newFragmentedObjects(t)
	objects.Repacks = []v1alpha1.GPURepack{{
		Name: "repack-1",
		UID:  "repack-1",
		Spec: v1alpha1.GPURepackSpec{
			Pod:      v1alpha1.NewPodReference(pendingPod),
			NodeName: "n-0",
			Restart:  []v1alpha1.PodReference{v1alpha1.NewPodReference(&objects.Pods[0])},
		},
		Status: v1alpha1.GPURepackStatus{Phase: v1alpha1.RepackHeld},
	}}

	cluster := simulate.NewCluster(objects)
	nodes := cluster.ListGPUNodes()
	fixture.RequireNoError(t,
		fixture.CheckValue("free VRAM on n-0", nodes[0].Cards[0].ComputeGrantableVRAM(), 0),
		fixture.CheckValue("free VRAM on n-1", nodes[1].Cards[0].ComputeGrantableVRAM(), 4*size.Gi),
		fixture.CheckValue("owner of the reservation", cluster.FindReservation(pendingPod).Reservation.Owner.Name, "repack-1"),
	)
}

func newTwoNodeObjects(t *testing.T) simulate.Objects {
	t.Helper()
	return newObjects(t, "{name: n, count: 2, cards: ["+formatCards(1, 12)+"]}")
}

// newFragmentedObjects returns two 12Gi cards with a restartable 4Gi tenant on each, and a pending pod of 9Gi.
func newFragmentedObjects(t *testing.T) (objects simulate.Objects, pendingPod *corev1.Pod) {
	t.Helper()
	objects = newTwoNodeObjects(t)
	addTenant(t, &objects, 0, newRestartablePod("a", "vram=4Gi"))
	addTenant(t, &objects, 1, newRestartablePod("b", "vram=4Gi"))
	objects.Pods = append(objects.Pods, *fixture.NewPod("pending", "vram=9Gi"))
	return objects, &objects.Pods[2]
}

// newRestartablePod returns a preemptible pod with a controller of its own.
func newRestartablePod(name, limits string, options ...fixture.PodOption) *corev1.Pod {
	pod := fixture.NewPod(name, limits, fixture.MarkPreemptible)
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", UID: "owner-of-" + pod.UID, Controller: new(true)}}
	for _, option := range options {
		option(pod)
	}
	return pod
}

func markNonPreemptible(pod *corev1.Pod) {
	delete(pod.Annotations, v1alpha1.AnnotationPreemptible)
}

func withProtectedLabel(pod *corev1.Pod) {
	pod.Labels = map[string]string{"app": "protected"}
}

func withVolumeClaim(pod *corev1.Pod) {
	pod.Spec.Volumes = []corev1.Volume{{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}
}
