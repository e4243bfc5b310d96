package reservation_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

// twoNodes has one card of 12Gi on node a-0, and one of 16Gi on node b-0.
const twoNodes = "{name: a, cards: [{model: a, vram: 12544Mi}]}, {name: b, cards: [{model: b, vram: 16640Mi}]}"

const ownerUID types.UID = "owner"

func TestReservePodSetsReservesAllOrNothing(t *testing.T) {
	testCases := map[string]struct {
		podSets       []reservation.PodSet
		expectedCount int
	}{
		"exact fit": {
			podSets:       []reservation.PodSet{newPodSet(t, 3, "vram=4Gi"), newPodSet(t, 1, "vram=16Gi")},
			expectedCount: 4,
		},
		"the total fits, but not the individual cards": {
			podSets:       []reservation.PodSet{newPodSet(t, 3, "vram=9Gi")},
			expectedCount: 0,
		},
		"a smaller pod set with a selector is retried first": {
			podSets: []reservation.PodSet{
				newPodSet(t, 1, "vram=12Gi"),
				newPodSet(t, 1, "vram=8Gi", fixture.WithCardSelector("berth.sh/model=a")),
			},
			expectedCount: 2,
		},
		"a host port needs a node for each pod": {
			podSets:       []reservation.PodSet{newPodSet(t, 3, "vram=1Gi", withHostPort)},
			expectedCount: 0,
		},
		"anti-affinity needs a node for each pod": {
			podSets:       []reservation.PodSet{newPodSet(t, 3, "vram=1Gi", withAntiAffinityToItself)},
			expectedCount: 0,
		},
		"anti-affinity with enough nodes": {
			podSets:       []reservation.PodSet{newPodSet(t, 2, "vram=1Gi", withAntiAffinityToItself)},
			expectedCount: 2,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := statefixture.NewCluster(t, twoNodes)
			allocations, _ := reservation.ReservePodSets(planner.New(cluster),
				state.ReservationOwner{UID: ownerUID}, testCase.podSets, nil)
			fixture.RequireNoError(t,
				fixture.CheckValue("returned reservations", len(allocations), testCase.expectedCount),
				fixture.CheckValue("reservations in the cluster",
					cluster.UnboundReservationCount(ownerUID), testCase.expectedCount),
			)
		})
	}
}

func TestReservationRestoredAfterBindFailure(t *testing.T) {
	cluster := statefixture.NewCluster(t, twoNodes)
	nodePlanner := planner.New(cluster)
	podSet := newPodSet(t, 2, "vram=12Gi")
	reservation.ReservePodSets(nodePlanner, state.ReservationOwner{UID: ownerUID}, []reservation.PodSet{podSet}, nil)

	// assumePod returns nil if the pod does not fit.
	assumePod := func(pod *corev1.Pod) *state.PodAllocation {
		evaluator := nodePlanner.NewEvaluator(podSet.Request, cluster.ResolvePendingPod(pod))
		allocation, fits := evaluator.PlanAllocationOnBestNode(pod, fit.NewNodeFilters(pod, podSet.Request), state.Assumed)
		if fits {
			cluster.AssumePod(allocation, evaluator.PendingPod)
		}
		return allocation
	}
	unrelatedPod := fixture.NewPod("unrelated", "vram=12Gi")
	podInOtherNamespace := podSet.Pod.DeepCopy()
	podInOtherNamespace.Namespace = "other"
	requireState := func(step string, expectedCount int, expectedUnrelatedPodFits bool) {
		t.Helper()
		fixture.RequireNoError(t,
			fixture.CheckValue("unbound reservations "+step, cluster.UnboundReservationCount(ownerUID), expectedCount),
			fixture.CheckValue("unrelated pod fits "+step, assumePod(unrelatedPod) != nil, expectedUnrelatedPodFits),
			fixture.CheckValue("pod in another namespace fits "+step, assumePod(podInOtherNamespace) != nil, false),
		)
	}

	assumePod(podSet.Pod)
	cluster.ReleaseAllocation(podSet.Pod.UID, state.Assumed)
	requireState("after a failed bind", 2, false)

	allocation := assumePod(podSet.Pod)
	cluster.SetPod(fixture.BindPod(t, podSet.Pod, allocation.NodeName, allocation.Record))
	requireState("after a bind", 1, false)

	cluster.ReleaseReservations(ownerUID)
	requireState("after the release", 0, true)
}

func newPodSet(t *testing.T, count int, limits string, options ...fixture.PodOption) reservation.PodSet {
	t.Helper()
	pod := fixture.NewPod("member", limits, options...)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AnnotationWorkload, "workload/"+limits)
	return reservation.PodSet{Pod: pod, Request: statefixture.ParseRequest(t, pod), Count: count, Key: state.NewPodSetKey(pod)}
}

func withHostPort(pod *corev1.Pod) {
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
}

func withAntiAffinityToItself(pod *corev1.Pod) {
	pod.Labels = map[string]string{"app": "member"}
	term := corev1.PodAffinityTerm{
		TopologyKey:   corev1.LabelHostname,
		LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
	}
	pod.Spec.Affinity = &corev1.Affinity{
		PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}},
	}
}
