package planner_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

func TestComputeEffectiveRequest(t *testing.T) {
	rightSizedPod := fixture.NewPod("llm-0", "vram=8Gi", markRightSized)
	podWithoutController := rightSizedPod.DeepCopy()
	podWithoutController.OwnerReferences = nil

	testCases := map[string]struct {
		pod      *corev1.Pod
		freeVRAM size.Bytes
		expected size.Bytes
	}{
		"the limit fits":                 {pod: rightSizedPod, freeVRAM: 9 * size.Gi, expected: 8 * size.Gi},
		"between the need and the limit": {pod: rightSizedPod, freeVRAM: 2504 * size.Mi, expected: 2504 * size.Mi},
		"1Mi below the limit":            {pod: rightSizedPod, freeVRAM: 8191 * size.Mi, expected: 8191 * size.Mi},
		"exactly the last known need":    {pod: rightSizedPod, freeVRAM: 2 * size.Gi, expected: 2 * size.Gi},
		"less than the last known need":  {pod: rightSizedPod, freeVRAM: size.Gi, expected: 2 * size.Gi},
		"pod that is not right-sized": {
			pod:      fixture.NewPod("llm-0", "vram=8Gi"),
			freeVRAM: 3 * size.Gi,
			expected: 8 * size.Gi,
		},
		"right-sized pod with no controller": {pod: podWithoutController, freeVRAM: 3 * size.Gi, expected: 8 * size.Gi},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newClusterWithHistory(t, testCase.freeVRAM)
			sized := planner.ComputeEffectiveRequest(cluster, testCase.pod, statefixture.ParseRequest(t, testCase.pod), cluster.Nodes())
			fixture.RequireNoError(t, fixture.CheckValue("budget", sized.ListCardRequests()[0].VRAM, testCase.expected))
		})
	}
}

// markRightSized makes the pod a right-sized replica of the StatefulSet "llm".
func markRightSized(pod *corev1.Pod) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AnnotationRightSize, "auto")
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "llm", UID: "llm", Controller: new(true)}}
}

// newClusterWithHistory returns a cluster with one 10Gi card that has freeVRAM free. The StatefulSet "llm" has a
// recorded peak of 2Gi, and no recommendation.
func newClusterWithHistory(t *testing.T, freeVRAM size.Bytes) *state.Cluster {
	t.Helper()
	cluster := statefixture.NewCluster(t, "{name: n, cards: [{model: lab, vram: 10496Mi}]}")
	cardName := cluster.Node("n-0").Cards[0].Name
	cluster.SetPod(fixture.NewBoundPod(t, "other", "n-0", grant.Grant{Card: cardName, VRAM: 10*size.Gi - freeVRAM}))

	workingSet := &v1alpha1.WorkingSet{Namespace: "default", Name: "statefulset.llm.main"}
	workingSet.Status.History.Days = []v1alpha1.DailyPeak{{Peak: resource.MustParse("2Gi")}}
	workingSet.Status.History.BusySeconds = 60
	cluster.SetWorkingSet(workingSet)
	return cluster
}
