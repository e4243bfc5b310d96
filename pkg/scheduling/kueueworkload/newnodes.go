package kueueworkload

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// nodeRequestTimeout is how long after a Workload got quota berth-controller has to request nodes for it.
const nodeRequestTimeout = 15 * time.Second

// ShouldAwaitNodes reports whether a Workload that does not fit should keep its quota, because nodes may be added for
// it. Only Workloads with quota count as demand, so Kueue's quotas also limit how many nodes are requested.
func ShouldAwaitNodes(workload *kueue.Workload, pools []v1alpha1.GPUNodePool, now time.Time) bool {
	quotaReserved := meta.FindStatusCondition(workload.Status.Conditions, kueue.WorkloadQuotaReserved)
	isNew := quotaReserved != nil && now.Before(quotaReserved.LastTransitionTime.Add(nodeRequestTimeout))
	return slices.ContainsFunc(pools, func(pool v1alpha1.GPUNodePool) bool {
		return slices.Contains(pool.Status.PendingWorkloads, workload.UID) || (isNew && canGrow(&pool, now))
	})
}

func canGrow(pool *v1alpha1.GPUNodePool, now time.Time) bool {
	backoff := pool.Status.Backoff
	isBackingOff := backoff != nil && now.Before(backoff.Until.Time)
	return !isBackingOff && (pool.Status.Nodes < pool.Spec.MaxNodes || pool.Status.RequestedNodes > 0)
}
