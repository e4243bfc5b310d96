package nodeplan_test

import (
	"testing"

	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/test/fixture"
)

func TestPodGroupGetsNodesForItsMinCount(t *testing.T) {
	const maxNodes = 3
	testCases := map[string]struct {
		// minCount is 0 for a group with the basic policy.
		minCount          int32
		boundCount        int
		pendingCount      int
		expectedNodeCount int
	}{
		"only the minimum fits the pool":      {minCount: 2, pendingCount: 8, expectedNodeCount: 2},
		"a part of the minimum is bound":      {minCount: 3, boundCount: 2, pendingCount: 8, expectedNodeCount: 1},
		"the minimum is bound":                {minCount: 2, boundCount: 2, pendingCount: 8, expectedNodeCount: maxNodes},
		"the group is not a gang":             {pendingCount: 8, expectedNodeCount: maxNodes},
		"the group has too few pods":          {minCount: 3, pendingCount: 2},
		"the minimum exceeds the pool's size": {minCount: 4, pendingCount: 8},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pool := fixture.NewNodePool(t, "large", largeCard)
			pool.Spec.MaxNodes = maxNodes
			s := newScenario(t, "", pool)
			group := schedulingv1beta1.PodGroup{Namespace: metav1.NamespaceDefault, Name: "training"}
			if testCase.minCount > 0 {
				group.Spec.SchedulingPolicy.Gang = &schedulingv1beta1.GangSchedulingPolicy{MinCount: testCase.minCount}
			}
			s.objects.PodGroups = []schedulingv1beta1.PodGroup{group}
			s.addPods("bound", testCase.boundCount, "", withPodGroup("training"), fixture.WithNodeName("other"))
			s.addPods("pending", testCase.pendingCount, "gpu=1", withPodGroup("training"))

			nodeCount := len(s.computePlan(t).Nodes["large"])

			fixture.RequireNoError(t, fixture.CheckValue("node count", nodeCount, testCase.expectedNodeCount))
		})
	}
}
