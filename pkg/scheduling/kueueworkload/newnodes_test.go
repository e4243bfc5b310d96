package kueueworkload_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/test/fixture"
)

func TestShouldAwaitNodes(t *testing.T) {
	quotaTime := time.Unix(1000, 0)
	workload := &kueue.Workload{UID: "job"}
	workload.Status.Conditions = []metav1.Condition{{Type: kueue.WorkloadQuotaReserved, LastTransitionTime: metav1.NewTime(quotaTime)}}
	backoff := &v1alpha1.ScaleUpBackoff{Until: metav1.NewTime(quotaTime.Add(time.Minute))}
	testCases := map[string]struct {
		status   v1alpha1.GPUNodePoolStatus
		elapsed  time.Duration
		expected bool
	}{
		"the controller has not answered yet": {elapsed: time.Second, expected: true},
		"no node was requested in time":       {elapsed: time.Minute},
		"nodes are requested for it":          {v1alpha1.GPUNodePoolStatus{PendingWorkloads: []types.UID{"job"}}, time.Hour, true},
		"nodes are requested for another":     {v1alpha1.GPUNodePoolStatus{PendingWorkloads: []types.UID{"other"}}, time.Hour, false},
		"the pool is at its maximum":          {status: v1alpha1.GPUNodePoolStatus{Nodes: 10}},
		"the pool is backing off":             {status: v1alpha1.GPUNodePoolStatus{Backoff: backoff}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pool := fixture.NewNodePool(t, "gpu", "{model: a30}")
			pool.Status = testCase.status
			actual := kueueworkload.ShouldAwaitNodes(workload, []v1alpha1.GPUNodePool{*pool}, quotaTime.Add(testCase.elapsed))
			fixture.RequireNoError(t, fixture.CheckEqual(actual, testCase.expected))
		})
	}
	fixture.RequireNoError(t, fixture.CheckValue("without a pool", kueueworkload.ShouldAwaitNodes(workload, nil, quotaTime), false))
}
