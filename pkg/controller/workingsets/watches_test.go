package workingsets

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/core/size"
)

func TestHandlePodChangeSkipsPodThatUsesNoCard(t *testing.T) {
	testCases := map[string]struct {
		hasGrant      bool
		usage         size.Bytes
		hasWorkingSet bool
		expectedCount int
	}{
		"no grant, usage or WorkingSet": {expectedCount: 0},
		"grant":                         {hasGrant: true, expectedCount: 1},
		"usage without a grant":         {usage: size.Gi, expectedCount: 1},
		"WorkingSet of earlier usage":   {hasWorkingSet: true, expectedCount: 1},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			_, objects := newWorkloadObjects(t, replicaSpec{name: "llm-0", budget: size.Gi, usage: testCase.usage})
			pod := objects[len(objects)-1].(*corev1.Pod)
			if !testCase.hasGrant {
				delete(pod.Annotations, v1alpha1.AnnotationGrant)
			}
			if testCase.hasWorkingSet {
				objects = append(objects, &v1alpha1.WorkingSet{Namespace: pod.Namespace, Name: testWorkingSetName})
			}
			env := controllertest.NewEnvironment(t, objects...)
			reconciler := NewReconciler(env.Client, env.Client, env.Pods, env.Clock, testMinHistory)
			queue := &controllertest.RecordingQueue{}

			reconciler.handlePodChange(nil, env.Pods.Get(client.ObjectKeyFromObject(pod)), queue)

			controllertest.ExpectEqual(t, "request count", testCase.expectedCount, len(queue.Delays))
		})
	}
}
